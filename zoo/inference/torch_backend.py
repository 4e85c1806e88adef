"""Running a model in PyTorch."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zoo.audio.decode import Recording
from zoo.audio.sources import Wave
from zoo.audio.windows import filled
from zoo.errors import AudioError
from zoo.inference.backend import Backend, Output, Vector, WindowOutput
from zoo.models.device import across_cores, pick_device
from zoo.models.extraction import Features, clips_per_group, extract, inputs_of, run_windows
from zoo.models.head import columns
from zoo.models.loading import load_predictor, tagger
from zoo.models.module import ClassifierModule, DetectorModule
from zoo.models.predictor import Predictor
from zoo.parallel import Item, Result, chunks


def predictor_at(model: Path | dict[str, Any], trust_remote_code: bool = False) -> Predictor:
    """From a saved folder, or from a backbone's name and options to tag with its own classes."""
    return load_predictor(model, trust_remote_code) if isinstance(model, Path) else tagger(model)


class TorchBackend(Backend):
    def __init__(self, predictor: Predictor, device: str = "auto") -> None:
        self.predictor: Any = predictor.to(place := pick_device(device))
        if place.type != "cpu":
            self.accelerator = getattr(torch, place.type)
            self.device = torch.cuda.get_device_name(place) if place.type == "cuda" else place.type
        self.config = predictor.config
        front = predictor.backbone.front
        self.timeline_hop_s = front.hop / front.rate if predictor.head.needs == "windows" else self.config.clip_s
        if front.hop < front.size and front.cleanup.leaves_windows_apart and len(predictor.backbone.parts) == 1:
            self.own_windows = front.size, front.hop

    def across_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return across_cores(work, items, self.predictor.backbone.device)

    def module(self) -> Any:
        return (DetectorModule if self.config.shape.depths else ClassifierModule)(self.predictor)

    @torch.no_grad()
    def window(self, wave: Wave) -> WindowOutput:
        backbone = self.predictor.backbone
        statistics = run_windows(backbone, next(backbone.front.inputs([wave], 1)), ())["statistics"]
        return WindowOutput(*(x[0].cpu().numpy() for x in self.predictor.outputs(statistics.to(backbone.device))))

    def _outputs(self, probabilities: Iterable[Vector], pooled: Tensor) -> Iterator[Output]:
        embeddings = columns(pooled, self.config.shape.last).numpy()
        return map(Output, probabilities, self.predictor.familiarity(pooled).tolist(), embeddings)

    def _decide(self, clips: list[Features]) -> Iterator[Output]:
        needs = self.predictor.head.needs
        own = [clip[needs] for clip in clips]  # A sequence has already been scored, as it arrived.
        probabilities = self.predictor.probabilities(own) if needs == "pooled" else torch.stack(own).numpy()
        return self._outputs(probabilities, torch.stack([clip["pooled"] for clip in clips]))

    def infer(self, recordings: Iterable[Recording]) -> Iterator[Output | AudioError]:
        backbone, needs = self.predictor.backbone, self.predictor.head.needs
        groups = chunks(map(inputs_of, recordings), clips_per_group(backbone))
        for group in chunks(extract(backbone, groups, [needs], collector=self.predictor.piecewise), 64):
            clips = [one for one in group if isinstance(one, dict)]
            decided = self._decide(clips) if clips else iter(())
            yield from (one if isinstance(one, AudioError) else next(decided) for one in group)

    def each_window(self, waves: Iterable[Wave]) -> Iterator[list[Output]]:
        backbone, needs = self.predictor.backbone, self.predictor.head.needs

        @torch.no_grad()
        def score(wave: Wave) -> list[Output]:
            front = backbone.front
            output = run_windows(backbone, front(torch.from_numpy(filled(wave, front.least, front.fill))), [needs])
            pooled = output["statistics"].flatten(1)
            return list(self._outputs(self.predictor.probabilities(output.get(needs, pooled).unbind()), pooled))

        return across_cores(score, waves, backbone.device)
