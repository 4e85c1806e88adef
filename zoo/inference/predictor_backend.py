"""Running a saved model or a tagger, whose networks are in ONNX Runtime or in torch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from zoo.arrays import Array, columns, sigmoid
from zoo.audio.decode import Recording
from zoo.audio.sources import Wave
from zoo.audio.windows import filled
from zoo.errors import AudioError, require
from zoo.inference.backend import Backend, Output, WindowOutput
from zoo.linalg import single_threaded_blas
from zoo.models.device import accelerator, across_cores, device_name
from zoo.models.encoder import Features
from zoo.models.features import Audio, extract
from zoo.models.predictor import Predictor
from zoo.parallel import Item, Result, chunks

CLIPS_AT_ONCE = 64  # For the head.


class PredictorBackend(Backend):
    def __init__(self, predictor: Predictor, threads: int | None = None) -> None:
        self.predictor: Any = predictor
        self.config, self.threads, self._first = predictor.config, threads, predictor.extractors[0]
        front, device = self._first.front, self._first.encoder.device
        self.accelerator, self.device = accelerator(device), device_name(device)
        self.timeline_hop_s = front.hop / front.rate if predictor.head.needs == "windows" else self.config.clip_s
        if front.hop < front.size and front.cleanup.leaves_windows_apart and len(predictor.extractors) == 1:
            self.own_windows = front.size, front.hop

    def across_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return across_cores(work, items, self._first.encoder.device, self.threads)

    def module(self) -> Any:
        require("torch", "A torch module", "Install sound-zoo.")
        from zoo.models.module import ClassifierModule, DetectorModule

        return (DetectorModule if self.config.shape.depths else ClassifierModule)(self.predictor)

    def window(self, wave: Wave) -> WindowOutput:
        features: Any = next(extract([self._first], [Audio(lambda _: [wave])], threads=1))
        scores = sigmoid(self.predictor.head.array_logits([features["pooled"]]))
        return WindowOutput(scores[0], self.predictor.embeddings(features["pooled"][None])[0])

    def _outputs(self, probabilities: Array, pooled: Array) -> list[Output]:
        embeddings = columns(pooled, self.config.shape.last)
        return list(map(Output, probabilities, self.predictor.familiarity(pooled).tolist(), embeddings))

    def _decide(self, clips: list[Features]) -> list[Output]:
        needs = self.predictor.head.needs
        own = [clip[needs] for clip in clips]  # A sequence has already been scored, as it arrived.
        with single_threaded_blas():
            probabilities = self.predictor.probabilities(own) if needs == "pooled" else np.stack(own)
            return self._outputs(probabilities, np.stack([clip["pooled"] for clip in clips]))

    def infer(self, recordings: Iterable[Recording]) -> Iterator[Output | AudioError]:
        extractors, needs = self.predictor.extractors, self.predictor.head.needs
        audio = (Audio.of(one.for_rereading() if len(extractors) > 1 else one) for one in recordings)
        results = extract(extractors, audio, [needs], collector=self.predictor.piecewise, threads=self.threads)
        for group in chunks(results, CLIPS_AT_ONCE):
            clips = [one for one in group if isinstance(one, dict)]
            decided = iter(self._decide(clips) if clips else ())
            yield from (one if isinstance(one, AudioError) else next(decided) for one in group)

    def each_window(self, waves: Iterable[Wave]) -> Iterator[list[Output]]:
        front, needs = self._first.front, self.predictor.head.needs

        def score(wave: Wave) -> list[Output]:
            features = self._first.encoder(front(filled(wave, front.least, front.fill)), [needs])
            pooled = features["statistics"].reshape(len(features["statistics"]), -1)
            return self._outputs(self.predictor.probabilities(features.get(needs, pooled)), pooled)

        return self.across_cores(score, waves)
