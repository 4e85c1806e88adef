"""A loaded model: predictions, embeddings and timelines, whatever runs the network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from zoo.audio.decode import blocks
from zoo.audio.sources import Samples, Source, as_source
from zoo.audio.windows import spans
from zoo.errors import AudioError, ZooError
from zoo.store.saved import ModelConfig

Vector = NDArray[np.float32]


class Backend(Protocol):
    """Each method gives one result for each source, in order: a vector, or the reason that there is none."""

    config: ModelConfig
    timeline_hop_s: float

    def probabilities(self, sources: Iterable[Source]) -> Iterator[Vector | AudioError]: ...

    def embeddings(self, sources: Iterable[Source]) -> Iterator[Vector | AudioError]: ...


@dataclass(frozen=True)
class Prediction:
    """`scores` has every class, the likeliest first, and `label` is that one.

    `labels` is `[label]`, or for a multi-label model every class that reaches its threshold. In a list, a clip that
    could not be read has only an `error`.
    """

    label: str | None
    scores: dict[str, float]
    labels: list[str]
    start_s: float | None = None
    end_s: float | None = None
    error: str | None = None


class Model:
    """Audio is a path, a NumPy array or a torch tensor. An array needs its `sample_rate`."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.config = backend, backend.config

    @property
    def labels(self) -> list[str]:
        return list(self.config.labels)

    def _prediction(self, result: Vector | AudioError) -> Prediction:
        if isinstance(result, AudioError):
            return Prediction(None, {}, [], error=str(result))
        order, names = np.argsort(-result, kind="stable"), self.config.labels
        present = order[(result >= (self.config.thresholds or 0.5))[order]] if self.config.multi_label else order[:1]
        ranked = [names[i] for i in order.tolist()]
        return Prediction(
            ranked[0], dict(zip(ranked, result[order].tolist(), strict=True)), [names[i] for i in present]
        )

    def predict_each(self, clips: Iterable[Any], sample_rate: int | None = None) -> Iterator[Prediction]:
        """Predictions as they are ready, for any number of clips."""
        return map(self._prediction, self.backend.probabilities(as_source(clip, sample_rate) for clip in clips))

    def predict(self, audio: Any, sample_rate: Any = None) -> Any:
        """A `Prediction`, or a list of them for a list of clips, whose `sample_rate` may be a list too."""
        if isinstance(audio, list | tuple):
            return list(self.predict_each(_sources(audio, sample_rate)))
        [prediction] = self.predict_each([audio], sample_rate)
        if prediction.error:
            raise AudioError(prediction.error)
        return prediction

    def embed(self, audio: Any, sample_rate: Any = None) -> Vector:
        """The mean over time of the backbone's last layer: [width], or [clips, width] for a list."""
        several = isinstance(audio, list | tuple)
        vectors = []
        for result in self.backend.embeddings(_sources(audio if several else [audio], sample_rate)):
            if isinstance(result, AudioError):
                raise result
            vectors.append(result)
        width = sum(stop - start for start, stop in self.config.shape.last)
        return np.array(vectors, np.float32).reshape(-1, width) if several else vectors[0]

    def stream_timeline(
        self, audio: Any, sample_rate: int | None = None, window_s: float | None = None, hop_s: float | None = None
    ) -> Iterator[Prediction]:
        """A prediction for each window, as it is ready. By default a window is as long as a typical training clip."""
        rate = self.config.sample_rate
        if not all(given is None or 0.01 <= given <= 3600 for given in (window_s, hop_s)):
            raise ZooError("A timeline's window and hop must be from 0.01 s to an hour.")
        size = round(rate * (window_s or self.config.clip_s))
        hop = round(rate * (hop_s or window_s or self.backend.timeline_hop_s))
        waves = (block.wave for block in blocks(as_source(audio, sample_rate), rate))
        timed, heard = tee(spans(waves, rate, size, hop))
        predictions = self.predict_each(Samples(wave, rate) for _, wave in heard)
        for prediction, (first, wave) in zip(predictions, timed, strict=True):
            yield replace(prediction, start_s=first / rate, end_s=(first + len(wave)) / rate)

    def timeline(
        self, audio: Any, sample_rate: int | None = None, window_s: float | None = None, hop_s: float | None = None
    ) -> list[Prediction]:
        return list(self.stream_timeline(audio, sample_rate, window_s, hop_s))


def _sources(clips: Any, sample_rate: Any) -> list[Source]:
    rates = sample_rate if isinstance(sample_rate, list | tuple) else [sample_rate] * len(clips)
    if len(rates) != len(clips):
        raise ZooError(f"There are {len(clips)} clips and {len(rates)} sample rates.")
    return [as_source(clip, rate) for clip, rate in zip(clips, rates, strict=True)]
