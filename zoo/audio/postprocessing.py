"""From a detector's scores for each frame to events."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from zoo.registry import Strict

FrameScores = NDArray[np.float32]  # [frames, classes, 2]: the probability of a sound going on, and of one starting.
PEAK_REACH = 2  # An onset is the likeliest one this many frames to either side.
LOWEST_EDGE = 0.01
LEAST_PART = 3  # An onset this near an event's start or end is no reason to split it.


class Postprocessing(Strict):
    """For one class. Lengths are in frames.

    An event lasts while the smoothed score is at `edge` or more, and is split where the onset's score peaks at `onset`
    or more. It counts if it lasts `min_frames`, and its mean score reaches `threshold`.

    With `faint`, a sound that never gets to `edge` is an event too. It lasts while the score is at the highest of the
    `edges` that it does get to. So a lower threshold adds events, and changes none.
    """

    smoothing: int = Field(default=3, ge=1, le=999)
    edge: float = Field(default=0.4, gt=0, le=1)
    onset: float = Field(default=0.3, gt=0)
    min_frames: int = Field(default=1, ge=1)
    threshold: float = Field(default=0.6, ge=0)
    faint: bool = Field(default=False, exclude=True)

    @property
    def edges(self) -> list[float]:
        """`edge`, and for `faint` events each half of that which a `threshold` under it can reach."""
        edges = [self.edge]
        while self.faint and edges[-1] > max(self.threshold, LOWEST_EDGE):
            edges.append(edges[-1] / 2)
        return edges

    def smoothed(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        reach = self.smoothing // 2
        sums = np.cumsum(np.pad(scores, (reach + 1, reach), "edge"), dtype=float)
        return (sums[2 * reach + 1 :] - sums[: len(scores)]) / (2 * reach + 1)

    def _splits(self, onsets: NDArray[np.floating], starts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray:
        high, padded = np.flatnonzero(onsets >= self.onset), np.pad(onsets, PEAK_REACH)
        peaks = high[padded[high[:, None] + np.arange(2 * PEAK_REACH + 1)].argmax(axis=1) == PEAK_REACH]
        inside, least = np.searchsorted(starts, peaks, "right") - 1, max(self.min_frames, LEAST_PART)
        return peaks[(inside >= 0) & (peaks - starts[inside] > least) & (ends[inside] - peaks >= least)]

    def _stretches(self, smoothed: NDArray[np.float64]) -> NDArray[np.intp]:
        """[2, stretches]: their starts and ends, in order."""
        found = np.zeros((0, 2), np.intp)
        for edge in self.edges:
            own = np.flatnonzero(np.diff(smoothed >= edge, prepend=False, append=False)).reshape(-1, 2)
            is_new = np.searchsorted(found[:, 0], own[:, 0]) == np.searchsorted(found[:, 0], own[:, 1])
            found = np.sort(np.concatenate([found, own[is_new]]), axis=0)
        return found.T

    def candidates(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        """[events, 3] from one class's [frames, 2]: each start, end and score, whatever the `threshold`."""
        starts, ends = self._stretches(self.smoothed(scores[:, 0]))
        if len(starts):
            splits = self._splits(scores[:, 1], starts, ends)
            starts, ends = (np.sort(np.concatenate([edges, splits])) for edges in (starts, ends))
        sums = np.concatenate([[0], np.cumsum(scores[:, 0], dtype=float)])
        means = ((sums[ends] - sums[starts]) / (ends - starts)).round(4)
        return np.column_stack([starts, ends, means])[ends - starts >= self.min_frames]


class FrameEvent(NamedTuple):
    start: int
    end: int
    label: int
    score: float


class _Stream:
    """One class's scores, held from just before the last frame that is known to be in no event."""

    def __init__(self, settings: Postprocessing) -> None:
        self.settings, self.reach = settings, settings.smoothing // 2 + PEAK_REACH
        self.held = np.zeros((0, 2), np.float32)
        self.origin = self.done = 0

    def add(self, scores: NDArray[np.float32], last: bool = False) -> NDArray[np.float64]:
        """The candidates that no later score can change."""
        held, settings = np.concatenate([self.held, scores]), self.settings
        settled, found = len(held) - (0 if last else self.reach + 1), np.zeros((0, 3))
        if settled > 0 and held[:, 0].max() >= settings.edges[-1] - 1e-6:
            if not last:
                settled = int(
                    np.flatnonzero(settings.smoothed(held[:, 0])[: settled + 1] < settings.edges[-1]).max(initial=0)
                )
            found = settings.candidates(held)
            found = found[(found[:, 0] >= self.done - self.origin) & (found[:, 1] <= settled)]
            found[:, :2] += self.origin
        self.done = max(self.done, self.origin + settled)
        drop = max(self.done - self.origin - self.reach, 0)
        self.held, self.origin = held[drop:], self.origin + drop
        return found


class EventFinder:
    """Takes a recording's scores in pieces of any length, and gives the same events as from the whole."""

    def __init__(self, classes: Sequence[Postprocessing]) -> None:
        self._streams = list(map(_Stream, classes))

    def add(self, scores: FrameScores, last: bool = False) -> list[FrameEvent]:
        """The candidates that have ended, whatever their class's `threshold`."""
        return sorted(
            FrameEvent(int(start), int(end), label, score)
            for label, stream in enumerate(self._streams)
            for start, end, score in stream.add(scores[:, label], last).tolist()
        )

    def finish(self) -> list[FrameEvent]:
        return self.add(np.zeros((0, len(self._streams), 2), np.float32), last=True)

    def __call__(self, pieces: Iterable[FrameScores]) -> Iterator[FrameEvent]:
        for scores in pieces:
            yield from self.add(scores)
        yield from self.finish()
