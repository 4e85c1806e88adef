"""A loaded classifier: predictions and timelines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from zoo.audio.decode import Recording
from zoo.audio.sources import SILENCE, Samples, Segment, Source, Wave, peak
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import Output, Vector
from zoo.inference.model import Model, is_several
from zoo.parallel import paired
from zoo.tabular import Tabular

# One in twenty of a model's own clips is less familiar than this.
KNOWN_FROM = 0.05


@dataclass(frozen=True)
class Prediction(Tabular):
    """`label` is the likeliest class that was learnt.

    `labels` is `[label]`, or for a multi-label model all that reach their threshold.
    `probabilities` follow `classes`, the model's labels. `familiarity` is the share of the model's own clips that are
    stranger than this one, and 0 for silence. In a list, a clip that could not be read has only an `error`.
    """

    label: str | None = None
    labels: list[str] = field(default_factory=list)
    familiarity: float = 0.0
    start_s: float | None = None
    end_s: float | None = None
    error: str | None = None
    classes: list[str] = field(default_factory=list, repr=False)
    probabilities: Vector = field(default_factory=lambda: np.zeros(0, np.float32), repr=False, compare=False)
    path: str | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prediction) and (repr(self), self.scores) == (repr(other), other.scores)

    @property
    def known(self) -> bool:
        """False for silence, and for a sound unlike any that the model was trained on."""
        return self.familiarity >= KNOWN_FROM

    def probability(self, label: str | None) -> float:
        return float(self.probabilities[self.classes.index(str(label))])

    def top(self, count: int | None) -> dict[str, float]:
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return dict(zip([self.classes[i] for i in order.tolist()], self.probabilities[order].tolist(), strict=True))

    @cached_property
    def scores(self) -> dict[str, float]:
        """Every class's probability, the likeliest first."""
        return self.top(None)

    def records(self) -> list[dict[str, Any]]:
        times = {} if self.start_s is None else {"start_s": self.start_s, "end_s": self.end_s}
        if self.error:
            return [{"path": self.path, "error": self.error}]
        answer = {"label": self.label, "score": self.probability(self.label), "labels": "|".join(self.labels)}
        scores = {f"p_{name}": p for name, p in zip(self.classes, self.probabilities.tolist(), strict=True)}
        return [{"path": self.path, **times, **answer, "known": self.known, "familiarity": self.familiarity, **scores}]


class Predictions(list[Prediction], Tabular):
    columns = "path", "label", "score"

    def records(self) -> list[dict[str, Any]]:
        return [record for prediction in self for record in prediction.records()]


class ClassifierModel(Model):
    @cached_property
    def _thresholds(self) -> Any:
        return np.array(self.config.thresholds or 0.5)

    @cached_property
    def _learnt(self) -> Any:
        """Whether each class may be the `label`. If none was learnt, any may."""
        reachable = self._thresholds <= 1
        return reachable if reachable.any() else ~reachable

    def _prediction(self, output: Output | AudioError, source: Source, loudest: float, *times: float) -> Prediction:
        path = str(source) if isinstance(source, Segment) else None
        if isinstance(output, AudioError):
            return Prediction(error=str(output), path=path)
        names, scores = self.config.labels, output.probabilities
        if not np.isfinite(scores).all():
            raise ZooError("The model's scores are not finite, so its weights are damaged.")
        top = int(np.where(self._learnt, scores, -1).argmax())
        present = np.flatnonzero(scores >= self._thresholds).tolist() if self.config.multi_label else [top]
        if self.config.multi_label and loudest < min(SILENCE, self.config.silent_below):
            present = []
        labels = [names[i] for i in sorted(present, key=lambda i: -scores[i])]
        familiarity = round(output.familiarity, 3) if loudest >= max(SILENCE, self.config.silent_below) else 0.0
        start_s, end_s = times or (None, None)
        return Prediction(names[top], labels, familiarity, start_s, end_s, None, names, scores, path)

    def predict_each(self, clips: Iterable[Any], sample_rate: int | None = None) -> Iterator[Prediction]:
        """Predictions as they are ready, for any number of clips."""
        results = paired((self.recording(self.source(clip, sample_rate)) for clip in clips), self.backend.infer)
        return (self._prediction(output, recording.source, recording.peak) for recording, output in results)

    def predict_window(self, wave: Wave) -> Prediction:
        """For a piece of a stream at the model's rate. Its level and bandwidth are the stream's to judge."""
        recording = Recording(Samples(wave, self.config.sample_rate))
        [output] = self.backend.infer([recording])
        if isinstance(output, AudioError):
            raise output
        return self._prediction(output, recording.source, recording.peak)

    def predict(self, audio: Any, sample_rate: Any = None) -> Any:
        """A `Prediction`, or a list of them for a list of clips, whose `sample_rate` may be a list too."""
        if is_several(audio):
            return Predictions(self.predict_each(self._sources(audio, sample_rate)))
        [prediction] = self.predict_each([audio], sample_rate)
        if prediction.error:
            raise AudioError(prediction.error)
        return prediction

    def embed_each(self, sources: Iterable[Source]) -> Iterator[Any]:
        results = self.backend.infer(self.recording(source) for source in sources)
        return (one.embedding if isinstance(one, Output) else one for one in results)

    def window_and_hop(self, window_s: float | None, hop_s: float | None) -> tuple[int, int]:
        """In samples. By default a window is as long as a typical training clip."""
        if not all(given is None or 0.01 <= given <= 3600 for given in (window_s, hop_s)):
            raise ZooError("A window and its hop must be from 0.01 s to an hour.")
        rate = self.config.sample_rate
        return round(rate * (window_s or self.config.clip_s)), round(
            rate * (hop_s or window_s or self.backend.timeline_hop_s)
        )

    def stream_timeline(
        self, audio: Any, sample_rate: int | None = None, window_s: float | None = None, hop_s: float | None = None
    ) -> Iterator[Prediction]:
        """A prediction for each window, as it is ready."""
        rate, recording = self.config.sample_rate, self.recording(self.source(audio, sample_rate))
        for first, wave, output in self.backend.windows(recording.waves(rate), *self.window_and_hop(window_s, hop_s)):
            yield self._prediction(output, recording.source, peak(wave), first / rate, (first + len(wave)) / rate)

    def timeline(
        self, audio: Any, sample_rate: int | None = None, window_s: float | None = None, hop_s: float | None = None
    ) -> Predictions:
        return Predictions(self.stream_timeline(audio, sample_rate, window_s, hop_s))
