"""The saved-model format: `config.json`, `model.safetensors` and a card. Nothing in it is pickled or executed."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from zoo.audio.cleanup import Cleanup
from zoo.audio.frames import FRAME_S
from zoo.audio.postprocessing import Postprocessing
from zoo.audio.training_range import TrainingRange
from zoo.errors import ZooError
from zoo.registry import Strict, validated
from zoo.store.atomic import replacing, write_json, write_text
from zoo.store.card import card

FORMAT_VERSION = 4
MODEL_FILES = "config.json", "model.safetensors"
NEVER = 2.0  # The threshold of a class that was not learnt. No probability reaches it.
Needs = Literal["pooled", "segments", "sequence", "windows"]  # The features that a head takes.
Weights = Mapping[str, NDArray[Any]]


class Shape(Strict):
    """The sizes of what a backbone gives a head."""

    pooled: int
    last: list[list[int]]  # The [start, stop) of the last layer's mean within the pooled vector.
    steps: int  # The length of one window's sequence.
    width: int
    # For a detector, the steps and width of each depth within the pooled vector.
    depths: list[list[int]] | None = Field(default=None, exclude_if=lambda depths: depths is None)

    # For a classifier on one backbone, a window's segments, and the pooled vector's means, peaks and spreads.
    segments: int = Field(default=0, exclude_if=lambda segments: not segments)
    pooling: list[int] = Field(default=[], exclude_if=lambda pooling: not pooling)

    def step_width(self, needs: Needs) -> int:
        """Of the sequence that a head gets. One that needs none gets a dummy."""
        return {"pooled": 1, "segments": self.pooled}.get(needs, self.width)

    @property
    def embedding(self) -> int:
        """The width of the last layer."""
        return self.depths[-1][1] if self.depths else sum(stop - start for start, stop in self.last)


class ModelConfig(Strict):
    format_version: int = FORMAT_VERSION
    labels: list[str] = Field(min_length=1)
    backbone: dict[str, Any]
    head: dict[str, Any]
    # Whether a linear head's logits are added to those of the `head`.
    with_linear: bool = Field(default=False, exclude_if=lambda with_linear: not with_linear)
    shape: Shape
    sample_rate: PositiveInt
    window_s: list[PositiveFloat]  # What the backbone, or each of several, takes at once.
    # Above this, each of them leaves sound out, because the training audio had none.
    cutoff_hz: list[PositiveFloat | None] = Field(default=[], exclude_if=lambda own: not any(own))
    clip_s: float = Field(gt=0)  # A typical training clip: the step of a timeline.
    cleanup: dict[str, Any] = {}
    # The one that it was trained on, and takes by default.
    channel: PositiveInt | None = Field(default=None, exclude_if=lambda channel: channel is None)
    # In place of a checksum, for weights whose files differ: what the backbone that is fetched by name must compute.
    backbone_response: list[float] | None = Field(default=None, exclude_if=lambda response: response is None)
    backbone_checksum: str | None = None  # If given, the backbone is fetched by name instead of stored here.
    multi_label: bool = False
    temperature: float = Field(default=1.0, gt=0)
    thresholds: list[float] | None = None
    # A detector's, for each class.
    postprocessing: list[Postprocessing] | None = Field(default=None, exclude_if=lambda own: own is None)
    silent_below: float = 0.0  # A peak under this is quieter than the training clips, and counts as silence.
    training_range: TrainingRange | None = Field(default=None, exclude_if=lambda own: own is None)
    about: dict[str, Any] = {}  # Data, protocol, scores and licences, as on the card.

    @model_validator(mode="after")
    def _one_threshold_a_class(self) -> Self:
        for own in (self.thresholds, self.postprocessing):
            if own is not None and len(own) != len(self.labels):
                raise ValueError(f"it has {len(own)} thresholds for {len(self.labels)} classes")
        return self

    @property
    def task(self) -> Literal["classify", "detect"]:
        return "classify" if self.postprocessing is None else "detect"

    @property
    def frame_s(self) -> float:
        return FRAME_S / self.cleaning.slow_down

    @property
    def stores_backbone(self) -> bool:
        return not (self.backbone_checksum or self.backbone_response)

    @property
    def cleaning(self) -> Cleanup:
        return validated(Cleanup, self.cleanup, "cleanup")


def _write_description(folder: Path, config: ModelConfig) -> None:
    """A card that is not the one made from the stored configuration has been edited, and stays."""
    readme, edited = folder / "README.md", (folder / "README.md").exists()
    with suppress(ZooError, OSError, KeyError):
        edited = readme.read_bytes() != card(read_config(folder).model_dump()).encode(errors="backslashreplace")
    if not edited:
        readme.unlink(missing_ok=True)  # After a crash from here on, no card is taken for an edited one.
    write_json(folder / "config.json", config.model_dump())
    if not edited:
        write_text(readme, card(config.model_dump()))


def with_prefix(parts: Mapping[str, Weights]) -> Weights:
    return {f"{prefix}.{name}": value for prefix, weights in parts.items() for name, value in weights.items()}


def within(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(f"{prefix}."): value for name, value in weights.items() if name.startswith(f"{prefix}.")}


def fitting(weights: Weights, expected: Weights) -> list[NDArray[Any]]:
    """The `weights` in the order of the `expected` ones, whose names and shapes they must have."""
    found, wanted = ({name: value.shape for name, value in own.items()} for own in (weights, expected))
    if found != wanted:
        raise ValueError(f"it needs {wanted}, and they are {found}")
    return [weights[name].astype(np.float32, copy=False) for name in expected]


def write_model(folder: Path, config: ModelConfig, weights: Weights) -> None:
    """Any other files in the folder stay."""
    with replacing(folder / "model.safetensors") as draft:
        draft.write_bytes(save({name: np.asarray(value, order="C") for name, value in weights.items()}))
    _write_description(folder, config)


def is_whole(folder: Path) -> bool:
    return all(os.path.isfile(folder / name) for name in MODEL_FILES)  # noqa: PTH113 (false for a name too long)


def saved_model(place: Path) -> Path | None:
    """The model that is in `place`, or that is its combination's or its run's."""
    folders = (folder for folder in (place, place / "model", place / "best") if is_whole(folder))
    return next((folder for folder in folders if "format_version" in read_json(folder / "config.json")), None)


def saved_weights(backbone: str | Mapping[str, Any]) -> Path | None:
    """The saved model that a backbone's options name as its weights, if they do."""
    weights = None if isinstance(backbone, str) else backbone.get("weights")
    return saved_model(Path(weights)) if isinstance(weights, str) and Path(weights).is_absolute() else None


def describe_model(folder: Path, about: dict[str, Any]) -> None:
    """Records a model's scores, which are known only once it has been tested."""
    _write_description(folder, read_config(folder).model_copy(update={"about": about}))


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ZooError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if not isinstance(value, dict):
        raise ZooError(f"{path} does not hold a JSON object.")
    return value


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    return versioned(read_json(path), newest, path)


def versioned(value: dict[str, Any], newest: int, path: Path | str) -> dict[str, Any]:
    version = value.get("format_version")
    if not isinstance(version, int):
        raise ZooError(f"{path} was not written by sound-zoo: it has no format_version.")
    if version > newest:
        raise ZooError(f"{path} has format {version}, and this sound-zoo reads up to {newest}. Upgrade sound-zoo.")
    return value


def read_config(folder: Path) -> ModelConfig:
    path = folder / "config.json"
    return validated(ModelConfig, read_versioned(path, FORMAT_VERSION), str(path))


def read_weights(path: Path) -> Weights:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ZooError(f"{path} cannot be read: {error}") from None
