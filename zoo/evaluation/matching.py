"""Pairing detected events with true ones, by the rule of the DCASE challenges."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]  # [events, 2 or more]: each start and end, in seconds.
COLLAR_S, END_SHARE = 0.2, 0.2


def _options(true: Times, found: Times) -> dict[int, list[int]]:
    """For each found event that fits any, the true ones that it fits."""
    order = np.argsort(true[:, 0])
    low, high = (np.searchsorted(true[order, 0], found[:, 0] + side * (COLLAR_S + 1e-6)) for side in (-1, 1))
    own = np.repeat(np.arange(len(found)), high - low)
    other = order[low[own] + np.arange(len(own)) - np.repeat(np.cumsum(high - low) - (high - low), high - low)]
    gaps, lengths = np.abs(true[other, :2] - found[own, :2]), true[other, 1] - true[other, 0]
    fits = (gaps[:, 0] <= COLLAR_S) & (gaps[:, 1] <= np.maximum(COLLAR_S, END_SHARE * lengths))
    options: dict[int, list[int]] = {}
    for one, partner in zip(own[fits].tolist(), other[fits].tolist(), strict=True):
        options.setdefault(one, []).append(partner)
    return options


def match(true: Times, found: Times) -> NDArray[np.intp]:
    """The true event that each found one is paired with, or -1. All are of one class and recording.

    Events are added in order, by augmenting paths, and none loses its match to a later one. So with the surest first,
    one call gives a largest matching for every threshold.
    """
    options, partners, owners = _options(true, found), np.full(len(found), -1), dict[int, int]()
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
