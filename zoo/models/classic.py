"""Features that need no training: MFCCs, and the handcrafted set of MFCCs, mel bands and chroma."""

import warnings
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.frontends import Fill, Filterbank, FrontEnd, RealLength, slaney_triangles

# librosa's defaults, which the papers use.
RATE, FFT_SIZE, HOP, BANDS = 22_050, 2048, 512, 128
Feature = Literal["mfcc", "mel", "chroma_stft", "chroma_cqt", "chroma_cens"]


class _Mfcc:
    def __init__(self, coefficients: int) -> None:
        from torchaudio.functional import create_dct

        self.bank = Filterbank(torch.hann_window(FFT_SIZE), HOP, slaney_triangles(BANDS, RATE, FFT_SIZE))
        self.cosines = create_dct(coefficients, BANDS, "ortho").T

    def __call__(self, windows: Tensor) -> Tensor:
        decibels = 10 * self.bank(functional.pad(windows, [FFT_SIZE // 2] * 2)).clamp(min=1e-10).log10()
        return self.cosines @ decibels.maximum(decibels.amax(dim=(1, 2), keepdim=True) - 80)


class MfccFrontEnd(FrontEnd):
    def __init__(self, coefficients: int, window_s: float | None, fill: Fill) -> None:
        super().__init__(RATE, window_s, fill)
        self.mfcc = _Mfcc(coefficients)

    def transform(self, windows: Tensor) -> Tensor:
        return self.mfcc(windows)[:, None]


class HandcraftedFrontEnd(RealLength):
    def __init__(self, features: list[Feature], bins: int) -> None:
        super().__init__(RATE, window_s=30, least_s=0.25)
        self.features, self.bins, self.mfcc = features, bins, _Mfcc(bins)

    def _one(self, window: Tensor) -> Tensor:
        import librosa

        wave, bins = window.numpy(), self.bins
        power = np.abs(librosa.stft(wave, n_fft=FFT_SIZE, hop_length=HOP)) ** 2
        # Street sounds have no tuning to estimate. The two constant-Q features share one transform.
        chroma: dict[str, Any] = {"sr": RATE, "n_chroma": bins, "tuning": 0.0}
        if {"chroma_cqt", "chroma_cens"} & set(self.features):
            warnings.filterwarnings("ignore", "n_fft=.* is too large", module="librosa")
            octaves = np.abs(librosa.cqt(wave, sr=RATE, n_bins=7 * bins, bins_per_octave=bins, tuning=0.0))
        made = {
            "mfcc": lambda: self.mfcc(window[None])[0].numpy(),
            "mel": lambda: librosa.power_to_db(librosa.feature.melspectrogram(S=power, sr=RATE, n_mels=bins)),
            "chroma_stft": lambda: librosa.feature.chroma_stft(S=power, **chroma),
            "chroma_cqt": lambda: librosa.feature.chroma_cqt(C=octaves, bins_per_octave=bins, **chroma),
            "chroma_cens": lambda: librosa.feature.chroma_cens(C=octaves, bins_per_octave=bins, **chroma),
        }
        return torch.tensor(np.concatenate([made[name]() for name in self.features]), dtype=torch.float32)

    def transform(self, windows: Tensor) -> Tensor:
        return torch.stack([self._one(window) for window in windows])[:, None]


class _FrontEndAlone(Backbone):
    batch = 16

    def __init__(self, front: FrontEnd) -> None:
        super().__init__(front, nn.Sequential(nn.Identity()))

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool) -> dict[str, Any]:
        if not frozen:
            raise ZooError(f"train.unfreeze: {options['name']} has no weights to unfreeze.")
        return options

    def steps(self, index: int, x: Tensor) -> Tensor:
        return x[:, 0].mT


class Mfcc(_FrontEndAlone):
    def __init__(
        self,
        *,
        coefficients: Annotated[int, Field(ge=1, le=BANDS)] = 40,
        window_s: Annotated[float, Field(ge=0.1, le=60)] | None = None,
        fill: Fill = "repeat",
    ) -> None:
        super().__init__(MfccFrontEnd(coefficients, window_s, fill))


class Handcrafted(_FrontEndAlone):
    """Each of the `features` has `bins` values a frame."""

    pools_peaks = False

    def __init__(
        self,
        *,
        features: Annotated[list[Feature], Field(min_length=1)] = ["mfcc", "mel", "chroma_stft"],  # noqa: B006
        bins: Annotated[int, Field(ge=12, le=BANDS)] = 60,
    ) -> None:
        super().__init__(HandcraftedFrontEnd(features, bins))
