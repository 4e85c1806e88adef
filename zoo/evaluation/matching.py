"""Pairing detected events with true ones, by the rule of the DCASE challenges."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]  # [events, 2 or more]: each start and end, in seconds.
TOLERANCE_S, END_SHARE = 0.2, 0.2
LONG_EVENT_S, START_SHARE = 4.0, 0.1  # Nobody marks the start of a long bout to a fifth of a second.


def tolerances(true: Times, tolerance_s: float) -> Times:
    """How far a detection's start and end may be from each event's. With a `tolerance_s` of 0 it suits the length."""
    lengths = true[:, 1] - true[:, 0]
    suited = np.where(lengths > LONG_EVENT_S, START_SHARE * lengths, TOLERANCE_S)
    starts = np.full_like(suited, tolerance_s) if tolerance_s else suited
    return np.column_stack([starts, np.maximum(starts, END_SHARE * lengths)])


def _options(true: Times, found: Times, tolerance_s: float) -> dict[int, list[int]]:
    """For each found event that fits any, the true ones that it fits."""
    order, allowed = np.argsort(true[:, 0]), tolerances(true, tolerance_s)
    reach = allowed[:, 0].max(initial=0) + 1e-6
    low, high = (np.searchsorted(true[order, 0], found[:, 0] + side * reach) for side in (-1, 1))
    own = np.repeat(np.arange(len(found)), high - low)
    other = order[low[own] + np.arange(len(own)) - np.repeat(np.cumsum(high - low) - (high - low), high - low)]
    fits = (np.abs(true[other, :2] - found[own, :2]) <= allowed[other]).all(axis=1)
    options: dict[int, list[int]] = {}
    for one, partner in zip(own[fits].tolist(), other[fits].tolist(), strict=True):
        options.setdefault(one, []).append(partner)
    return options


def match(true: Times, found: Times, tolerance_s: float = 0) -> NDArray[np.intp]:
    """The true event that each found one is paired with, or -1. All are of one class and recording.

    Events are added in order, by augmenting paths, and none loses its match to a later one. So with the surest first,
    one call gives a largest matching for every threshold.
    """
    options, partners, owners = _options(true, found, tolerance_s), np.full(len(found), -1), dict[int, int]()
    for first in options:
        reached_from, queue, free = dict[int, int](), deque([first]), -1
        while queue and free < 0:
            for other in options[one := queue.popleft()]:
                if other not in reached_from:
                    reached_from[other] = one
                    if other not in owners:
                        free = other
                        break
                    queue.append(owners[other])
        while free >= 0:
            one = owners[free] = reached_from[free]
            partners[one], free = free, int(partners[one])
    return partners


def overlapping(some: Times, others: Times) -> NDArray[np.bool_]:
    """Whether each of `some` shares any time with one of the `others`."""
    begun = np.searchsorted(np.sort(others[:, 0]), some[:, 1])
    return begun > np.searchsorted(np.sort(others[:, 1]), some[:, 0], "right")


def in_judged_time(found: Times, judged: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each detection, in frames, can be called right or wrong: its middle is `judged`, or it covers the middle
    of a judged stretch."""
    if judged.all():
        return np.ones(len(found), bool)
    middles = np.flatnonzero(np.diff(judged, prepend=False, append=False)).reshape(-1, 2).mean(axis=1)
    covers = np.searchsorted(middles, found[:, 1]) > np.searchsorted(middles, found[:, 0])
    return judged[found[:, :2].mean(axis=1).astype(int)] | covers
