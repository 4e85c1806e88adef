"""Features that need no training: MFCCs, and the handcrafted set of MFCCs, mel bands and chroma."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from zoo.audio.handcrafted import BANDS, FFT_SIZE, HOP, RATE, Feature, handcrafted
from zoo.audio.windows import Fill
from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.frontends import Filterbank, FrontEnd, RealLength, slaney_triangles


class MfccFrontEnd(FrontEnd):
    """librosa's numbers, in torch, so that they can be batched and exported."""

    def __init__(self, coefficients: int, window_s: float | None, fill: Fill) -> None:
        from torchaudio.functional import create_dct

        super().__init__(RATE, window_s, fill)
        self.bank = Filterbank(torch.hann_window(FFT_SIZE), HOP, slaney_triangles(BANDS, RATE, FFT_SIZE))
        self.cosines = create_dct(coefficients, BANDS, "ortho").T

    def transform(self, windows: Tensor) -> Tensor:
        decibels = 10 * self.bank(functional.pad(windows, [FFT_SIZE // 2] * 2)).clamp(min=1e-10).log10()
        return (self.cosines @ decibels.maximum(decibels.amax(dim=(1, 2), keepdim=True) - 80))[:, None]


class HandcraftedFrontEnd(RealLength):
    handcrafted: dict[str, Any]

    def __init__(self, features: list[Feature], bins: int) -> None:
        super().__init__(RATE, window_s=30, least_s=0.25)
        self.handcrafted = {"features": features, "bins": bins}

    def transform(self, windows: Tensor) -> Tensor:
        return torch.stack([torch.from_numpy(handcrafted(w.numpy(), **self.handcrafted)) for w in windows])[:, None]


class _FrontEndAlone(Backbone):
    highest_hz = RATE / 2
    batch = 16

    def __init__(self, front: FrontEnd) -> None:
        super().__init__(front, nn.Sequential(nn.Identity()))

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool, device: str) -> dict[str, Any]:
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
