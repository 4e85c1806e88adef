"""A backbone as plain data: all that planning, checking, cache keys and resuming need, with no network built."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from zoo.arrays import Array
from zoo.audio.cleanup import Cleanup
from zoo.audio.training_range import BAND_MARGIN
from zoo.models.frontends import FrontEnd
from zoo.registry import backbones, named
from zoo.store.digest import arrays_digest, code_digest, digest
from zoo.store.saved import Weights, read_config, read_weights, saved_weights, within
from zoo.store.weights import weights_digest

if TYPE_CHECKING:
    from zoo.models.backbone import Backbone

Bands = Annotated[int, Field(ge=1, le=16)] | None
Options = dict[str, Any]
SPECTROGRAM_AUGMENT = "warp", "equaliser", "mixup"


class BackboneKind:
    """What a recipe's check asks of anything in the registry of backbones."""

    highest_hz: ClassVar[float] = 8000  # The top of its front end's range.
    batch: ClassVar[int] = 4  # Windows at a time in torch on a CPU. An accelerator takes several times as many.
    fine_tuning: ClassVar[Mapping[str, Any]] = {}  # Defaults of the recipe's `train` section when blocks are unfrozen.
    tuning_augment: ClassVar[Sequence[str]] = ()  # And of a classifier's `augment`.

    @classmethod
    def checked(cls, options: Options, needs: str, frozen: bool, device: str) -> Options:
        """A recipe's options, before any work, given what its head needs. A backbone may refuse or complete them."""
        return options

    @classmethod
    def range_hz(cls, options: Options) -> float:
        return cls.highest_hz

    @classmethod
    def augment_for_tuning(cls, options: Options) -> list[str]:
        return list(cls.tuning_augment)


class TaggingLayers(NamedTuple):
    """A published multi-label classifier on the last layer: each (weight, bias), with a hard swish between them."""

    layers: list[tuple[Array, Array]]
    labels: Callable[[], list[str]]


class BackboneSpec(BackboneKind):
    """Each family is a dataclass on this, whose keyword-only fields are its options. `describe` makes one.

    `seed` decides any weights that start at random. `stored` are a saved model's, which replace all others.
    """

    network: ClassVar[str]  # The "module:name" of its torch `Backbone`, which is made from the description.
    options: Options
    seed = 0
    stored: Weights | None = None
    stored_licence: str | None = None

    def front_end(self) -> FrontEnd:
        """A new one, which the caller may fit to its data."""
        raise NotImplementedError

    def tagging_front_end(self) -> FrontEnd:
        """As the classifier that it was published with expects."""
        return self.front_end()

    @cached_property
    def source(self) -> Path | None:
        """The file or folder of its pretrained weights, which is fetched if need be."""
        return None

    def pretrained_arrays(self) -> Weights:
        """Under the names of a saved model. Only a backbone with a `graph` needs them."""
        raise NotImplementedError

    def tagging_layers(self) -> TaggingLayers | None:
        """None where the torch network reads them."""
        return None

    @property
    def graph(self) -> str | None:
        """The name of its network among the `graphs/`, if one could be there."""
        return None

    @property
    def architecture(self) -> Options:
        """Options that its weights' files decide."""
        return {}

    @property
    def licence(self) -> str | None:
        return None

    @property
    def hub_id(self) -> str | None:
        """Where its pretrained weights are on the Hugging Face Hub."""
        return None

    def build(self) -> "Backbone":
        return resolve_name(self.network)(self)

    @property
    def name(self) -> str:
        return self.options["name"]

    @property
    def pretrained(self) -> bool:
        return self.options.get("weights") != "none"

    @property
    def arrays(self) -> Weights:
        return self.pretrained_arrays() if self.stored is None else self.stored

    @cached_property
    def weights_key(self) -> str:
        if self.stored is not None:
            return arrays_digest(self.stored.values())
        if self.source:
            return weights_digest(self.source)
        return digest(self.options.get("weights"), None if self.pretrained else self.seed)

    @cached_property
    def key(self) -> str:
        """Equal for two that compute the same, wherever their weights lie."""
        return digest(self.options | {"weights": self.weights_key, "patchout": None})

    def with_weights(self, weights: Weights) -> Self:
        """The same backbone after fine-tuning."""
        other = copy.copy(self)
        other.stored = weights
        for name in ("key", "weights_key"):
            vars(other).pop(name, None)
        return other

    def blueprint(self, of_network: Options) -> Options:
        """The options that rebuild it with no outside file."""
        options = self.options | ({"weights": "none"} if "weights" in self.options else {})
        options |= self.architecture | of_network
        return {key: value for key, value in options.items() if (key, value) != ("bands", None)}

    def fitted_front_end(
        self, cleanup: Cleanup, keeps_time: bool, clip_seconds: NDArray[np.float64], highest_hz: float
    ) -> FrontEnd:
        """With a window for the training clips, and without the band above theirs.

        A network that never had that band would take it for a sound.
        """
        front = self.front_end().for_detector() if keeps_time else self.front_end()
        front.cleanup, cutoff = cleanup, highest_hz / cleanup.slow_down
        front.set_window(front.window_for(clip_seconds))
        if cleanup.normalize and cutoff < BAND_MARGIN * self.highest_hz:
            front.set_cutoff(cutoff)
        return front


