"""A backbone, a head and a calibration, and their saved form."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, build_backbone
from zoo.models.head import Head, of_similar_length
from zoo.models.heads.tagger import Tagger
from zoo.registry import heads
from zoo.store.saved import ModelConfig, read_config, read_weights, write_model

HEAD_BATCH = 256


@dataclass
class Classifier:
    backbone: Backbone
    head: Head
    config: ModelConfig

    def to(self, device: torch.device) -> "Classifier":
        self.backbone.to(device).eval()
        self.head.to(device).eval()
        return self

    def activate(self, logits: Tensor) -> Tensor:
        scaled = logits / self.config.temperature
        return scaled.sigmoid() if self.config.multi_label else scaled.softmax(dim=-1)

    def probabilities(self, features: Sequence[Tensor]) -> NDArray[np.float32]:
        """[clips, classes] from what the head needs of each clip."""
        result = np.zeros((len(features), len(self.config.labels)), np.float32)
        with torch.no_grad():
            for group in of_similar_length([len(x) for x in features], HEAD_BATCH) if features else ():
                result[group] = self.activate(self.head.of_clips([features[i] for i in group])).cpu().numpy()
        return result

    def save(self, folder: Path) -> None:
        parts = {"backbone": self.backbone.stored_weights(), "head": self.head.state_dict()}
        weights = {f"{part}.{k}": v.cpu().contiguous().numpy() for part, own in parts.items() for k, v in own.items()}
        write_model(folder, self.config, weights)


def configure(backbone: Backbone, head: dict[str, Any], labels: list[str], **rest: Any) -> ModelConfig:
    front = backbone.front
    sizes = {"sample_rate": front.rate, "window_s": front.window_s, "clip_s": front.window_s}
    return ModelConfig(labels=labels, backbone=backbone.blueprint, head=head, **sizes | rest)


def load_classifier(folder: Path) -> Classifier:
    config = read_config(folder)
    backbone = build_backbone(config.backbone)
    backbone.front.set_window(config.window_s)
    head = heads.create(config.head, config.shape, len(config.labels))
    weights = read_weights(folder / "model.safetensors")

    def part(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): torch.from_numpy(v) for k, v in weights.items() if k.startswith(prefix)}

    try:
        backbone.load_stored(part("backbone."))
        head.load_state_dict(part("head."))
    except RuntimeError as error:
        raise ZooError(f"The weights in {folder} do not fit its config.json: {str(error)[:300]}") from None
    return Classifier(backbone, head, config)


def tagger(spec: dict[str, Any]) -> Classifier:
    """A pretrained backbone with the classifier that it came with."""
    backbone: Any = build_backbone(spec)
    layer, labels, multi_label = backbone.tagging_layer()
    shape = backbone.shape()
    config = configure(backbone, {"name": "tagger"}, labels, shape=shape, multi_label=multi_label)
    return Classifier(backbone, Tagger(shape.width, layer, multi_label), config)
