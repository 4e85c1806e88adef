"""The Audio Spectrogram Transformer (Gong, Chung and Glass, 2021), at the length of the training clips."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from zoo.arrays import namespace, padded
from zoo.audio.spectrum import hann
from zoo.errors import ZooError
from zoo.models.filterbank import NEPERS_PER_DB, Filterbank, htk_triangles
from zoo.models.frontends import FrontEnd
from zoo.models.spec import SPECTROGRAM_AUGMENT, BackboneSpec, Bands, Options
from zoo.store.saved import read_json
from zoo.store.weights import hub_id, own_config, weights_folder

NAMED_WEIGHTS = {"audioset": "MIT/ast-finetuned-audioset-10-10-0.4593", "imagenet": "google/vit-base-patch16-224"}
LICENCES = {"audioset": "BSD-3-Clause (MIT)", "imagenet": "Apache-2.0 (Google)"}
FRAME, HOP = 400, 160
# What our copy of the configuration adds to transformers' own.
EXTRAS = {"fbank_mean": -4.2677393, "fbank_std": 4.5689974, "from_images": False}


def _kaldi_shaping(frames: Any) -> Any:
    frames = frames - frames.mean(-1)[..., None]
    return frames - 0.97 * namespace(frames).concatenate([frames[..., :1], frames[..., :-1]], -1)


class KaldiFrontEnd(FrontEnd):
    """Kaldi's filterbank. A short clip is filled with frames of zeros before normalising, as in AST's training."""

    shortest: int | None = FRAME

    def __init__(self, frames: int | None, bins: int, mean: float, std: float) -> None:
        super().__init__(16_000, frames and (FRAME + HOP * (frames - 1)) / 16_000)
        self.bins, self.mean, self.std = bins, mean, std
        self.decibel = NEPERS_PER_DB / std
        triangles = htk_triangles(bins, 20, 8000, 16_000, 512)
        self.bank = Filterbank(hann(FRAME, periodic=False), HOP, triangles, shaping=_kaldi_shaping)

    @property
    def frames(self) -> int:
        return (self.size - FRAME) // HOP + 1

    def transform(self, windows: Any) -> Any:
        energies = namespace(windows).log(self.bank(windows).clip(min=float(np.finfo(np.float32).eps)))
        return (padded(energies, 0, self.frames - energies.shape[2])[:, None] - self.mean) / (2 * self.std)


@dataclass(kw_only=True)
class Ast(BackboneSpec):
    """`frames` fixes the window, at 100 a second. `patchout` is the share of tokens that training drops."""

    weights: str = "audioset"
    frames: Annotated[int, Field(ge=32, le=6000)] | None = None
    stride: Annotated[int, Field(ge=4, le=32)] | None = None
    patchout: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    bands: Bands = None
    config: dict[str, Any] | None = None

    network = "zoo.models.networks.ast:AstNetwork"
    batch = 2
    fine_tuning = {"lr": 3e-5}
    tuning_augment = SPECTROGRAM_AUGMENT

    @classmethod
    def checked(cls, options: Options, needs: str, frozen: bool, device: str) -> Options:
        if options["patchout"] and options["bands"] and not frozen:
            raise ZooError("Patchout drops frequency strips, so it goes with backbone.bands=null.")
        return options | {"patchout": 0.0} if frozen else options  # It acts only in blocks that train.

    @cached_property
    def source(self) -> Path | None:
        if own_config(self.weights, self.config) is not None:
            return None
        return weights_folder(NAMED_WEIGHTS.get(self.weights, self.weights), "preprocessor_config.json")

    @cached_property
    def stated(self) -> Options:
        """The configuration, with all the `EXTRAS`."""
        if not self.source:
            return EXTRAS | (own_config(self.weights, self.config) or {})
        stated = EXTRAS | read_json(self.source / "config.json")
        if stated.get("model_type") in ("vit", "deit"):
            return EXTRAS | {"from_images": True}
        if stated.get("model_type") != "audio-spectrogram-transformer":
            raise ZooError(f"'{self.weights}' is not an AST, ViT or DeiT checkpoint of transformers.")
        if (extractor := self.source / "preprocessor_config.json").exists():
            given = read_json(extractor)
            given = given if given.get("do_normalize", True) else {"mean": 0.0, "std": 0.5}
            stated |= {f"fbank_{key}": given[key] for key in ("mean", "std") if key in given}
        return stated

    def _front_end(self, frames: int | None) -> KaldiFrontEnd:
        bins = 128 if self.stated["from_images"] else self.stated.get("num_mel_bins", 128)
        return KaldiFrontEnd(frames, bins, self.stated["fbank_mean"], self.stated["fbank_std"])

    def front_end(self) -> KaldiFrontEnd:
        return self._front_end(self.frames)

    def tagging_front_end(self) -> FrontEnd:
        return self._front_end(self.stated.get("max_length", 1024))

    @property
    def licence(self) -> str | None:
        return LICENCES.get(self.weights)

    @property
    def hub_id(self) -> str | None:
        return hub_id(NAMED_WEIGHTS.get(self.weights, self.weights))