class _Registered(BackboneSpec):
    """A `Backbone` of the user's own, of which nothing is known until it is built."""

    def __init__(self, options: Options, seed: int) -> None:
        from zoo.models.torch_encoder import seeded

        with seeded(seed):
            self._network = backbones.create(options)
        vars(self).update({name: getattr(self._network, name) for name in ("highest_hz", "batch", "fine_tuning")})

    def front_end(self) -> FrontEnd:
        return copy.deepcopy(self._network.front)

    def build(self) -> "Backbone":
        return copy.deepcopy(self._network)

    @cached_property
    def weights_key(self) -> str:
        weights = self._network.stored_arrays() if self.stored is None else self.stored
        return digest(arrays_digest(weights.values()), code_digest(self._network, self._network.front))


def describe(backbone: str | Mapping[str, Any], seed: int = 0, occurrence: int = 0) -> BackboneSpec:
    """From a single backbone's name and options.

    Where `weights` is a saved model with several parts that fit the options, `occurrence` picks one, from 0.
    """
    options = backbones.resolve(backbone)
    saved = saved_weights(options)
    own = options | {"weights": "none"} if saved else options
    is_described = issubclass(backbones.component(options["name"]), BackboneSpec)
    spec: BackboneSpec = backbones.create(own) if is_described else _Registered(own, seed)
    spec.options, spec.seed = options, seed
    if saved:
        config = read_config(saved)
        spec.stored = within(read_weights(saved / "model.safetensors"), "backbone")
        spec.stored_licence = config.about.get("backbone_licence")
        if parts := config.backbone.get("of"):
            closest = _closest_parts(spec.blueprint({}), parts)
            spec.stored = within(spec.stored, str(closest[occurrence % len(closest)]))
    return spec


def describe_parts(backbone: str | Mapping[str, Any], seed: int = 0) -> list[BackboneSpec]:
    """A single backbone, or each of those that it joins."""
    parts = named(backbone, "backbone").get("of", [backbone])
    # Parts of one shape in a saved model have equal options, and only their order tells them apart.
    return [describe(part, seed, parts[:position].count(part)) for position, part in enumerate(parts)]


def _closest_parts(blueprint: Options, parts: Sequence[Options]) -> list[int]:
    """The positions of the parts whose options differ least from the blueprint. The name counts first."""

    def distance(part: Options) -> tuple[bool, int]:
        differing = [key for key in {*part, *blueprint} if part.get(key) != blueprint.get(key)]
        return "name" in differing, len(differing)

    least = min(map(distance, parts))
    return [position for position, part in enumerate(parts) if distance(part) == least]
