"""Clips that sound as if they came from one recording, judged by their average spectra.

Clips of a class are clustered twice. The first pass joins only very similar ones, which shows how distinct recordings
vary. The second whitens by that variation, so that what many recordings share counts little, and joins more.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Numbers = NDArray[np.intp]
CERTAIN, FIRST_PASS, SECOND_PASS = 0.7, 0.6, 0.25  # Mean cosines.
CLASS_SHARE = 0.5  # Of its class's mean that is taken from a clip. All of it would set a lone recording against itself.
# The whitening grows with the number of recordings, up to this many. From a few, it would erase their differences.
WHITENING, WHITENED_BY = 0.1, 1000
BLOCK, ROUNDS = 2000, 4


def _unit(x: Vectors) -> Vectors:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + np.float32(1e-9))


def numbered(keys: NDArray[np.generic]) -> Numbers:
    return np.unique(keys, return_inverse=True)[1]


def members(numbers: Numbers) -> list[Numbers]:
    """The rows that have each number."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _means(x: Vectors, numbers: Numbers) -> Vectors:
    from scipy.sparse import csr_array

    shares = (1 / np.bincount(numbers)).astype(np.float32)[numbers]
    return csr_array((shares, (numbers, np.arange(len(x))))) @ x


def _describe(spectra: NDArray[np.float16], targets: NDArray[np.bool_], share: float) -> Vectors:
    """Unit vectors of a spectrum's fine detail, its resonances, its outline, and the outline of its spread.

    That `share` of what the `targets` explain is taken away.
    """
    from scipy.ndimage import uniform_filter1d

    centre, described = spectra.mean(axis=0, dtype=np.float32), []
    for first in range(0, len(spectra), BLOCK):
        x = spectra[first : first + BLOCK] - centre
        level, spread = (x - x.mean(axis=2, keepdims=True)).transpose(1, 0, 2)
        narrow, outline, wide = (uniform_filter1d(level, bins) for bins in (9, 33, 65))
        parts = level - narrow, (narrow - wide)[:, ::4], outline[:, ::16], uniform_filter1d(spread, 33)[:, ::16]
        described.append(np.hstack([_unit(part) * w**0.5 for part, w in zip(parts, (2, 2, 1, 1), strict=True)]))
    x = np.concatenate(described)
    labels = targets.astype(np.float32)
    x -= labels @ (share * np.linalg.lstsq(labels.T @ labels, labels.T @ x, rcond=1e-6)[0])
    return _unit(x)


def _blocks(x: Vectors, rows: Numbers, rng: np.random.Generator) -> Iterator[Numbers]:
    """Parts of at most BLOCK rows. Each cut lies between two centres, so that it parts few close rows."""
    if len(rows) <= BLOCK:
        yield rows
        return
    sample = x[rng.choice(rows, BLOCK // 2, replace=False)]
    direction = sample[0] - sample[1]
    for _ in range(3):
        along = sample @ direction
        direction = np.sign(along - np.median(along)) @ sample
    for half in np.array_split(rows[np.argsort(x[rows] @ direction, kind="stable")], 2):
        yield from _blocks(x, half, rng)


def _cluster(x: Vectors, groups: Numbers, classes: Numbers, least: float) -> Numbers:
    """`groups` of one class, joined by average linkage while their mean cosine is at `least` that.

    A class of many groups is clustered in blocks, which are cut anew in each of a few rounds.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    rng = np.random.default_rng(0)
    for _ in range(ROUNDS):
        centres, own = _means(x, groups), members(classes[np.unique(groups, return_index=True)[1]])
        joined = np.arange(len(centres))
        for rows in (block for some in own for block in _blocks(centres, some, rng) if len(block) > 1):
            distances = squareform((1 - centres[rows] @ centres[rows].T).clip(0), checks=False)
            clusters = fcluster(linkage(distances, "average"), 1 - least, "distance") - 1
            joined[rows] = rows[np.unique(clusters, return_index=True)[1]][clusters]
        groups = numbered(joined)[groups]
        if max(map(len, own)) <= BLOCK:
            break
    return groups


def _whitened(x: Vectors, recordings: Vectors) -> Vectors:
    from scipy.linalg import cholesky, solve_triangular

    scatter = recordings.T @ recordings * (WHITENING * min(1, WHITENED_BY / len(recordings)))
    root = cholesky(np.eye(x.shape[1], dtype=np.float32) + scatter, lower=True)
    return _unit(solve_triangular(root, x.T, lower=True).T)


def similar(
    spectra: NDArray[np.float16], groups: Numbers, targets: NDArray[np.bool_], multi_label: bool
) -> tuple[Numbers, Numbers]:
    """`groups` joined where they all but certainly share a recording, and where they may."""
    if multi_label:  # A recording's clips need not share a class, and clips must not be joined for sharing some.
        x, classes = (
            _describe(spectra, np.column_stack([targets, np.ones(len(targets), bool)]), 1),
            np.zeros_like(groups),
        )
    else:
        x, classes = _describe(spectra, targets, CLASS_SHARE), targets.argmax(axis=1)
    groups = numbered(groups)
    first = _cluster(x, groups, classes, FIRST_PASS)
    second = _cluster(_whitened(x, _means(x, first)), first, classes, SECOND_PASS)
    return _cluster(x, groups, classes, CERTAIN), second
