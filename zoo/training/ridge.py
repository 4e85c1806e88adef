"""Weighted ridge regression in closed form, from one Gram matrix for all inner folds and penalties."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from zoo.arrays import Array
from zoo.data.splits import Rows
from zoo.linalg import Cholesky

BIAS = 2.0  # The constant feature. A large one leaves the intercept all but unpenalised.
ROWS_AT_ONCE = 2048


def _solve(matrix: Array, diagonal: Any, right: Array) -> Array:
    """`matrix` is symmetric, and is overwritten."""
    matrix[np.diag_indices(len(matrix))] += diagonal
    try:
        return Cholesky(matrix).solve(right)
    except np.linalg.LinAlgError:  # A penalty below the rounding error of float32. The upper triangle is as it was.
        upper = np.triu(matrix).astype(np.float64)
        return np.linalg.lstsq(upper + np.triu(upper, 1).T, right)[0].astype(np.float32)


def in_blocks(rows: Rows) -> Iterator[Rows]:
    return (rows[first : first + ROWS_AT_ONCE] for first in range(0, len(rows), ROWS_AT_ONCE))


class Ridge:
    """Rows of `x` with their `targets`, `weights` and `parts`. A row of weight 0 is scored and never learnt from.

    It works on the Gram matrix of the rows or of the features, whichever is smaller. Given the former as `gram`, it
    needs no `x` to give scores. For the latter, `x` need only give blocks of its rows.
    """

    def __init__(self, x: Any, targets: Array, weights: Array, parts: Rows, gram: Array | None = None) -> None:
        self.x, self.targets, self.weights, self.parts, self.gram = x, targets, weights, parts, gram
        if gram is None and x.shape[0] <= x.shape[1]:
            self.x = x[:]
            self.gram = self.x @ self.x.T
        elif gram is None:
            learnt = self.learnt(None)
            self._by_part = {part: self._moments(learnt[parts[learnt] == part]) for part in np.unique(parts).tolist()}

    def _moments(self, rows: Rows) -> tuple[Array, Array]:
        width = self.x.shape[1] + 1
        gram, cross = np.zeros((width, width), np.float32), np.zeros((width, self.targets.shape[1]), np.float32)
        for some in in_blocks(rows):
            root = np.sqrt(self.weights[some, None])
            x = np.pad(self.x[some], [(0, 0), (0, 1)], constant_values=BIAS)
            x *= root
            gram += x.T @ x
            cross += x.T @ (self.targets[some] * root)
        return gram, cross

    def learnt(self, without: int | None) -> Rows:
        return np.flatnonzero((self.weights > 0) & (self.parts != without))

    def _duals(self, penalty: float, rows: Rows) -> Array:
        """A coefficient for each of the `rows` and each class."""
        assert self.gram is not None
        gram = self.gram.take(rows, axis=0).take(rows, axis=1)
        gram += BIAS**2
        return _solve(gram, penalty / self.weights[rows], self.targets[rows])

    def coefficients(self, penalty: float, without: int | None = None) -> tuple[Array, Array]:
        """[features, classes] and the intercepts, from all parts but one."""
        if self.gram is not None:
            rows, duals = self.learnt(without), np.zeros_like(self.targets)
            duals[rows] = self._duals(penalty, rows)
            return self.x.T @ duals, BIAS**2 * duals.sum(axis=0)
        grams, crosses = zip(*(own for part, own in self._by_part.items() if part != without), strict=True)
        solution = _solve(reduce(iadd, grams[1:], grams[0].copy()), penalty, sum(crosses[1:], crosses[0]))
        return solution[:-1], BIAS * solution[-1]

    def predictions(self, slopes: Array, intercepts: Array) -> Array:
        blocks = in_blocks(np.arange(len(self.targets)))
        return np.concatenate([self.x[some] @ slopes for some in blocks]) + intercepts

    def scores(self, penalty: float, without: int | None = None) -> Array:
        """[rows, classes], for all the rows."""
        if self.gram is None:
            return self.predictions(*self.coefficients(penalty, without))
        rows, duals = self.learnt(without), np.zeros_like(self.targets)
        duals[rows] = self._duals(penalty, rows)
        # A row that was learnt from misses its target by its coefficient times its penalty.
        scores, others = self.targets.copy(), np.setdiff1d(np.arange(len(duals)), rows, assume_unique=True)
        scores[rows] -= duals[rows] * (penalty / self.weights[rows, None])
        scores[others] = self.gram[others] @ duals + BIAS**2 * duals.sum(axis=0)
        return scores
