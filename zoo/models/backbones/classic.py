"""Features that need no training: MFCCs, and the handcrafted set of MFCCs, mel bands and chroma."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from zoo.arrays import like, padded
from zoo.audio.handcrafted import BANDS, FFT_SIZE, HOP, RATE, Feature, handcrafted
from zoo.audio.spectrum import hann
from zoo.audio.windows import Fill
from zoo.errors import ZooError
from zoo.models.filterbank import Filterbank, decibels, slaney_triangles, within_range
from zoo.models.frontends import FrontEnd, RealLength
from zoo.models.spec import BackboneSpec, Options
from zoo.store.saved import Weights


class MfccFrontEnd(FrontEnd):
    """librosa's numbers, in a form that can be exported."""

    def __init__(self, coefficients: int, window_s: float | None, fill: Fill) -> None:
        super().__init__(RATE, window_s, fill)
        self.bank = Filterbank(hann(FFT_SIZE), HOP, slaney_triangles(BANDS, RATE, FFT_SIZE))
        cosines = np.cos(np.pi / BANDS * np.outer(np.arange(coefficients), np.arange(BANDS) + 0.5))
        self.cosines = (cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(np.float32)

    def transform(self, windows: Any) -> Any:
        levels = decibels(self.bank(padded(windows, FFT_SIZE // 2, FFT_SIZE // 2)), 1e-10)
        return (like(self.cosines, levels) @ within_range(levels, 80))[:, None]


class HandcraftedFrontEnd(RealLength):
    handcrafted: dict[str, Any]

    def __init__(self, features: list[Feature], bins: int) -> None:
        super().__init__(RATE, window_s=30, least_s=0.25)
        self.handcrafted = {"features": features, "bins": bins}

    def transform(self, windows: Any) -> Any:
        features = np.stack([handcrafted(np.array(wave), **self.handcrafted) for wave in np.asarray(windows)])
        return like(features, windows)[:, None]


class _FrontEndAlone(BackboneSpec):
    network = "zoo.models.networks.classic:NoNetwork"
    highest_hz = RATE / 2
    batch = 16

    @classmethod
    def checked(cls, options: Options, needs: str, frozen: bool, device: str) -> Options:
        if not frozen:
            raise ZooError(f"train.unfreeze: {options['name']} has no weights to unfreeze.")
        return options

    @property
    def graph(self) -> str:
        return self.name

    def pretrained_arrays(self) -> Weights:
        return {}


@dataclass(kw_only=True)
class Mfcc(_FrontEndAlone):
    coefficients: Annotated[int, Field(ge=1, le=BANDS)] = 40
    window_s: Annotated[float, Field(ge=0.1, le=60)] | None = None
    fill: Fill = "repeat"

    def front_end(self) -> FrontEnd:
        return MfccFrontEnd(self.coefficients, self.window_s, self.fill)


class Handcrafted(_FrontEndAlone):
    """Each of the `features` has `bins` values a frame."""

    def __init__(
        self,
        *,
        features: Annotated[list[Feature], Field(min_length=1)] = ["mfcc", "mel", "chroma_stft"],  # noqa: B006
        bins: Annotated[int, Field(ge=12, le=BANDS)] = 60,
    ) -> None:
        self.features, self.bins = features, bins

    def front_end(self) -> FrontEnd:
        return HandcraftedFrontEnd(self.features, self.bins)
