"""The audio that two sets of clips have in common."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.groups.copies import find_copies
from zoo.store.training_clips import Identity


def shared_audio(some: Sequence[Identity], others: Sequence[Identity]) -> list[list[int]]:
    """For each of `some`, the `others` that have its samples, its file, or a copy of a part of it."""
    both, keys = [*some, *others], list[list[Any]]()
    searched = all(any(len(one.peaks) for one in side) for side in (some, others))
    copies = find_copies([one.peaks for one in both]) if searched else np.arange(len(both))
    for one, copy in zip(both, copies.tolist(), strict=True):
        keys.append([copy, one.digest, one.file] if one.digest else [])
    rows = defaultdict(list)
    for row, own in enumerate(keys[len(some) :]):
        for key in filter(lambda key: key != "", own):
            rows[key].append(row)
    return [sorted({row for key in own for row in rows.get(key, ())}) for own in keys[: len(some)]]
