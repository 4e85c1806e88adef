"""CED (Dinkel et al., 2023): a plain ViT on a log-mel spectrogram, at the length of the training clips."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from zoo.arrays import padded
from zoo.audio.spectrum import hann
from zoo.errors import ZooError
from zoo.models.filterbank import Filterbank, decibels, htk_mels, triangles, within_range
from zoo.models.frontends import FrontEnd
from zoo.models.spec import SPECTROGRAM_AUGMENT, BackboneSpec, Bands, Options
from zoo.registry import validated
from zoo.store.saved import read_json
from zoo.store.weights import hub_id, own_config, weights_folder

RATE, RANGE_DB = 16_000, 120
WIDTHS = {"tiny": (192, 3), "mini": (256, 4), "small": (384, 6), "base": (768, 12)}  # With the attention heads.


class Sizes(BaseModel):
    """What a checkpoint's config.json says of the network."""

    depth: PositiveInt = 12
    embed_dim: PositiveInt
    num_heads: PositiveInt
    mlp_ratio: PositiveFloat = 4.0
    qkv_bias: bool = True
    patch_size: PositiveInt = 16
    patch_stride: PositiveInt = 16
    pooling: Literal["mean", "logit"] = "mean"
    target_length: PositiveInt = 1012
    n_mels: PositiveInt = 64
    n_fft: PositiveInt = 512
    win_size: PositiveInt = 512
    hop_size: PositiveInt = 160
    f_min: float = 0
    f_max: PositiveFloat = 8000
    center: bool = True

    def patches(self, length: int) -> int:
        return (length - self.patch_size) // self.patch_stride + 1


class CedFrontEnd(FrontEnd):
    decibel = 1

    def __init__(self, sizes: Sizes, window_s: float | None) -> None:
        self.longest_s = (sizes.target_length - 1) * sizes.hop_size / RATE
        if (window_s or 0) > self.longest_s:
            raise ZooError(f"backbone.window_s: this CED has positions for {self.longest_s:g} s at most.")
        super().__init__(RATE, window_s)
        # A window that is shorter than the transform lies in its middle.
        self.margin = sizes.win_size // 2 if sizes.center else (sizes.win_size - sizes.n_fft) // 2
        corners = 700 * np.expm1(np.linspace(htk_mels(sizes.f_min), htk_mels(sizes.f_max), sizes.n_mels + 2) / 1127)
        self.bank = Filterbank(hann(sizes.win_size), sizes.hop_size, triangles(corners, RATE, sizes.n_fft))

    def transform(self, windows: Any) -> Any:
        levels = decibels(self.bank(padded(windows, self.margin, self.margin, "reflect")), 1e-10)
        return within_range(levels, RANGE_DB)[:, None]


@dataclass
class Ced(BackboneSpec):
    """`weights` is `audioset`, or any CED checkpoint's Hub id or folder, whose own sizes then apply."""

    size: str
    _: KW_ONLY
    weights: str = "audioset"
    bands: Bands = None
    window_s: Annotated[float, Field(ge=0.25)] | None = None
    config: dict[str, Any] | None = None

    network = "zoo.models.networks.ced:CedNetwork"
    fine_tuning = {"lr": 3e-5}
    tuning_augment = SPECTROGRAM_AUGMENT

    @property
    def _reference(self) -> str:
        return f"mispeech/ced-{self.size}" if self.weights == "audioset" else self.weights

    @cached_property
    def source(self) -> Path | None:
        return weights_folder(self._reference) if own_config(self.weights, self.config) is None else None

    @cached_property
    def sizes(self) -> Sizes:
        stated = read_json(self.source / "config.json") if self.source else {"model_type": "ced"} | (self.config or {})
        if stated.get("model_type") != "ced":
            raise ZooError(f"'{self.weights}' is not a CED checkpoint.")
        width, heads = WIDTHS[self.size]
        return validated(Sizes, {"embed_dim": width, "num_heads": heads} | stated, "config")

    def front_end(self) -> FrontEnd:
        return CedFrontEnd(self.sizes, self.window_s)

    def tagging_front_end(self) -> FrontEnd:
        front = self.front_end()
        front.shortest = RATE // 4
        return front

    @property
    def architecture(self) -> Options:
        return {"config": self.sizes.model_dump()}

    @property
    def licence(self) -> str | None:
        return "Apache-2.0 (Xiaomi)" if self.weights == "audioset" else None

    @property
    def hub_id(self) -> str | None:
        return hub_id(self._reference)
