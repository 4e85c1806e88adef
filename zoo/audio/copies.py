"""Clips that share a stretch of audio: trimmed, re-encoded or louder copies, and slices that overlap.

As in Wang's method (2003), small patterns of spectral peaks are sorted so that equal ones meet, and no two clips are
compared unless they share some. Those that do are lined up, and must agree on a good part of their peaks.
That takes about a second of shared sound. Whole copies of shorter clips are found by their sketches.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from zoo.audio.fingerprint import BINS, PEAKS_PER_SECOND, unpack
from zoo.audio.sketch import matching_sketches

Numbers = NDArray[np.int64]
FOLLOWERS = 4  # A pattern is a peak and two of those that follow it.
NEIGHBOURS = 3  # Each is paired with this many equal ones, so that a common pattern costs no more than a rare one.
PEAKS_AT_ONCE = 500_000
LEAST_VOTES, LEAST_PEAKS, LEAST_BINS, LEAST_SHARE = 2, 10, 6, 0.4
NEAR = np.add.outer([-BINS, 0, BINS], [-1, 0, 1]).ravel()


def _votes(clips: Numbers, frames: Numbers, bins: Numbers, anchors: Numbers) -> Iterator[Numbers]:
    """[3, pairs]: two clips that share a pattern which starts at one of the `anchors`, and the second one's lag."""
    keys, owners = [], []
    for steps in combinations(range(1, FOLLOWERS + 1), 2):
        own = anchors[clips[np.minimum(anchors + steps[1], len(clips) - 1)] == clips[anchors]]
        own = own[own + steps[1] < len(clips)]
        # Peaks of one moment swap places with the least shift, so a pattern lists its peaks by frequency.
        peaks = own + np.array([0, *steps])[:, None]
        members = np.sort(bins[peaks] // 2 << 8 | np.minimum(frames[peaks] - frames[own] + 1, 999) // 4, axis=0)
        keys.append(members[0] << 32 | members[1] << 16 | members[2])
        owners.append(own)
    key = np.concatenate(keys)
    order = np.argsort(key, kind="stable")
    key, owner = key[order], np.concatenate(owners)[order]
    for gap in range(1, NEIGHBOURS + 1):
        same = np.flatnonzero((key[gap:] == key[:-gap]) & (clips[owner[gap:]] != clips[owner[:-gap]]))
        one, other = np.sort([owner[same], owner[same + gap]], axis=0)
        yield np.stack([clips[one], clips[other], frames[other] - frames[one]])


def _agree(one: NDArray[np.int32], other: NDArray[np.int32], lag: int) -> bool:
    one = one + lag * BINS
    first, last = max(one[0], other[0]) - 2 * BINS, min(one[-1], other[-1]) + 2 * BINS
    one, other = (peaks[slice(*np.searchsorted(peaks, [first, last]))] for peaks in (one, other))
    if min(len(one), len(other)) < LEAST_PEAKS:
        return False
    wanted = one[:, None] + NEAR
    matched = one[(other[np.searchsorted(other, wanted).clip(max=len(other) - 1)] == wanted).any(axis=1)]
    # A steady tone has all its peaks in one bin, and they agree by chance.
    enough = len(matched) >= max(LEAST_PEAKS, LEAST_SHARE * min(len(one), len(other)))
    return enough and len(np.unique(matched % BINS)) >= LEAST_BINS


def _candidates(peaks: Sequence[NDArray[np.int32]]) -> Iterator[tuple[int, int, int]]:
    """Pairs of clips that share patterns, with the lag that has the most votes."""
    clips = np.repeat(np.arange(len(peaks)), [len(own) for own in peaks])
    frames, bins = np.divmod(np.concatenate(peaks).astype(np.int64), BINS)
    rounds = len(clips) // PEAKS_AT_ONCE + 1
    turn = bins // 2 % rounds
    votes = (v for i in range(rounds) for v in _votes(clips, frames, bins, np.flatnonzero(turn == i)))
    # One number for each pair and lag. An hour has under 2**18 frames.
    packed = np.concatenate([(one * len(peaks) + other) << 20 | lag + (1 << 19) for one, other, lag in votes])
    packed.sort()
    # Most votes stand alone, with no other at the same lag or the next.
    near = np.diff(packed) <= 1
    packed = packed[np.r_[near, False] | np.r_[False, near]] if len(packed) else packed
    distinct = np.unique(packed)
    counts = np.searchsorted(packed, distinct + 1, "right") - np.searchsorted(packed, distinct - 1)
    best = distinct[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= LEAST_VOTES)]]
    for value in best[np.unique(best >> 20, return_index=True)[1]].tolist():
        one, other = divmod(value >> 20, len(peaks))
        yield one, other, value % (1 << 20) - (1 << 19)


def searchable(peaks: NDArray[np.int32]) -> bool:
    """Whether a fingerprint's `peaks` hold enough to find a copy by: a sketch, or a second of varied sound."""
    spectral, sketch = unpack(peaks)
    return sketch is not None or (len(spectral) >= PEAKS_PER_SECOND and len(np.unique(spectral % BINS)) >= LEAST_BINS)


def find_copies(peaks: Sequence[NDArray[np.int32]]) -> NDArray[np.intp]:
    """A number for each fingerprint's `peaks`, equal for those that a chain of shared audio joins."""
    from scipy.cluster.hierarchy import DisjointSet

    if not peaks:
        return np.zeros(0, np.intp)
    # A common pattern is paired only with its neighbours, so the clips are put in an order of their own.
    order = sorted(range(len(peaks)), key=lambda clip: peaks[clip].tobytes())
    spectral, sketches = zip(*(unpack(peaks[clip]) for clip in order), strict=True)
    joined = DisjointSet(range(len(peaks)))
    if sketched := [clip for clip, sketch in enumerate(sketches) if sketch is not None]:
        for one, other in matching_sketches(np.stack([sketches[clip] for clip in sketched])):
            joined.merge(sketched[one], sketched[other])
    for one, other, lag in _candidates(spectral):
        if not joined.connected(one, other) and _agree(spectral[one], spectral[other], lag):
            joined.merge(one, other)
    return np.array([joined[place] for place in np.argsort(order).tolist()])
