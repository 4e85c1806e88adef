"""YAMNet, Google's MobileNet for AudioSet."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from zoo.arrays import namespace, padded
from zoo.audio.spectrum import hann
from zoo.audio.windows import Fill
from zoo.models.backbones import yamnet_weights
from zoo.models.filterbank import NEPERS_PER_DB, Filterbank, htk_triangles
from zoo.models.frontends import FrontEnd
from zoo.models.spec import SPECTROGRAM_AUGMENT, BackboneSpec, Bands, Options, TaggingLayers
from zoo.store.saved import Weights


def _filterbank() -> Filterbank:
    return Filterbank(hann(400), 160, htk_triangles(64, 125, 7500, 16_000, 512), magnitude=True)


class YamnetFrontEnd(FrontEnd):
    decibel = NEPERS_PER_DB

    def __init__(self, fill: Fill, overlap: bool) -> None:
        self._step = 1 if overlap else 2  # In half windows.
        super().__init__(16_000, 0.975, fill)
        self.bank = _filterbank()

    def set_window(self, seconds: float) -> None:
        self.size, self.hop = 15_600, 7_680 * self._step

    def for_detector(self) -> FrontEnd:
        return _WholeWindow().for_detector()

    def __call__(self, stretch: Any) -> Any:
        # The windows are cut from one spectrogram.
        xp = namespace(stretch)
        halves = xp.moveaxis(xp.log(self.bank(stretch[None]) + 0.001).reshape(1, 64, -1, 48), 2, 0)
        return xp.concatenate([halves[: -1 : self._step], halves[1 :: self._step]], 3)


class _WholeWindow(FrontEnd):
    """One spectrogram of any length, with centred frames. The network is all convolutions, so it takes that too."""

    decibel = NEPERS_PER_DB

    def __init__(self) -> None:
        super().__init__()
        self.bank = _filterbank()

    def transform(self, windows: Any) -> Any:
        return namespace(windows).log(self.bank(padded(windows, 120, 120, "reflect")) + 0.001)[:, None]


@dataclass(kw_only=True)
class Yamnet(BackboneSpec):
    """Without `overlap`, a long clip has half as many windows."""

    weights: str = "audioset"
    fill: Fill = "repeat"
    overlap: bool = True
    bands: Bands = None
    activation: Literal["relu6", "relu"] | None = None

    network = "zoo.models.networks.yamnet:YamnetNetwork"
    licence = "Apache-2.0 (Google)"
    highest_hz = 7500
    batch = 32
    fine_tuning = {"lr": 1e-3, "relative_lr": 0.01, "epochs": 16, "batch_size": 32}
    tuning_augment = SPECTROGRAM_AUGMENT

    def front_end(self) -> FrontEnd:
        return YamnetFrontEnd(self.fill, self.overlap)

    @cached_property
    def source(self) -> Path | None:
        return yamnet_weights.locate(self.weights)

    @property
    def architecture(self) -> Options:
        """Google trained the SavedModel with one activation, and the TFLite file with another."""
        is_saved_model = self.weights == "tfhub" or bool(self.source and self.source.is_dir())
        return {"activation": self.activation or ("relu" if is_saved_model else "relu6")}

    @property
    def graph(self) -> str | None:
        return "yamnet" if self.architecture["activation"] == "relu6" and not self.bands else None

    @cached_property
    def _layers(self) -> yamnet_weights.Layers:
        return yamnet_weights.read(self.source)

    def pretrained_arrays(self) -> Weights:
        names = ["net.0.1", *(f"net.{block}.{place}" for block in range(1, 14) for place in (0, 2))]
        weights = {}
        for name, (kernel, bias) in zip(names, self._layers[:-1], strict=True):
            # Google's images are [frames, bins], and ours [bins, frames] and mirrored.
            weights[f"{name}.weight"] = np.ascontiguousarray(kernel.mT[:, :, ::-1, ::-1], np.float32).copy()
            weights[f"{name}.bias"] = bias.astype(np.float32)
        return weights

    def tagging_layers(self) -> TaggingLayers:
        return TaggingLayers(self._layers[-1:], yamnet_weights.labels)
