"""The encoder of OpenAI's Whisper, run at each clip's real length instead of 30 s."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from zoo.arrays import padded
from zoo.audio.spectrum import hann
from zoo.models.filterbank import Filterbank, decibels, slaney_triangles, within_range
from zoo.models.frontends import FrontEnd, RealLength
from zoo.models.spec import SPECTROGRAM_AUGMENT, BackboneSpec, Options
from zoo.store.saved import Weights, read_json
from zoo.store.weights import hub_id, own_config, weights_folder

BASE = "openai/whisper-base"
# What a checkpoint's config.json says of the encoder, with the values of whisper-base.
SIZES = {
    "d_model": 512,
    "encoder_layers": 6,
    "encoder_attention_heads": 8,
    "encoder_ffn_dim": 2048,
    "num_mel_bins": 80,
    "max_source_positions": 1500,
    "activation_function": "gelu",
}
DROPOUTS = "dropout", "attention_dropout", "activation_dropout"


class WhisperFrontEnd(RealLength):
    decibel = 1 / 40

    def __init__(self, bands: int) -> None:
        super().__init__(16_000, window_s=30, least_s=0.1)
        self.bank = Filterbank(hann(400), 160, slaney_triangles(bands, 16_000, 400))

    def transform(self, windows: Any) -> Any:
        levels = decibels(self.bank(padded(windows, 200, 200, "reflect"))[..., :-1], 1e-10)
        return (within_range(levels, 80)[:, None] + 40) / 40


@dataclass(kw_only=True)
class Whisper(BackboneSpec):
    weights: str = BASE
    config: dict[str, Any] | None = None

    network = "zoo.models.networks.whisper:WhisperNetwork"
    batch = 2
    fine_tuning = {"lr": 3e-5}
    tuning_augment = SPECTROGRAM_AUGMENT

    @cached_property
    def source(self) -> Path | None:
        return weights_folder(self.weights) if own_config(self.weights, self.config) is None else None

    @cached_property
    def sizes(self) -> Options:
        if not self.source:
            return SIZES | (own_config(self.weights, self.config) or {})
        stated = read_json(self.source / "config.json")
        return SIZES | {key: stated[key] for key in (*SIZES, *DROPOUTS) if key in stated}

    def front_end(self) -> FrontEnd:
        return WhisperFrontEnd(self.sizes["num_mel_bins"])

    @property
    def architecture(self) -> Options:
        return {"config": self.sizes}

    @property
    def licence(self) -> str | None:
        return "Apache-2.0 (OpenAI)" if self.weights in (BASE, "openai/whisper-small") else None

    @property
    def hub_id(self) -> str | None:
        return hub_id(self.weights)

    @cached_property
    def _names(self) -> dict[str, str]:
        """The encoder's in the checkpoint. There are none if only transformers can read it, as in bfloat16."""
        with suppress(OSError, SafetensorError), safe_open(f"{self.source}/model.safetensors", "numpy") as file:
            names = {key.partition("encoder.")[2]: key for key in file.keys() if "encoder." in key}  # noqa: SIM118
            if all(file.get_slice(key).get_dtype() in ("F32", "F16") for key in names.values()):
                return names
        return {}

    @property
    def graph(self) -> str | None:
        is_readable = not self.source or self._names
        return "-".join(["whisper", *(str(self.sizes[key]) for key in SIZES)]) if is_readable else None

    def pretrained_arrays(self) -> Weights:
        with safe_open(f"{self.source}/model.safetensors", "numpy") as file:
            return {name: file.get_tensor(key).astype(np.float32, copy=False) for name, key in self._names.items()}
