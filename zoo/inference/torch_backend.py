"""Running a model in PyTorch."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from zoo.audio.sources import Source
from zoo.errors import AudioError
from zoo.inference.model import Vector
from zoo.models.classifier import load_classifier, tagger
from zoo.models.device import pick_device
from zoo.models.hearing import Features, clips_per_group, hear, inputs_of
from zoo.parallel import chunks


class TorchBackend:
    """From a saved folder, or from a backbone's name and options to tag with its own classes."""

    def __init__(self, model: Path | dict[str, Any], device: str, trust_remote_code: bool) -> None:
        saved = isinstance(model, Path)
        classifier = load_classifier(model, trust_remote_code) if isinstance(model, Path) else tagger(model)
        self.classifier = classifier.to(pick_device(device))
        self.config, front = self.classifier.config, self.classifier.backbone.front
        self.timeline_hop_s = self.config.clip_s if saved else front.hop / front.rate

    def _hear(self, sources: Iterable[Source], *keep: str) -> Iterator[Features | AudioError]:
        backbone = self.classifier.backbone
        return hear(backbone, chunks(map(inputs_of, sources), clips_per_group(backbone)), keep)

    def probabilities(self, sources: Iterable[Source]) -> Iterator[Vector | AudioError]:
        needs = self.classifier.head.needs
        for group in chunks(self._hear(sources, needs), 64):
            scores = iter(self.classifier.probabilities([one[needs] for one in group if isinstance(one, dict)]))
            yield from (one if isinstance(one, AudioError) else next(scores) for one in group)

    def embeddings(self, sources: Iterable[Source]) -> Iterator[Vector | AudioError]:
        for one in self._hear(sources):
            if isinstance(one, AudioError):
                yield one
            else:
                yield torch.cat([one["pooled"][start:stop] for start, stop in self.config.shape.last]).numpy()
