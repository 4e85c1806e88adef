"""Pooling over a recording's windows, in the same memory however long it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.arrays import Array, namespace

PIECE_VALUES = 1 << 20


@dataclass(frozen=True)
class Pooling:
    """The layout of a pooled vector: that many means over time, then as many peaks or standard deviations, if any."""

    means: int
    peaks: int
    spreads: int = 0

    @classmethod
    def of(cls, statistics: Any, by_band: bool) -> "Pooling":
        """For windows' `statistics`, [windows, 1 or 2, width], once they are flattened."""
        _, rows, width = statistics.shape
        rest = width * (rows - 1)
        return cls(width, 0, rest) if by_band else cls(width, rest)

    def __call__(self, rows: Any, weights: Any = None) -> Any:
        """The vectors of windows or of stretches, [rows, width], as one. It takes arrays and tensors."""
        xp = namespace(rows)

        def average(x: Any) -> Any:
            return x.mean(0) if weights is None else weights @ x / weights.sum()

        means, rest = rows[:, : self.means], rows[:, self.means :]
        mean = average(means)
        if self.spreads:  # The variance within the rows, and that between them.
            return xp.concatenate([mean, average(rest**2 + (means - mean) ** 2) ** 0.5])
        return xp.concatenate([mean, xp.amax(rest, 0)]) if self.peaks else mean


class RunningPool:
    """Pools stretches as they arrive."""

    def __init__(self) -> None:
        self._windows = 0

    def add(self, statistics: Array, pooling: Pooling, windows: int) -> None:
        """`statistics` has a row for each of the `windows`, or one for them all."""
        rows = statistics.reshape(len(statistics), -1)
        pooled = pooling(rows) if len(rows) > 1 else rows[0]
        if self._windows:
            pooled = pooling(np.stack([self._pooled, pooled]), np.array([self._windows, windows], float))
        self._pooled: Array = pooled
        self._windows += windows

    def result(self) -> Array:
        return self._pooled.astype(np.float32)


class PiecewiseMean:
    """Scores a sequence, [steps, width], whole; or a very long one in pieces, whose scores are averaged by length.

    The last piece takes the remainder, so that no scrap is judged on its own.
    """

    def __init__(self, score: Callable[[Array], Array]) -> None:
        self._score, self._steps = score, 0
        self._held: list[Array] = []
        self._total: Any = 0

    def add(self, steps: Array) -> None:
        self._held.append(steps)
        size = max(1, PIECE_VALUES // steps.shape[1])
        while sum(map(len, self._held)) >= 2 * size:
            held = np.concatenate(self._held) if len(self._held) > 1 else self._held[0]
            self._take(held[:size])
            self._held = [held[size:]]

    def _take(self, piece: Array) -> None:
        self._total, self._steps = self._total + len(piece) * self._score(piece), self._steps + len(piece)

    def result(self) -> Array:
        self._take(np.concatenate(self._held))
        return self._total / self._steps
