"""Comparing an exported model with the one that it came from."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.audio.sources import Samples, Source, Wave
from zoo.audio.windows import filled
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import Backend, Heard, Recording
from zoo.inference.model import Model, Prediction
from zoo.inference.onnx_backend import OnnxBackend

TOLERANCE = 1e-3
LENGTHS_S = (0.3, 1, 5, 31)  # The last is long enough to be streamed.


def _test_sound(seconds: float, rate: int) -> Wave:
    """A rising tone that swells and fades, over noise."""
    t = np.arange(round(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * (200 * t + 1500 * t**2 / seconds)) * np.sin(7 * t) ** 2
    return (0.3 * tone + np.random.default_rng(0).normal(0, 0.03, len(t))).astype(np.float32)


def _heard(backend: Backend, sources: Sequence[Source]) -> list[Heard]:
    results = []
    for one in backend.hear(map(Recording, sources)):
        if isinstance(one, AudioError):
            raise one
        results.append(one)
    return results


def check_parity(original: Backend, exported: OnnxBackend) -> float:
    """The largest difference in a probability. Raises if it, or one in the embedding's scale, passes the tolerance.

    The file is tried through the zoo's runtime and, where that adds nothing, by itself on a padded batch.
    """
    clips = [
        Samples(_test_sound(seconds, original.config.sample_rate), original.config.sample_rate) for seconds in LENGTHS_S
    ]
    expected, found = _heard(original, clips), _heard(exported, clips)
    if not exported.exported.outside:
        lengths = np.array([len(clip.wave) for clip in clips[:-1]], np.int64)
        batch = np.stack([filled(clip.wave, lengths.max(), "zeros") for clip in clips[:-1]])
        found += map(Heard, *exported.session.run(list(Heard._fields), {"waveform": batch, "lengths": lengths}))
    worst = 0.0
    for ours, theirs, seconds in zip(found, expected * 2, LENGTHS_S * 2, strict=False):
        assert ours.embedding is not None and theirs.embedding is not None
        gap = float(np.abs(ours.probabilities - theirs.probabilities).max())
        drift = np.abs(ours.embedding - theirs.embedding).max() / max(np.abs(theirs.embedding).max(), 1e-3)
        if not (gap <= TOLERANCE and drift <= TOLERANCE):
            raise ZooError(
                f"The export differs from torch on {seconds} s of audio, by {gap:.2g} in a probability and {drift:.2g} "
                f"in the embedding. The limit is {TOLERANCE}, so no file was written."
            )
        worst = max(worst, gap)
    return worst


@dataclass(frozen=True)
class Comparison:
    """`agreement` is the share of clips with the same labels. `change` is a clip's largest in any probability."""

    clips: int
    agreement: float
    mean_change: float
    speedup: float


def _timed(model: Model, clips: Sequence[Source]) -> tuple[list[Prediction], float]:
    model.predict(clips[0])
    started = time.perf_counter()
    return list(model.predict_each(clips)), time.perf_counter() - started


def compare(before: Model, after: Model, clips: Sequence[Source]) -> Comparison:
    (old, slow), (new, fast) = _timed(before, clips), _timed(after, clips)
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if not a.error]
    agreement = np.mean([{a.label, *a.labels} == {b.label, *b.labels} for a, b in pairs])
    change = np.mean([np.abs(a.probabilities - b.probabilities).max() for a, b in pairs])
    return Comparison(len(pairs), float(agreement), float(change), slow / fast)
