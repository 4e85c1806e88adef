"""EfficientAT's MobileNets (Schmid, Koutini and Widmer, 2023), with the batch norms folded in."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from zoo.arrays import namespace, padded
from zoo.audio.spectrum import hann
from zoo.errors import ZooError
from zoo.models.backbones.yamnet_weights import audioset_labels
from zoo.models.filterbank import NEPERS_PER_DB, Filterbank, htk_triangles
from zoo.models.frontends import FrontEnd
from zoo.models.spec import SPECTROGRAM_AUGMENT, BackboneSpec, Bands, TaggingLayers
from zoo.store.download import Remote, download
from zoo.store.places import provided
from zoo.store.saved import Weights, within
from zoo.store.weights import local_weights, read_pickled

RELEASE = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1"
FILES = {
    0.4: "mn04_as_mAP_432.pt",
    0.5: "mn05_as_mAP_443.pt",
    1.0: "mn10_as_mAP_471.pt",
    2.0: "mn20_as_mAP_478.pt",
    4.0: "mn40_as_ext_mAP_487.pt",
}
RATE, NORM_EPSILON = 32_000, 1e-3


class MobileNetFrontEnd(FrontEnd):
    decibel = 2 * NEPERS_PER_DB / 5

    def __init__(self, window_s: float | None) -> None:
        super().__init__(RATE, window_s)
        self.bank = Filterbank(hann(800, periodic=False), 320, htk_triangles(128, 0, 15_000, RATE, 1024))

    def transform(self, windows: Any) -> Any:
        emphasised = padded(windows[:, 1:] - 0.97 * windows[:, :-1], 400, 400, "reflect")
        return (namespace(windows).log(self.bank(emphasised) + 1e-5)[:, None] + 4.5) / 5


def _folded(features: Weights) -> Weights:
    """The authors' weights under our names. There, layer 1 beside each convolution is a batch norm."""
    weights = {}
    for name, value in features.items():
        if ".conc_se_layers.0." in name:
            weights["net." + name.replace(".conc_se_layers.0.", ".")] = value
        elif name.endswith(".0.weight"):
            stem = name.removesuffix(".0.weight")
            keys = ("weight", "bias", "running_mean", "running_var")
            gain, bias, mean, variance = (features[f"{stem}.1.{key}"].astype(np.float64) for key in keys)
            gain = gain / np.sqrt(variance + NORM_EPSILON)
            weights[f"net.{stem}.0.weight"] = value * gain[:, None, None, None]
            weights[f"net.{stem}.0.bias"] = bias - mean * gain
    return {name: value.astype(np.float32) for name, value in weights.items()}


@dataclass
class EfficientAt(BackboneSpec):
    width: float
    _: KW_ONLY
    weights: str = "audioset"
    bands: Bands = 4
    window_s: Annotated[float, Field(ge=0.5, le=60)] | None = None

    network = "zoo.models.networks.efficientat:MobileNet"
    licence = "MIT (F. Schmid)"
    highest_hz = 15_000
    fine_tuning = {"lr": 1e-3, "relative_lr": 0.02, "epochs": 20, "batch_size": 32}
    tuning_augment = SPECTROGRAM_AUGMENT

    def front_end(self) -> FrontEnd:
        return MobileNetFrontEnd(self.window_s)

    def tagging_front_end(self) -> FrontEnd:
        front = self.front_end()
        front.shortest = 5 * RATE  # It was trained on 10 s, and tags less than half of that poorly.
        return front

    @property
    def graph(self) -> str:
        return f"{self.name}-{self.bands}bands" if self.bands else self.name

    @cached_property
    def source(self) -> Path | None:
        if self.weights == "none":
            return None
        name = FILES[self.width]
        if own := provided("ZOO_WEIGHTS_DIR", name) if self.weights == "audioset" else local_weights(self.weights):
            return own
        if self.weights != "audioset":
            raise ZooError(f"EfficientAT's weights are audioset, none or a file, not '{self.weights}'.")
        path = download(Remote(name, [f"{RELEASE}/{name}"]), f"Put {name} in ZOO_WEIGHTS_DIR.")
        try:
            read_pickled(path)
        except ZooError:  # No checksum is published, so a proxy's login page shows only here.
            path.unlink(missing_ok=True)
            raise ZooError(f"The download of {name} is not a file of EfficientAT's weights.") from None
        return path

    @cached_property
    def _published(self) -> Weights:
        assert self.source
        return read_pickled(self.source)

    def pretrained_arrays(self) -> Weights:
        try:
            return _folded(within(self._published, "features"))
        except (KeyError, ValueError) as error:
            raise ZooError(f"The weights '{self.weights}' do not fit {self.name}: {str(error)[:300]}") from None

    def tagging_layers(self) -> TaggingLayers:
        own = within(self._published, "classifier")
        return TaggingLayers([(own[f"{number}.weight"], own[f"{number}.bias"]) for number in (2, 5)], audioset_labels)
