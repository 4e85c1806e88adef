"""Clips that sound as if they came from one recording or speaker, judged by their average spectra.

1. Very similar clips are joined, which shows how distinct recordings vary.
2. The spectra are whitened by that variation, so that what many recordings share counts little, and more are joined.
   A recording's slices are then together, but a speaker's clips are still in several groups, by what was said.
3. The spectra are whitened by the variation within those groups, as in speaker recognition, so that what was said
   counts little. Groups that are then alike are joined, unless each was much tighter on its own.

The labels serve only to take away what a class's clips have in common. If they decided which clips may join, a test
clip's relatives of other classes would be left in training, and even random labels would score below chance.
"""

import numpy as np
from numpy.typing import NDArray

from zoo.data.groups.clustering import BLOCK, Numbers, Vectors, cluster, means, numbered, unit
from zoo.linalg import Cholesky

CERTAIN, FIRST_PASS, SECOND_PASS, THIRD_PASS = 0.7, 0.6, 0.25, 0.2  # Mean cosines.
CLASS_SHARE = 0.5  # Of its class's mean that is taken from a clip. All of it would set a lone recording against itself.
# The whitening grows with the number of recordings, up to this many. From a few, it would erase their differences.
WHITENING, WHITENED_BY = 0.1, 1000
DISTINCT = 2.0  # Groups stay apart if their union has this many times their variance, as two recordings do.


def _smoothed(x: Vectors, bins: int) -> Vectors:
    """Each row's moving average over an odd number of `bins`."""
    sums = np.pad(x, [(0, 0), (bins // 2 + 1, bins // 2)], "symmetric").cumsum(axis=1, dtype=np.float64)
    return ((sums[:, bins:] - sums[:, :-bins]) / bins).astype(np.float32)


def _describe(spectra: NDArray[np.float16]) -> Vectors:
    """A spectrum's fine detail, its resonances, its outline, and the outline of its spread."""
    centre, described = spectra.mean(axis=0, dtype=np.float32), []
    for first in range(0, len(spectra), BLOCK):
        x = spectra[first : first + BLOCK] - centre
        level, spread = (x - x.mean(axis=2, keepdims=True)).transpose(1, 0, 2)
        narrow, outline, wide = (_smoothed(level, bins) for bins in (9, 33, 65))
        parts = level - narrow, (narrow - wide)[:, ::4], outline[:, ::16], _smoothed(spread, 33)[:, ::16]
        described.append(np.hstack([unit(part) * w**0.5 for part, w in zip(parts, (2, 2, 1, 1), strict=True)]))
    return np.concatenate(described)


def _explained(x: Vectors, targets: NDArray[np.bool_]) -> Vectors:
    """The least-squares fit of `x` from the labels. Where a clip has one label, that is its class's mean."""
    from scipy.sparse import csc_array, hstack

    labels = hstack([csc_array(targets), np.ones((len(x), 1))], "csc", np.float32)
    products = (labels.T @ labels).toarray() + 1e-3 * np.eye(labels.shape[1])
    weights = np.linalg.solve(products, labels.T @ x)
    return labels @ weights.astype(np.float32)


def _whitened(x: Vectors, scatter: Vectors) -> Vectors:
    """Unit vectors, whitened by the identity plus `scatter`."""
    return unit(Cholesky(np.eye(len(scatter), dtype=np.float32) + scatter).whiten(x.T).T)


def _scatter_between(x: Vectors, groups: Numbers) -> Vectors:
    centres = means(x, groups)
    return centres.T @ centres * (WHITENING * min(1, WHITENED_BY / len(centres)))


def _scatter_within(x: Vectors, groups: Numbers) -> Vectors:
    """Scaled to the trace of the identity."""
    residuals = x - means(x, groups)[groups]
    scatter = residuals.T @ residuals
    return scatter * (len(scatter) / (np.trace(scatter) + np.float32(1e-6)))


def _joined(x: Vectors, groups: Numbers, least: float) -> Numbers:
    return cluster(means(x, groups), least)[groups]


def _variances(x: Vectors, groups: Numbers, unions: Numbers) -> NDArray[np.float64]:
    """For each of the `unions` of `groups`, the variance of its unit vectors within them. NaN if each has one clip."""
    sizes = np.bincount(groups)
    squares = 1 - np.square(means(x, groups)).sum(axis=1)
    freedom = np.bincount(unions, (1 - 1 / sizes)[groups])
    return np.bincount(unions, squares[groups]) / np.where(freedom > 0, freedom, np.nan)


def _speakers(x: Vectors, groups: Numbers) -> Numbers:
    """`groups` joined where they seem to be parts of one source, and not distinct ones that resemble each other."""
    whitened = _whitened(x, _scatter_within(x, groups))
    unions = cluster(unit(means(whitened, groups)), THIRD_PASS)[groups]
    # These show more of how one source varies than the groups did, so the groups are compared once more.
    refined = _whitened(x, _scatter_within(x, unions))
    unions = cluster(unit(means(refined, groups)), THIRD_PASS)[groups]
    one_source = _variances(whitened, unions, unions) < DISTINCT * _variances(whitened, groups, unions)
    return numbered(np.where(one_source[unions], unions, -1 - groups))


def similar(
    spectra: NDArray[np.float16], groups: Numbers, targets: NDArray[np.bool_], multi_label: bool
) -> tuple[Numbers, Numbers]:
    """`groups` joined where they all but certainly share a recording, and where they may share one or a speaker."""
    described, groups = _describe(spectra), numbered(groups)
    explained = _explained(described, targets)
    without_classes = unit(described - explained)
    # Clips must not be joined for having several classes in common.
    x = without_classes if multi_label else unit(described - CLASS_SHARE * explained)
    del described, explained  # Each is 280 MB for 100,000 clips.
    certain = _joined(without_classes, groups, CERTAIN)
    first = _joined(x, certain, FIRST_PASS)
    recordings = _joined(_whitened(x, _scatter_between(x, first)), first, SECOND_PASS)
    return certain, _speakers(without_classes, recordings)
