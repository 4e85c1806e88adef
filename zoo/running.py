"""Summaries of a recording that take the same memory however long it is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
PIECE_VALUES = 1 << 20


class RunningPool:
    """The mean of windows' means, then the peak of their peaks."""

    count = 0

    def add(self, total: Array, peak: Array, windows: int) -> None:
        self._total: Array = self._total + total if self.count else total
        self._peak: Array = np.maximum(self._peak, peak) if self.count else peak
        self.count += windows

    def result(self) -> Array:
        return np.concatenate([self._total / self.count, self._peak])


class PiecewiseMean:
    """Scores a sequence, [steps, width], whole; or a very long one in pieces, whose scores are averaged by length.

    The last piece takes the remainder, so that no scrap is judged on its own.
    """

    def __init__(self, score: Callable[[Array], Array]) -> None:
        self._score, self._steps = score, 0
        self._held: list[Array] = []
        self._total: Any = 0

    def add(self, steps: Any) -> None:
        self._held.append(np.asarray(steps))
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
