"""Building a saved model again, or a backbone with the classifier that it was published with."""

import math
from pathlib import Path
from typing import Any

import torch

from zoo.audio.cleanup import Cleanup
from zoo.errors import ZooError
from zoo.models.backbone import Backbone, build_backbone, within
from zoo.models.classifier import Classifier
from zoo.models.detector import Detector
from zoo.models.heads.tagger import Tagger
from zoo.models.predictor import Predictor, configure
from zoo.registry import Registry, backbones, frame_heads, heads, named
from zoo.store.catalogue import trusted_backbones
from zoo.store.saved import ModelConfig, read_config, read_weights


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


def load_predictor(folder: Path, trust_remote_code: bool = False) -> Predictor:
    config = read_config(folder)
    kind, registry = (Detector, frame_heads) if config.task == "detect" else (Classifier, heads)
    _check_registered(registry, config.head)
    _check_source(config.backbone, config, trust_remote_code)
    backbone, head = (
        build_backbone(_as_saved(config.backbone)),
        registry.create(config.head, config.shape, len(config.labels)),
    )
    if config.shape.depths:
        backbone.keep_time()
    backbone.clean_with(config.cleaning)
    for part, seconds in zip(backbone.parts, config.window_s, strict=False):
        part.front.set_window(seconds)
    for part, hertz in zip(backbone.parts, config.cutoff_hz, strict=False):
        part.front.set_cutoff(hertz)
    if not (config.stores_backbone or _is_the_named_one(backbone, config)):
        raise ZooError(
            f"The {config.backbone['name']} weights found here are not those that {folder.name} was fitted on."
        )
    weights = {name: torch.from_numpy(value) for name, value in read_weights(folder / "model.safetensors").items()}
    scales = [weights[name] for name in ("head.scale", "familiarity.scale") if name in weights]
    if not (all(value.isfinite().all() for value in weights.values()) and all((scale > 0).all() for scale in scales)):
        raise ZooError(f"The weights in {folder} are damaged: they hold zeros or NaN where no model can.")
    predictor = kind(backbone, head, config)
    try:
        if config.stores_backbone:
            backbone.load_stored(within(weights, "backbone"))
        predictor.load_own(weights)
    except RuntimeError as error:
        raise ZooError(f"The weights in {folder} do not fit its config.json: {str(error)[:300]}") from None
    return predictor


def backbone_to_go_on_from(folder: Path, asked: dict[str, Any]) -> tuple[dict[str, Any], Cleanup]:
    """A saved model's backbone with the options that are `asked` for, and its clean-up. A name picks one of several."""
    config = read_config(folder)
    _check_source(config.backbone, config, bool(asked.get("trust_remote_code")))
    whole, name = _as_saved(config.backbone), asked.get("name", "auto")
    parts = [
        part | {"weights": str(folder)} if config.stores_backbone and "weights" in part else part
        for part in whole.get("of", [whole])
    ]
    if name not in ("auto", whole["name"]):
        if not (chosen := [part for part in parts if part["name"] == name]):
            names = " and ".join(part["name"] for part in parts)
            raise ZooError(f"The model in {folder} is built on {names}, not {name}. Give backbone.weights alone.")
        parts = chosen[:1]
    options = {key: value for key, value in asked.items() if key not in ("name", "weights")}
    return (parts[0] if len(parts) == 1 else {"name": "concat", "of": parts}) | options, config.cleaning


def tagger(spec: dict[str, Any]) -> Classifier:
    """A pretrained backbone with the classifier that it came with."""
    backbone: Any = build_backbone(spec)
    layer, labels, multi_label = backbone.tagging_layer()
    shape = backbone.shape()
    config = configure(backbone, {"name": "tagger"}, labels, shape=shape, multi_label=multi_label)
    return Classifier(backbone, Tagger(shape.width, layer, multi_label), config)
