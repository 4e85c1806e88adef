"""YAMNet, Google's MobileNet for AudioSet, as a batched PyTorch network."""

from typing import Literal

import torch
from torch import Tensor, nn

from zoo.audio.windows import Fill
from zoo.models import yamnet_weights
from zoo.models.backbone import Backbone, Bands
from zoo.models.frontends import Filterbank, FrontEnd, htk_triangles

# The channels and stride of each depthwise and pointwise pair.
PAIRS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


class YamnetFrontEnd(FrontEnd):
    def __init__(self, fill: Fill) -> None:
        super().__init__(16_000, 0.975, fill)
        self.bank = Filterbank(torch.hann_window(400), 160, htk_triangles(64, 125, 7500, 16_000, 512), magnitude=True)

    def set_window(self, seconds: float) -> None:
        self.size, self.hop = 15_600, 7_680

    def __call__(self, wave: Tensor) -> Tensor:
        # Windows overlap by half, so they are cut from one spectrogram.
        halves = torch.log(self.bank(wave[None]) + 0.001).reshape(1, 64, -1, 48).permute(2, 0, 1, 3)
        return torch.cat([halves[:-1], halves[1:]], dim=3)


class _WholeWindow(FrontEnd):
    """One spectrogram of any length, with centred frames. The network is all convolutions, so it takes that too."""

    def __init__(self, bank: Filterbank) -> None:
        super().__init__()
        self.bank = bank

    def transform(self, windows: Tensor) -> Tensor:
        return torch.log(self.bank(nn.functional.pad(windows, (120, 120), mode="reflect")) + 0.001)[:, None]


class _Mirror(nn.Module):
    """Google pads a strided convolution at the far edges alone. On mirrored input with mirrored kernels that is the
    near edges, which is all that torch's own padding touches at these even sizes. It saves a copy in five layers."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flip(2, 3)


class Yamnet(Backbone):
    licence = "Apache-2.0 (Google)"
    highest_hz = 7500
    batch = 32
    fine_tuning = {"lr": 3e-5}

    def __init__(
        self,
        *,
        weights: str = "audioset",
        fill: Fill = "repeat",
        bands: Bands = None,
        activation: Literal["relu6", "relu"] | None = None,
    ) -> None:
        source = None if weights == "none" else yamnet_weights.read(weights)
        activation = activation or (source.activation if source else "relu6")
        rectifier = nn.ReLU6 if activation == "relu6" else nn.ReLU
        blocks, width = [nn.Sequential(_Mirror(), nn.Conv2d(1, 32, 3, 2, 1), rectifier(inplace=True))], 32
        for channels, stride in PAIRS:
            depthwise, pointwise = nn.Conv2d(width, width, 3, stride, 1, groups=width), nn.Conv2d(width, channels, 1)
            blocks.append(nn.Sequential(depthwise, rectifier(inplace=True), pointwise, rectifier(inplace=True)))
            width = channels
        super().__init__(YamnetFrontEnd(fill), nn.Sequential(*blocks), (5, 8, 11, 13), bands)
        self.blueprint = {"activation": activation}
        self.source = source
        for index, convolution in enumerate(m for m in self.modules() if isinstance(m, nn.Conv2d)):
            if source:
                kernel, bias = map(torch.tensor, source.layers[index])
                # Google's images are [frames, bins], and ours [bins, frames].
                convolution.load_state_dict({"weight": kernel.transpose(2, 3).flip(2, 3), "bias": bias})
            else:
                nn.init.kaiming_normal_(convolution.weight)
        self.to(memory_format=torch.channels_last)

    def keep_time(self) -> None:
        assert isinstance(self.front, YamnetFrontEnd)
        self.front, self.bands, self.taps = _WholeWindow(self.front.bank), self.bands or 2, [3, 5, 11, 13]
        super().keep_time()

    def maps(self, index: int, x: Tensor) -> Tensor:
        return x.flip(3) if self.keeps_time else x

    def steps(self, index: int, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))[:, None]

    def tagging_layer(self) -> tuple[nn.Module, list[str], bool]:
        """AudioSet's classifier, its labels, and whether several may be true at once."""
        assert self.source
        layer = nn.Linear(1024, 521)
        layer.load_state_dict(dict(zip(("weight", "bias"), map(torch.tensor, self.source.layers[-1]), strict=True)))
        return layer, self.source.labels, True
