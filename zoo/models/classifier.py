"""A backbone, a head and a calibration, and their saved form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, build_backbone, with_prefix, within
from zoo.models.familiarity import Familiarity
from zoo.models.head import Head, of_similar_length
from zoo.models.heads.tagger import Tagger
from zoo.pooling import PIECE_VALUES, PiecewiseMean
from zoo.registry import Registry, backbones, heads, named
from zoo.store.catalogue import trusted_backbones
from zoo.store.saved import ModelConfig, read_config, read_weights, write_model

HEAD_BATCH = 256


@dataclass
class Classifier:
    backbone: Backbone
    head: Head
    config: ModelConfig
    familiarity: Familiarity = field(init=False)

    def __post_init__(self) -> None:
        self.familiarity = Familiarity(self.config.shape.pooled)

    def to(self, device: torch.device) -> "Classifier":
        self.backbone.to(device).eval()
        self.head.to(device).eval()
        return self

    def activate(self, logits: Tensor) -> Tensor:
        scaled = logits / self.config.temperature
        return scaled.sigmoid() if self.config.multi_label else scaled.softmax(dim=-1)

    def _scores(self, features: Sequence[Tensor]) -> NDArray[np.float32]:
        with torch.no_grad():
            return self.activate(self.head.of_clips(features)).cpu().numpy()

    def piecewise(self) -> PiecewiseMean:
        return PiecewiseMean(lambda piece: self._scores([torch.from_numpy(piece)])[0])

    def probabilities(self, features: Sequence[Tensor]) -> NDArray[np.float32]:
        """[clips, classes] from what the head needs of each clip."""
        result = np.zeros((len(features), len(self.config.labels)), np.float32)
        for group in of_similar_length([len(x) for x in features], HEAD_BATCH) if features else ():
            if features[group[-1]].numel() <= PIECE_VALUES:
                result[group] = self._scores([features[i] for i in group])
                continue
            for i in group:
                (pieces := self.piecewise()).add(features[i])
                result[i] = pieces.result()
        return result

    def save(self, folder: Path) -> None:
        own = {"head": self.head.state_dict(), "familiarity": self.familiarity.state_dict()}
        weights = with_prefix({"backbone": self.backbone.stored_weights(), **own})
        write_model(folder, self.config, {name: value.cpu().contiguous().numpy() for name, value in weights.items()})


def configure(backbone: Backbone, head: dict[str, Any], labels: list[str], **rest: Any) -> ModelConfig:
    front, windows = backbone.front, [part.front.window_s for part in backbone.parts]
    cleanup = front.cleanup.model_dump(exclude_defaults=True)
    inputs: dict[str, Any] = {
        "sample_rate": front.input_rate,
        "window_s": windows,
        "clip_s": front.window_s,
        "cleanup": cleanup,
    }
    return ModelConfig(labels=labels, backbone=backbone.blueprint, head=head, **inputs | rest)


def _check_registered(registry: Registry, spec: Any) -> None:
    name = named(spec, registry.kind)["name"]
    try:
        registry.known(spec)
    except ZooError:
        advice = "Import the code that registers it, install the package that offers it, or upgrade sound-zoo."
        raise ZooError(f"This model needs the {registry.kind} '{name}'. {advice}") from None


def _check_source(spec: Any, config: ModelConfig, trust_remote_code: bool) -> None:
    """A config.json may come from anyone, so what it asks for is checked before anything is built."""
    _check_registered(backbones, spec)
    options = backbones.resolve(spec)
    if options.get("trust_remote_code") and not trust_remote_code:
        raise ZooError(f"This model runs code from {options['name']}. If you trust that, pass trust_remote_code.")
    weights = options.get("weights", "none")
    if weights != "none" and (config.stores_backbone or (options["name"], weights) not in trusted_backbones()):
        raise ZooError("This model's config.json names weights outside the model, other than those of the catalogue.")
    for part in options.get("of", ()):
        _check_source(part, config, trust_remote_code)


def _as_saved(spec: Any) -> dict[str, Any]:
    """A saved model pools by band only if it says so, whatever a recipe's default is."""
    options = named(spec, "backbone")
    parts = {"of": list(map(_as_saved, options["of"]))} if "of" in options else {}
    return ({"bands": None} if "bands" in backbones.defaults(options["name"]) else {}) | options | parts


def _is_the_named_one(backbone: Backbone, config: ModelConfig) -> bool:
    if not (expected := config.backbone_response):
        return config.backbone_checksum == backbone.weights_digest
    found = backbone.response()
    return len(found) == len(expected) and math.dist(found, expected) < 0.01 * math.hypot(*expected)


def load_classifier(folder: Path, trust_remote_code: bool = False) -> Classifier:
    config = read_config(folder)
    _check_registered(heads, config.head)
    _check_source(config.backbone, config, trust_remote_code)
    backbone, head = (
        build_backbone(_as_saved(config.backbone)),
        heads.create(config.head, config.shape, len(config.labels)),
    )
    backbone.clean_with(config.cleaning)
    for part, seconds in zip(backbone.parts, config.window_s, strict=False):
        part.front.set_window(seconds)
    if not (config.stores_backbone or _is_the_named_one(backbone, config)):
        raise ZooError(
            f"The {config.backbone['name']} weights found here are not those that {folder.name} was fitted on."
        )
    weights = {name: torch.from_numpy(value) for name, value in read_weights(folder / "model.safetensors").items()}
    scales = [weights[name] for name in ("head.scale", "familiarity.scale") if name in weights]
    if not (all(value.isfinite().all() for value in weights.values()) and all((scale > 0).all() for scale in scales)):
        raise ZooError(f"The weights in {folder} are damaged: they hold zeros or NaN where no model can.")
    classifier = Classifier(backbone, head, config)
    try:
        if config.stores_backbone:
            backbone.load_stored(within(weights, "backbone"))
        head.load_state_dict(within(weights, "head"))
        classifier.familiarity = Familiarity.stored(
            within(weights, "familiarity"), config.shape.pooled, len(config.labels)
        )
    except RuntimeError as error:
        raise ZooError(f"The weights in {folder} do not fit its config.json: {str(error)[:300]}") from None
    return classifier


def tagger(spec: dict[str, Any]) -> Classifier:
    """A pretrained backbone with the classifier that it came with."""
    backbone: Any = build_backbone(spec)
    layer, labels, multi_label = backbone.tagging_layer()
    shape = backbone.shape()
    config = configure(backbone, {"name": "tagger"}, labels, shape=shape, multi_label=multi_label)
    return Classifier(backbone, Tagger(shape.width, layer, multi_label), config)
