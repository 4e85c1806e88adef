"""Running a model in PyTorch."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from zoo.errors import AudioError
from zoo.inference.backend import Backend, Heard, Recording
from zoo.models.classifier import Classifier, load_classifier, tagger
from zoo.models.device import pick_device
from zoo.models.hearing import Features, Inputs, clips_per_group, hear
from zoo.parallel import chunks


def classifier_at(model: Path | dict[str, Any], trust_remote_code: bool = False) -> Classifier:
    """From a saved folder, or from a backbone's name and options to tag with its own classes."""
    return load_classifier(model, trust_remote_code) if isinstance(model, Path) else tagger(model)


def inputs_of(recording: Recording) -> Inputs:
    return lambda backbone: backbone.front.inputs(recording.waves(backbone.front.rate), backbone.batch)


class TorchBackend(Backend):
    def __init__(self, classifier: Classifier, device: str = "auto") -> None:
        self.classifier, self.config = classifier.to(pick_device(device)), classifier.config
        front = classifier.backbone.front
        self.timeline_hop_s = front.hop / front.rate if classifier.head.needs == "windows" else self.config.clip_s

    def _decide(self, clips: list[Features]) -> Iterator[Heard]:
        classifier, needs = self.classifier, self.classifier.head.needs
        pooled = torch.stack([clip["pooled"] for clip in clips])
        own = [clip[needs] for clip in clips]  # A sequence has already been scored, as it arrived.
        probabilities = classifier.probabilities(own) if needs == "pooled" else torch.stack(own).numpy()
        return map(Heard, probabilities, classifier.familiarity(pooled).tolist(), classifier.embedding(pooled).numpy())

    def hear(self, recordings: Iterable[Recording]) -> Iterator[Heard | AudioError]:
        backbone, needs = self.classifier.backbone, self.classifier.head.needs
        groups = chunks(map(inputs_of, recordings), clips_per_group(backbone))
        for group in chunks(hear(backbone, groups, [needs], collector=self.classifier.piecewise), 64):
            clips = [one for one in group if isinstance(one, dict)]
            decided = self._decide(clips) if clips else iter(())
            yield from (one if isinstance(one, AudioError) else next(decided) for one in group)
