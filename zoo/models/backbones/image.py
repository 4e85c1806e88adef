"""timm's image networks, which look at a log-mel spectrogram."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from zoo.errors import ZooError, suggest
from zoo.models.frontends import LogMel
from zoo.models.spec import SPECTROGRAM_AUGMENT, BackboneSpec, Bands, Options
from zoo.registry import backbones
from zoo.store.weights import hub_id, weights_folder


def published(model: str) -> Any:
    """timm's description of the model's pretrained weights, if it has one."""
    import timm

    if not timm.is_model(model):
        raise ZooError(f"timm has no model '{model}'. {suggest(model, timm.list_models(), 'See timm.list_models().')}")
    try:
        return timm.get_pretrained_cfg(model)
    except RuntimeError as error:
        raise ZooError(f"timm: {error}") from None


@dataclass
class Image(BackboneSpec):
    """`three_windows` gives the network three spectrograms, of 25, 50 and 100 ms frames, as its colour channels."""

    model: str
    _: KW_ONLY
    weights: str = "imagenet"
    three_windows: bool = False
    bands: Bands = 4
    window_s: Annotated[float, Field(ge=1.5, le=60)] | None = None

    network = "zoo.models.networks.image:ImageNetwork"
    highest_hz = 16_000
    fine_tuning = {"lr": 1e-3, "relative_lr": 0.005}
    tuning_augment = SPECTROGRAM_AUGMENT

    @classmethod
    def checked(cls, options: Options, needs: str, frozen: bool, device: str) -> Options:
        if member := options["name"].partition(":")[2]:
            published(member)
        return options

    def front_end(self) -> LogMel:
        return LogMel(self.window_s, (25, 50, 100) if self.three_windows else (50,))

    @cached_property
    def _reference(self) -> str:
        if self.weights != "imagenet":
            return self.weights
        if backbones.is_built_in(self.name):  # Asking timm would import torch.
            return f"timm/{self.model}"
        if not (own := published(self.model)) or not own.hf_hub_id:
            raise ZooError(f"timm has no pretrained weights for '{self.model}'. Give a path, or weights: none.")
        return own.hf_hub_id

    @cached_property
    def source(self) -> Path | None:
        if self.weights == "none":
            return None
        place = weights_folder(self._reference)
        return place / "model.safetensors" if place.is_dir() else place

    @property
    def hub_id(self) -> str | None:
        return hub_id(self._reference)
