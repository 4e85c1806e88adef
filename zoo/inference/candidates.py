"""The clips and stretches of unlabelled audio that could be worth labelling, with how unsure a model is of each."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from zoo.audio.decode import Recording, blocks, opening
from zoo.audio.frames import HOP_FRAMES
from zoo.audio.postprocessing import EventFinder
from zoo.audio.sources import SILENCE, Samples, Segment, peak
from zoo.audio.windows import spans
from zoo.errors import AudioError
from zoo.inference.backend import Vector
from zoo.inference.detector import frame_scores
from zoo.parallel import cores, paired, thread_map
from zoo.progress import warn

WHOLE_UP_TO = 2  # A file of up to this many typical training clips is one candidate.
FAINT_EDGE = 0.1  # A detector's candidates include what is too faint to be an event.
CONTEXT_FRAMES = 50
Span = tuple[float, float]


class Candidate(NamedTuple):
    """`doubt` runs from 0 to 1. `span` is None for a whole file. A detector's has the stretch to be `reviewed` too."""

    source: Segment
    span: Span | None
    predicted: str
    score: float
    doubt: float
    embedding: Vector
    reviewed: Span | None = None


Found = Iterator[Candidate | AudioError]


def doubt_of(probabilities: Vector, thresholds: Any = None) -> Any:
    """By the margin between the two likeliest classes, or of the class that is nearest to its threshold."""
    if thresholds is None:
        return 1 - np.ptp(np.sort(probabilities)[..., -2:], axis=-1)
    sides = (
        probabilities / np.maximum(thresholds, 1e-6),
        (1 - probabilities) / np.maximum(1 - np.asarray(thresholds), 1e-6),
    )
    return np.minimum(*sides).max(axis=-1)


def _clips(model: Any, sources: Iterable[Segment], advance: Callable[[int], None]) -> Iterator[tuple[Any, ...]]:
    """Each source with its whole audio, with each stretch of a long one, or with its error."""
    rate, size = model.config.sample_rate, model.window_and_hop(None, None)[0]

    def begun(source: Segment) -> tuple[Segment, Any]:
        try:
            return source, opening(source, rate, WHOLE_UP_TO * size + 1)
        except AudioError as error:
            return source, error

    for source, wave in thread_map(begun, sources, cores()):
        try:
            if isinstance(wave, AudioError) or len(wave) <= WHOLE_UP_TO * size:
                yield source, None, wave
            else:
                for first, own in spans((block.wave for block in blocks(source, rate, warn)), rate, size, size):
                    yield source, (round(first / rate, 4), round((first + len(own)) / rate, 4)), own
        except AudioError as error:
            yield source, None, error
        advance(1)


def of_classifier(model: Any, sources: Iterable[Segment], advance: Callable[[int], None]) -> Found:
    config, errors = model.config, list[AudioError]()
    thresholds = (config.thresholds or 0.5) if config.multi_label else None

    def audible() -> Iterator[tuple[Any, ...]]:
        for clip in _clips(model, sources, advance):
            if isinstance(clip[2], AudioError):
                errors.append(clip[2])
            elif peak(clip[2]) >= SILENCE:
                yield clip

    def infer(clips: Iterable[tuple[Any, ...]]) -> Any:
        return model.backend.infer(Recording(Samples(wave, config.sample_rate)) for *_, wave in clips)

    for (source, span, _), (probabilities, _, embedding) in paired(audible(), infer):
        label, score = config.labels[probabilities.argmax()], round(float(probabilities.max()), 4)
        yield Candidate(source, span, label, score, float(doubt_of(probabilities, thresholds)), embedding)
    yield from errors


def _of_recording(model: Any, source: Segment, windows: Iterable[Any]) -> Found:
    """An event's stretch stops short of its neighbours, so that its label is all there is to say of that."""
    embeddings, frames, frame_s = [], 0, model.config.frame_s

    def noted() -> Iterator[Any]:
        nonlocal frames
        for window in windows:
            embeddings.append(window.output.embedding)
            frames = window.first + len(window.output.scores)
            yield window

    classes = [own.model_copy(update={"edge": min(own.edge, FAINT_EDGE)}) for own in model.postprocessing()]
    events, reach, before = sorted(EventFinder(classes)(frame_scores(noted()))), CONTEXT_FRAMES, 0
    for event, after in zip(events, chain((one.start for one in events[1:]), [frames]), strict=False):
        edges = min(max(event.start - reach, before), event.start), max(min(event.end + reach, after), event.end)
        span, reviewed = ((round(a * frame_s, 6), round(b * frame_s, 6)) for a, b in (event[:2], edges))
        doubt = float(doubt_of(np.array([event.score]), classes[event.label].threshold))
        embedding, before = embeddings[min(event.start // HOP_FRAMES, len(embeddings) - 1)], max(before, event.end)
        yield Candidate(source, span, model.labels[event.label], event.score, doubt, embedding, reviewed)


def of_detector(model: Any, sources: list[Segment], advance: Callable[[int], None]) -> Found:
    for source, windows in zip(sources, model.each_recording(sources), strict=True):
        try:
            yield from _of_recording(model, source, windows)
        except AudioError as error:
            yield error
        advance(1)


CANDIDATES: dict[str, Callable[..., Found]] = {"classify": of_classifier, "detect": of_detector}
