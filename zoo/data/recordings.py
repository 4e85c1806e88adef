"""Recordings with events: how they are split, and the windows that a detector learns from."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from zoo.audio.frames import FRAME_S, WINDOW_FRAMES, window_starts
from zoo.audio.sources import Source
from zoo.data.audit.corpus import Corpus
from zoo.data.audit.spool import Spool
from zoo.data.clips import Clip, Event
from zoo.data.groups.inference import Groups
from zoo.data.splits import Protocol, Rows, SplitSettings, has_own_split, split
from zoo.errors import Finding, ZooError
from zoo.store.digest import digest

LEAST_BLOCK_S, CLEARANCE_S = 4.0, 0.3
SLOW_DOWNS, LEAST_EVENT_FRAMES = (1.0, 2.0, 4.0), 4
ONE_SOURCE = Finding(
    "All the events are in one recording or group, so it is split into blocks of time. The scores hold for more audio "
    "from that source, and may be too high for any other."
)


def _parts(corpus: Corpus, owners: Sequence[int], clips: list[Clip], groups: Groups) -> Corpus:
    """`clips` are stretches of the corpus's, whose rows are `owners`."""
    dataset, info = replace(corpus.dataset, clips=clips), []
    dataset.labels = corpus.dataset.labels
    for row, clip in zip(owners, clips, strict=True):
        own, seconds = corpus.audio_info[row], (clip.end or 0) - (clip.start or 0)
        info.append(replace(own, digest=digest(own.digest, clip.start, clip.end), seconds=seconds, fingerprint=None))
    return Corpus(dataset, info, corpus.scratch, groups)


def _edges(clip: Clip, seconds: float, count: int) -> list[float]:
    """Of `count` blocks of about one length. Each falls between events, if there is a gap near by."""
    starts, ends = np.sort(np.array([event[:2] for event in clip.events]).reshape(-1, 2), axis=0).T
    edges = [origin := clip.start or 0.0]
    for even in np.arange(1, count) * seconds / count:
        reach = int(seconds / count / 3 / FRAME_S)
        times = origin + (round(even / FRAME_S) + np.arange(-reach, reach + 1)) * FRAME_S
        costs = np.abs(times - origin - even)
        for margin in (0, CLEARANCE_S):
            costs += seconds * (np.searchsorted(starts, times + margin) > np.searchsorted(ends, times - margin))
        edges.append(round(float(times[costs.argmin()]), 6))
    return [*edges, origin + seconds]


def _in_blocks(corpus: Corpus, count: int) -> Corpus:
    block_s, owners, clips = max(corpus.seconds.sum() / count, LEAST_BLOCK_S), [], []
    for row, (clip, seconds) in enumerate(zip(corpus.dataset.clips, corpus.seconds, strict=True)):
        edges = _edges(clip, float(seconds), max(1, round(seconds / block_s)))
        for start, end in pairwise(edges):
            block = replace(clip, start=start, end=end).holding(clip.between(start, end))
            if block.judged(corpus.dataset.labels, end - start, FRAME_S).any():
                owners.append(row)
                clips.append(block)
    if sum(bool(clip.events) for clip in clips) < 2:
        raise ZooError("All the events are in one short stretch of audio, so none can be held out. Label some more.")
    numbers = np.arange(len(clips))
    return _parts(corpus, owners, clips, Groups("given", numbers, numbers, numbers))


def split_recordings(corpus: Corpus, settings: SplitSettings) -> tuple[Corpus, Protocol]:
    """As clips are split, unless that would leave no events to learn from. Then blocks of time stand for recordings."""
    if has_own_split(corpus, settings) or len(set(corpus.group_ids[corpus.dataset.targets.any(axis=1)])) > 1:
        return split(corpus, settings)
    blocks, protocol = split(_in_blocks(corpus, 2 * settings.folds), settings, "blocks of time")
    protocol.warnings.append(ONE_SOURCE)
    return replace(blocks, groups=replace(blocks.groups, origin=corpus.groups.origin)), protocol


