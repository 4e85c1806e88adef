"""Average-linkage clustering by cosine, in time that grows about linearly with the number of rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Numbers = NDArray[np.intp]
BLOCK, ROUNDS = 2000, 4


def unit(x: Vectors) -> Vectors:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + np.float32(1e-9))


def numbered(keys: NDArray[np.generic]) -> Numbers:
    return np.unique(keys, return_inverse=True)[1]


def members(numbers: Numbers) -> list[Numbers]:
    """The rows that have each number."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def means(x: Vectors, numbers: Numbers) -> Vectors:
    from scipy.sparse import csr_array

    shares = (1 / np.bincount(numbers)).astype(np.float32)[numbers]
    return csr_array((shares, (numbers, np.arange(len(x))))) @ x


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


def cluster(centres: Vectors, least: float) -> Numbers:
    """A number for each of the `centres`, which are joined while their mean product is at `least` that.

    Many are clustered in blocks, which are cut anew in each of a few rounds.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    rng, numbers = np.random.default_rng(0), np.arange(len(centres))
    for _ in range(ROUNDS):
        x = means(centres, numbers)
        joined = np.arange(len(x))
        for rows in _blocks(x, np.arange(len(x)), rng) if len(x) > 1 else ():
            distances = squareform((1 - x[rows] @ x[rows].T).clip(0), checks=False)
            clusters = fcluster(linkage(distances, "average"), 1 - least, "distance") - 1
            joined[rows] = rows[np.unique(clusters, return_index=True)[1]][clusters]
        numbers = numbered(joined)[numbers]
        if len(x) <= BLOCK:
            break
    return numbers
