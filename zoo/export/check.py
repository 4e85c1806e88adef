"""Comparing an exported model with the one that it came from."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.audio.decode import Recording
from zoo.audio.sources import Samples, Source, Wave
from zoo.audio.windows import filled
from zoo.errors import AudioError, ZooError
from zoo.evaluation.matching import match
from zoo.inference.backend import Backend, Output
from zoo.inference.classifier import ClassifierModel
from zoo.inference.detector import DetectorModel, frame_scores
from zoo.inference.onnx_backend import OnnxBackend

TOLERANCE = 1e-3
FAMILIARITY_TOLERANCE = 0.05  # It is a rank among a model's clips, so it moves in steps.
LENGTHS_S = (0.3, 1, 5, 31)  # The last is long enough to be streamed.


def _test_sound(seconds: float, rate: int) -> Wave:
    """A rising tone that swells and fades, over noise."""
    t = np.arange(round(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * (200 * t + 1500 * t**2 / seconds)) * np.sin(7 * t) ** 2
    return (0.3 * tone + np.random.default_rng(0).normal(0, 0.03, len(t))).astype(np.float32)


def _gap(ours: Output | AudioError, theirs: Output | AudioError, what: str) -> float:
    assert isinstance(ours, Output) and isinstance(theirs, Output)
    gaps = {
        "a probability": (np.abs(ours.probabilities - theirs.probabilities).max(), TOLERANCE),
        "familiarity": (abs(ours.familiarity - theirs.familiarity), FAMILIARITY_TOLERANCE),
    }
    if ours.embedding is not None and theirs.embedding is not None:
        scale = max(np.abs(theirs.embedding).max(), 1e-3)
        gaps["the embedding"] = np.abs(ours.embedding - theirs.embedding).max() / scale, TOLERANCE
    for name, (gap, limit) in gaps.items():
        if not gap <= limit:
            raise ZooError(f"On {what} the export differs from the model by {gap:.2g} in {name}. It is not written.")
    return float(gaps["a probability"][0])


def check_detector(original: Backend, exported: OnnxBackend) -> float:
    part, gaps = exported.parts[0], []
    for seconds in (LENGTHS_S[0], part.size / part.rate):
        outputs = (one.window(_test_sound(seconds, part.rate)) for one in (exported, original))
        ours, theirs = (Output(scores, 0, embedding) for scores, embedding in outputs)
        gaps.append(_gap(ours, theirs, f"{seconds:g} s of audio"))
    return max(gaps)


def check_classifier(original: Backend, exported: OnnxBackend) -> float:
    """The file is tried through the zoo's runtime and, where that adds nothing, by itself on a padded batch."""
    rate, names = original.config.sample_rate, [f"{seconds} s of audio" for seconds in LENGTHS_S]
    waves = [_test_sound(seconds, round(rate / original.config.cleaning.slow_down)) for seconds in LENGTHS_S]
    expected, found = (list(one.infer(Recording(Samples(w, rate)) for w in waves)) for one in (original, exported))
    gaps = list(map(_gap, found, expected, names))
    if not exported.exported.outside:
        lengths = np.array([len(wave) for wave in waves[:-1]], np.int64)
        feed = {"waveform": np.stack([filled(w, lengths.max(), "zeros") for w in waves[:-1]]), "lengths": lengths}
        gaps += map(_gap, map(Output, *exported.session.run(list(Output._fields), feed)), expected, names)
        size, hop = exported.parts[0].size, exported.parts[0].hop
        ours, theirs = (one.windows([waves[-1][: size + hop // 2]], size, hop) for one in (exported, original))
        gaps += (_gap(a.output, b.output, "a timeline's window") for a, b in zip(ours, theirs, strict=True))
    return max(gaps)


@dataclass(frozen=True)
class Comparison:
    """`agreement` is the share of clips with the same labels or events. `change` is a clip's largest in a probability.

    `known` is the share of the clips that a classifier knows, before and after.
    """

    clips: int
    agreement: float
    mean_change: float
    speedup: float
    known: list[float] | None = None


def _timed(work: Callable[[Sequence[Source]], list[Any]], clips: Sequence[Source]) -> tuple[list[Any], float]:
    work(clips[:1])
    started = time.perf_counter()
    return work(clips), time.perf_counter() - started


def compare_classifiers(before: Backend, after: Backend, clips: Sequence[Source]) -> Comparison:
    (old, slow), (new, fast) = (_timed(ClassifierModel(one).predict, list(clips)) for one in (before, after))
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if not a.error]
    agreement = np.mean([{a.label, *a.labels} == {b.label, *b.labels} for a, b in pairs])
    change = np.mean([np.abs(a.probabilities - b.probabilities).max() for a, b in pairs])
    known = np.mean([(a.known, b.known) for a, b in pairs], axis=0).tolist()
    return Comparison(len(pairs), float(agreement), float(change), slow / fast, known)


def compare_detectors(before: Backend, after: Backend, clips: Sequence[Source]) -> Comparison:
    def scores_of(backend: Backend) -> Callable[[Sequence[Source]], list[Any]]:
        model = DetectorModel(backend)
        return lambda some: [np.concatenate(list(frame_scores(own))) for own in model.each_recording(some)]

    def same_events(*both: Any) -> bool:
        for label, settings in enumerate(before.config.postprocessing or ()):
            candidates = (settings.candidates(scores[:, label]) for scores in both)
            one, other = (own[own[:, 2] >= settings.threshold, :2] * before.config.frame_s for own in candidates)
            if len(one) != len(other) or (match(one, other) < 0).any():
                return False
        return True

    (old, slow), (new, fast) = (_timed(scores_of(one), clips) for one in (before, after))
    change = np.mean([np.abs(a - b).max() for a, b in zip(old, new, strict=True)])
    return Comparison(len(clips), float(np.mean(list(map(same_events, old, new)))), float(change), slow / fast)
