"""What a classifier and a detector share: a backbone, a head, their configuration, and their saved form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from zoo.models.backbone import Backbone, with_prefix, within
from zoo.models.head import Head
from zoo.store.saved import ModelConfig, write_model


@dataclass
class Predictor:
    backbone: Backbone
    head: Head
    config: ModelConfig

    def to(self, device: torch.device) -> Self:
        self.backbone.to(device).eval()
        self.head.to(device).eval()
        return self

    def _own_weights(self) -> dict[str, Mapping[str, Tensor]]:
        return {"head": self.head.state_dict()}

    def load_own(self, weights: Mapping[str, Tensor]) -> None:
        """All but the backbone's."""
        self.head.load_state_dict(within(weights, "head"))

    def save(self, folder: Path) -> None:
        weights = with_prefix({"backbone": self.backbone.stored_weights(), **self._own_weights()})
        write_model(folder, self.config, {name: value.cpu().contiguous().numpy() for name, value in weights.items()})


def configure(backbone: Backbone, head: dict[str, Any], labels: list[str], **rest: Any) -> ModelConfig:
    front, windows = backbone.front, [part.front.window_s for part in backbone.parts]
    cleanup = front.cleanup.model_dump(exclude_defaults=True)
    inputs: dict[str, Any] = {
        "sample_rate": front.input_rate,
        "window_s": windows,
        "cutoff_hz": [part.front.cutoff_hz for part in backbone.parts],
        "clip_s": front.window_s,
        "cleanup": cleanup,
    }
    return ModelConfig(labels=labels, backbone=backbone.blueprint, head=head, **inputs | rest)
