"""Pooling over a recording's windows, in the same memory however long it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.arrays import Array, namespace

PIECE_VALUES = 1 << 20
SEGMENTS = 16


def standard_deviation(variance: Any) -> Any:
    """It adds 1e-8, which ONNX's optimiser would drop as zero if it were written so."""
    return namespace(variance).sqrt(variance * 1e4 + 1e-4) / 100


def count_segments(depths: Sequence[Any]) -> int:
    """The equal parts into which a window is cut for a sequence head. Each depth is [windows, time, width]."""
    return 1 if all(steps.shape[1] == 1 for steps in depths) else SEGMENTS


def _segment_shares(steps: Any, count: int) -> Any:
    """[segments, time]: how much of each segment each step fills."""
    xp, length = namespace(steps), steps.shape[1]
    segment_starts = xp.arange(count, dtype=steps.dtype, device=steps.device)[:, None] * length
    step_starts = xp.arange(length, dtype=steps.dtype, device=steps.device) * count
    overlap = xp.minimum(segment_starts + length, step_starts + count) - xp.maximum(segment_starts, step_starts)
    return overlap.clip(min=0) / length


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

    def by_segment(self, steps: Any, count: int) -> Any:
        """One depth's statistics, [windows, segments, 1 or 2, width]. Pooling them gives those of the window."""
        xp, shares = namespace(steps), _segment_shares(steps, count)
        statistics = [means := shares @ steps]
        if self.spreads:
            centre = steps.mean(1)[:, None]
            variances = shares @ (steps - centre) ** 2 - (means - centre) ** 2
            statistics.append(standard_deviation(variances.clip(min=0)))
        elif self.peaks:
            statistics.append(xp.amax(xp.where(shares[..., None] > 0, steps[:, None], -np.inf), 2))
        return xp.stack(statistics, 2)

    def segments(self, depths: Sequence[Any]) -> Any:
        """[windows, segments, pooled]: a pooled vector for each segment of each window."""
        count = count_segments(depths)
        statistics = namespace(depths[0]).concatenate([self.by_segment(steps, count) for steps in depths], 3)
        return statistics.reshape(-1, count, self.means + self.peaks + self.spreads)

    def over(self, rows: Any, average: Callable[[Any], Any], highest: Callable[[Any], Any]) -> Any:
        """[..., rows, width] as [..., width], given two functions that reduce the rows."""
        xp, means, rest = namespace(rows), rows[..., : self.means], rows[..., self.means :]
        mean = average(means)
        if self.spreads:  # The variance within the rows, and that between them.
            return xp.concatenate([mean, average(rest**2 + (means - mean[..., None, :]) ** 2) ** 0.5], -1)
        return xp.concatenate([mean, highest(rest)], -1) if self.peaks else mean

    def __call__(self, rows: Any, weights: Any = None) -> Any:
        """The vectors of windows or of stretches, [rows, width], as one. It takes arrays and tensors."""

        def average(x: Any) -> Any:
            return x.mean(0) if weights is None else weights @ x / weights.sum()

        return self.over(rows, average, lambda x: namespace(x).amax(x, 0))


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
