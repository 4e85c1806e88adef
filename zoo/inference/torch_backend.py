"""Running a model in PyTorch."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zoo.audio.decode import Recording
from zoo.audio.sources import Wave
from zoo.audio.windows import filled
from zoo.errors import AudioError
from zoo.inference.backend import Backend, Output, Vector
from zoo.models.classifier import Classifier, load_classifier, tagger
from zoo.models.device import across_cores, pick_device
from zoo.models.extraction import Features, clips_per_group, extract, inputs_of, run_windows
from zoo.models.head import columns
from zoo.parallel import chunks


def classifier_at(model: Path | dict[str, Any], trust_remote_code: bool = False) -> Classifier:
    """From a saved folder, or from a backbone's name and options to tag with its own classes."""
    return load_classifier(model, trust_remote_code) if isinstance(model, Path) else tagger(model)


class TorchBackend(Backend):
    def __init__(self, classifier: Classifier, device: str = "auto") -> None:
        self.classifier, self.config = classifier.to(pick_device(device)), classifier.config
        front = classifier.backbone.front
        self.timeline_hop_s = front.hop / front.rate if classifier.head.needs == "windows" else self.config.clip_s
        if front.hop < front.size and not front.cleanup.changes_samples and len(classifier.backbone.parts) == 1:
            self.own_windows = front.size, front.hop

    def _outputs(self, probabilities: Iterable[Vector], pooled: Tensor) -> Iterator[Output]:
        embeddings = columns(pooled, self.config.shape.last).numpy()
        return map(Output, probabilities, self.classifier.familiarity(pooled).tolist(), embeddings)

    def _decide(self, clips: list[Features]) -> Iterator[Output]:
        needs = self.classifier.head.needs
        own = [clip[needs] for clip in clips]  # A sequence has already been scored, as it arrived.
        probabilities = self.classifier.probabilities(own) if needs == "pooled" else torch.stack(own).numpy()
        return self._outputs(probabilities, torch.stack([clip["pooled"] for clip in clips]))

    def infer(self, recordings: Iterable[Recording]) -> Iterator[Output | AudioError]:
        backbone, needs = self.classifier.backbone, self.classifier.head.needs
        groups = chunks(map(inputs_of, recordings), clips_per_group(backbone))
        for group in chunks(extract(backbone, groups, [needs], collector=self.classifier.piecewise), 64):
            clips = [one for one in group if isinstance(one, dict)]
            decided = self._decide(clips) if clips else iter(())
            yield from (one if isinstance(one, AudioError) else next(decided) for one in group)

    def each_window(self, waves: Iterable[Wave]) -> Iterator[list[Output]]:
        backbone, needs = self.classifier.backbone, self.classifier.head.needs

        @torch.no_grad()
        def score(wave: Wave) -> list[Output]:
            front = backbone.front
            output = run_windows(backbone, front(torch.from_numpy(filled(wave, front.least, front.fill))), [needs])
            pooled = output["statistics"].flatten(1)
            return list(self._outputs(self.classifier.probabilities(output.get(needs, pooled).unbind()), pooled))

        return across_cores(score, waves, backbone.device)
