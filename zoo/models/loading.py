"""Building a saved model again, or a backbone with the classifier that it was published with."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from zoo.audio.cleanup import Cleanup
from zoo.errors import ZooError
from zoo.models.encoder import open_encoder, shipped_graph
from zoo.models.familiarity import Familiarity
from zoo.models.features import FeatureExtractor
from zoo.models.linear import Linear
from zoo.models.predictor import Classifier, Detector, FittedHead, GraphHead, Predictor, configure
from zoo.models.spec import BackboneSpec, TaggingLayers, describe, describe_parts
from zoo.registry import Registry, backbones, frame_heads, heads, named
from zoo.store.catalogue import trusted_backbones
from zoo.store.digest import arrays_digest
from zoo.store.saved import ModelConfig, Weights, read_config, read_weights, within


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


def _is_the_named_one(predictor: Predictor) -> bool:
    if not (expected := predictor.config.backbone_response):
        return predictor.config.backbone_checksum == arrays_digest(predictor.backbone_weights().values())
    found = [value for extractor in predictor.extractors for value in extractor.response()]
    return len(found) == len(expected) and math.dist(found, expected) < 0.01 * math.hypot(*expected)


def _extractors(config: ModelConfig, weights: Weights, device: str) -> list[FeatureExtractor]:
    specs, keeps_time, extractors = describe_parts(_as_saved(config.backbone)), bool(config.shape.depths), []
    for index, spec in enumerate(specs):
        if config.stores_backbone:
            spec.stored = within(weights, str(index)) if len(specs) > 1 else weights
        front = spec.front_end().for_detector() if keeps_time else spec.front_end()
        front.cleanup = config.cleaning
        for seconds in config.window_s[index : index + 1]:
            front.set_window(seconds)
        for hertz in config.cutoff_hz[index : index + 1]:
            front.set_cutoff(hertz)
        extractors.append(FeatureExtractor(front, open_encoder(spec, keeps_time, device)))
    return extractors


def frame_head_graph(spec: BackboneSpec, head: dict[str, Any]) -> str:
    return f"{spec.graph}-frames-{head['name']}{head.get('units')}"


def _head(config: ModelConfig, spec: BackboneSpec, weights: Weights, device: str) -> FittedHead:
    registry = frame_heads if config.task == "detect" else heads

    def build() -> Any:
        """A saved sequence head takes every depth only if it says so, whatever a recipe's default is."""
        unstated = {"depths": "last"} if "depths" in registry.defaults(config.head["name"]) else {}
        return registry.create(unstated | config.head, config.shape, len(config.labels))

    if config.task == "detect" and device == "cpu" and (graph := shipped_graph(frame_head_graph(spec, config.head))):
        traced = GraphHead(graph, "pooled", weights, build)
        if traced.array_logits([np.zeros(config.shape.pooled, np.float32)]).shape[2] != len(config.labels):
            raise ValueError("they are for another number of classes")
        return traced
    head = build()
    if config.with_linear:
        from zoo.models.heads.ensemble import Ensemble

        head = Ensemble(head, config.shape, len(config.labels))
    head.load_arrays(weights)
    return head if isinstance(head, Linear) else head.to(device).eval()


def load_predictor(folder: Path, trust_remote_code: bool = False, device: str = "cpu") -> Predictor:
    config = read_config(folder)
    _check_registered(frame_heads if config.task == "detect" else heads, config.head)
    _check_source(config.backbone, config, trust_remote_code)
    weights = read_weights(folder / "model.safetensors")
    scaled = "head", "head.network", "head.linear", "familiarity"
    scales = [weights[f"{part}.scale"] for part in scaled if f"{part}.scale" in weights]
    if not (all(np.isfinite(value).all() for value in weights.values()) and all((own > 0).all() for own in scales)):
        raise ZooError(f"The weights in {folder} are damaged: they hold zeros or NaN where no model can.")
    extractors = _extractors(config, within(weights, "backbone"), device)
    try:
        head = _head(config, extractors[0].encoder.spec, within(weights, "head"), device)
        predictor: Predictor = Detector(extractors, head, config)
        if config.task == "classify":
            familiarity = Familiarity.stored(within(weights, "familiarity"), config.shape.pooled, len(config.labels))
            predictor = Classifier(extractors, head, config, familiarity)
    except (RuntimeError, ValueError) as error:
        raise ZooError(f"The weights in {folder} do not fit its config.json: {str(error)[:300]}") from None
    if not (config.stores_backbone or _is_the_named_one(predictor)):
        name = config.backbone["name"]
        raise ZooError(f"The {name} weights found here are not those that {folder.name} was fitted on.")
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


def tagging_head(published: TaggingLayers) -> GraphHead:
    shapes = [weight.shape for weight, _ in published.layers]
    width = shapes[0][1]
    weights = {"mean": np.zeros(width, np.float32), "scale": np.ones(width, np.float32)}
    for index, (weight, bias) in enumerate(published.layers):
        weights |= {f"layer.{2 * index}.weight": weight, f"layer.{2 * index}.bias": bias}

    def build() -> Any:
        from zoo.models.heads.tagger import Tagger, dense_layers

        return Tagger(width, dense_layers(shapes), True)

    graph = shipped_graph(f"tagger-{len(shapes)}layers")
    assert graph
    return GraphHead(graph, "windows", weights, build)


def tagger(backbone: dict[str, Any], device: str = "cpu") -> Classifier:
    """A pretrained backbone with the classifier that it came with."""
    spec = describe(backbone)
    extractor = FeatureExtractor(spec.tagging_front_end(), open_encoder(spec, device=device))
    head: FittedHead
    if published := spec.tagging_layers():
        head, labels, multi_label = tagging_head(published), published.labels(), True
    else:
        from zoo.models.heads.tagger import Tagger

        network: Any = extractor.encoder.in_torch().backbone
        layer, labels, multi_label = network.tagging_layer()
        head = Tagger(extractor.shape.width, layer, multi_label).to(device).eval()
    config = configure([extractor], {"name": "tagger"}, labels, multi_label=multi_label)
    return Classifier([extractor], head, config, Familiarity.unfitted(config.shape.pooled))