@dataclass
class Windows(Corpus):
    """A row for each window of the `recordings`, in order. `owners` has its recording, and `firsts` its first frame.

    A recording whose labels speak for only a part of it has a mask, and only the windows that reach into that part.
    """

    recordings: Corpus
    owners: Rows
    firsts: Rows
    frame_s: float
    masks: dict[int, NDArray[np.bool_]]
    spool: Spool = field(default_factory=Spool)

    def rows_within(self, rows: Rows) -> Rows:
        return np.flatnonzero(np.isin(self.owners, rows))

    def frames(self, row: int) -> int:
        return round(self.audio_info[row].seconds / self.frame_s)

    def judged(self, row: int) -> NDArray[np.bool_]:
        """[frames, classes]"""
        if (mask := self.masks.get(self.owners[row])) is None:
            return np.ones((self.frames(row), len(self.dataset.labels)), bool)
        return mask[self.firsts[row] :][: self.frames(row)]

    def longest_pause(self, row: int) -> tuple[float, float]:
        """The start and end of its longest stretch without events, as shares of the window."""
        clip, seconds = self.dataset.clips[row], self.audio_info[row].seconds
        events = (np.reshape(sorted(event[:2] for event in clip.events), (-1, 2)) - (clip.start or 0)) / seconds
        starts, ends = np.maximum.accumulate([0, *events[:, 1]]).clip(0, 1), np.clip([*events[:, 0], 1], 0, 1)
        longest = (ends - starts).argmax()
        return float(starts[longest]), float(max(starts[longest], ends[longest]))

    def source(self, row: int) -> Source:
        is_opening = row == 0 or self.owners[row] != self.owners[row - 1]
        return self.spool.source(self.dataset.segment(self.dataset.clips[row]), self.scratch, is_opening)

    def check_unchanged(self, row: int, source: Source) -> None:
        super().check_unchanged(row, self.dataset.segment(self.dataset.clips[row]))  # The spool reads after the scan.


def slow_down_for(recordings: Sequence[Clip]) -> float:
    """The least factor under which their median event lasts LEAST_EVENT_FRAMES. Each doubling doubles the work."""
    lengths = [event.end - event.start for clip in recordings for event in clip.events]
    frames = np.median(lengths) / FRAME_S if lengths else np.inf
    return next((factor for factor in SLOW_DOWNS if frames * factor >= LEAST_EVENT_FRAMES), SLOW_DOWNS[-1])


def in_windows(corpus: Corpus, slow_down: float) -> Windows:
    """Each has its recording's events that reach into it, with their whole times."""
    frame_s, owners, firsts, clips = FRAME_S / slow_down, list[int](), list[int](), list[Clip]()
    masks = {}
    for row, (clip, seconds) in enumerate(zip(corpus.dataset.clips, corpus.seconds, strict=True)):
        frames = max(1, int(seconds / frame_s + 1e-6))
        own, length = window_starts(frames), min(frames, WINDOW_FRAMES) * frame_s
        if not clip.is_fully_judged:
            masks[row] = clip.judged(corpus.dataset.labels, seconds, frame_s)
            own = [first for first in own if masks[row][first : first + WINDOW_FRAMES].any()] or own[:1]
        starts = [(clip.start or 0) + first * frame_s for first in own]
        events: list[list[Event]] = [[] for _ in own]
        for event in clip.events:
            for inside in events[bisect_right(starts, event.start - length) : bisect_left(starts, event.end)]:
                inside.append(event)
        for start, inside in zip(starts, events, strict=True):
            clips.append(replace(clip, start=round(start, 9), end=round(start + length, 9)).holding(inside))
        owners += [row] * len(own)
        firsts += own
    numbers = corpus.group_ids[owners]
    windows = _parts(corpus, owners, clips, Groups(corpus.groups.origin, numbers, numbers, numbers))
    return Windows(
        **vars(windows),
        recordings=corpus,
        owners=np.array(owners),
        firsts=np.array(firsts),
        frame_s=frame_s,
        masks=masks,
    )
