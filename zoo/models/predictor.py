"""A whole model: its backbones, its head and its configuration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from zoo.arrays import Array, columns, sigmoid, softmax
from zoo.models.encoder import open_session
from zoo.models.familiarity import Familiarity
from zoo.models.features import FeatureExtractor, joined_shape
from zoo.parallel import of_similar_length
from zoo.pooling import PIECE_VALUES, PiecewiseMean
from zoo.store.saved import ModelConfig, Needs, Weights, with_prefix, write_model

if TYPE_CHECKING:
    from zoo.models.head import Head

HEAD_BATCH = 256


class FittedHead(Protocol):
    """`Linear` in NumPy, a `GraphHead` in ONNX Runtime, or any `Head` in torch."""

    @property
    def needs(self) -> Needs: ...

    def array_logits(self, features: Sequence[Array]) -> Array: ...

    def stored_arrays(self) -> Weights: ...

    def in_torch(self) -> "Head": ...


class GraphHead:
    """A torch head that was traced with its weights as inputs, so that one graph serves any number of classes."""

    def __init__(self, graph: Path, needs: Needs, weights: Weights, build: Callable[[], "Head"]) -> None:
        self.needs, self._weights, self._build = needs, weights, build
        self._session = open_session(graph)

    def array_logits(self, features: Sequence[Array]) -> Array:
        is_even = len({x.shape for x in features}) == 1
        batches = [np.stack(features)] if is_even else [x[None] for x in features]
        try:
            return np.concatenate([self._session.run(None, {**self._weights, "x": x})[0] for x in batches])
        except Exception as error:  # ONNX Runtime's errors share no base of their own.
            raise RuntimeError(str(error)) from None

    def stored_arrays(self) -> Weights:
        return self._weights

    def in_torch(self) -> "Head":
        head = self._build()
        head.load_arrays(self._weights)
        return head.eval()


@dataclass
class Predictor:
    extractors: list[FeatureExtractor]
    head: FittedHead
    config: ModelConfig

    def in_torch(self) -> Self:
        """The same model with every network in torch."""
        extractors = [FeatureExtractor(one.front, one.encoder.in_torch()) for one in self.extractors]
        return replace(self, extractors=extractors, head=self.head.in_torch())

    @property
    def networks(self) -> list[Any]:
        """The backbones' torch modules."""
        return [one.encoder.in_torch().backbone for one in self.extractors]

    @property
    def licence(self) -> str | None:
        """That of the pretrained weights."""
        encoders = [one.encoder for one in self.extractors]
        if len(encoders) == 1:
            return encoders[0].licence
        return "; ".join(f"{one.blueprint['name']}: {one.licence or 'see its source'}" for one in encoders)

    def backbone_weights(self) -> Weights:
        parts = [one.encoder.stored_weights() for one in self.extractors]
        return parts[0] if len(parts) == 1 else with_prefix({str(index): own for index, own in enumerate(parts)})

    def _weights(self) -> dict[str, Weights]:
        return {"backbone": self.backbone_weights(), "head": self.head.stored_arrays()}

    def save(self, folder: Path) -> None:
        write_model(folder, self.config, with_prefix(self._weights()))


@dataclass
class Classifier(Predictor):
    """Its head scores whole clips."""

    familiarity: Familiarity = field(default_factory=lambda: Familiarity.unfitted(1))

    def activate(self, logits: Any) -> Any:
        return (sigmoid if self.config.multi_label else softmax)(logits / self.config.temperature)

    def piecewise(self) -> PiecewiseMean:
        return PiecewiseMean(lambda piece: self.activate(self.head.array_logits([piece]))[0])

    def probabilities(self, features: Sequence[Array]) -> Array:
        """[clips, classes] from what the head needs of each clip."""
        result = np.zeros((len(features), len(self.config.labels)), np.float32)
        for group in of_similar_length([len(x) for x in features], HEAD_BATCH) if len(features) else ():
            if features[group[-1]].size <= PIECE_VALUES:
                result[group] = self.activate(self.head.array_logits([features[i] for i in group]))
                continue
            for i in group:
                pieces = self.piecewise()
                pieces.add(features[i])
                result[i] = pieces.result()
        return result

    def _weights(self) -> dict[str, Weights]:
        return super()._weights() | {"familiarity": vars(self.familiarity)}


@dataclass
class Detector(Predictor):
    """Its backbone keeps time, and its head scores each frame."""

    def embeddings(self, pooled: Any) -> Any:
        """The last layer's mean over each window's time."""
        shape = self.config.shape
        return columns(pooled, shape.last).reshape(pooled.shape[0], -1, shape.embedding).mean(1)


def configure(extractors: list[FeatureExtractor], head: dict[str, Any], labels: list[str], **rest: Any) -> ModelConfig:
    fronts, blueprints = [one.front for one in extractors], [one.encoder.blueprint for one in extractors]
    fastest = max(fronts, key=lambda front: front.rate)
    inputs: dict[str, Any] = {
        "backbone": blueprints[0] if len(blueprints) == 1 else {"name": "concat", "of": blueprints},
        "shape": joined_shape(extractors),
        "sample_rate": fastest.input_rate,
        "window_s": [front.window_s for front in fronts],
        "cutoff_hz": [front.cutoff_hz for front in fronts],
        "clip_s": fastest.window_s,
        "cleanup": fastest.cleanup.model_dump(exclude_defaults=True),
    }
    return ModelConfig(labels=labels, head=head, **inputs | rest)
