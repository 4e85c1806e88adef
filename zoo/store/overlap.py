"""The audio that two sets of clips have in common."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from zoo.audio import decode, fingerprint
from zoo.audio.copies import find_copies, searchable
from zoo.audio.sources import SILENCE, Samples, peak
from zoo.store.digest import digest
from zoo.store.training_clips import Identity


def identity_of(samples: Samples, file: str = "") -> Identity:
    """As the audit gives it for a clip with these samples, at their own rate. `file` is its file's digest."""
    wave = np.ascontiguousarray(samples.wave, np.float32)
    if peak(wave) < SILENCE:
        return Identity("", file)
    blocks = decode.resampled(decode.blocks(Samples(wave, samples.rate)), fingerprint.RATE, "LQ")
    peaks = fingerprint.fingerprint(block.wave for block in blocks).peaks
    return Identity(digest(xxhash.xxh3_128(wave.data).hexdigest(), samples.rate), file, peaks)


def unsearchable(identities: Sequence[Identity]) -> list[int]:
    """The rows for which `shared_audio` finds only the same samples or file, and may miss an altered copy.

    They have no fingerprint, or too little sound for one. Silence is not among them, since it cannot leak.
    """
    return [row for row, one in enumerate(identities) if one.digest and not searchable(one.peaks)]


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
