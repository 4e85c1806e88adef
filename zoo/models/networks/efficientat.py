"""EfficientAT's MobileNets, with the batch norms folded in."""

from typing import Any

import torch
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.backbones.efficientat import EfficientAt

# MobileNetV3-large at width 1: each block's kernel, expanded channels, output channels, squeeze-and-excitation, stride.
BLOCKS = [
    (3, 16, 16, False, 1),
    (3, 64, 24, False, 2),
    (3, 72, 24, False, 1),
    (5, 72, 40, True, 2),
    *[(5, 120, 40, True, 1)] * 2,
    (3, 240, 80, False, 2),
    (3, 200, 80, False, 1),
    *[(3, 184, 80, False, 1)] * 2,
    (3, 480, 112, True, 1),
    (3, 672, 112, True, 1),
    (5, 672, 160, True, 2),
    *[(5, 960, 160, True, 1)] * 2,
]
HARD_SWISH_FROM = 6
TAPS = (3, 6, 10, 12, 15, 16)  # The last block of each width.


def _rounded(channels: float) -> int:
    """To a multiple of 8, and never down by over a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * channels)


class _Gate(nn.Module):
    """Squeeze-and-excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(channels, squeezed := _rounded(channels // 4)), nn.Linear(squeezed, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean(dim=(2, 3))).relu()).sigmoid()[..., None, None]


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, activation: Any, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if activation else "linear")
    return nn.Sequential(layer, *([activation(inplace=True)] if activation else []))


class _Block(nn.Module):
    def __init__(
        self, inputs: int, kernel: int, wide: int, outputs: int, gated: bool, stride: int, activation: Any
    ) -> None:
        super().__init__()
        layers = [_convolution(inputs, wide, 1, 1, activation)] if wide != inputs else []
        layers += [_convolution(wide, wide, kernel, stride, activation, wide), *([_Gate(wide)] if gated else [])]
        self.block = nn.Sequential(*layers, _convolution(wide, outputs, 1, 1, None))
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x).add_(x) if self.residual else self.block(x)


def _network(width: float) -> nn.Sequential:
    channels = _rounded(16 * width)
    blocks = [_convolution(1, channels, 3, 2, nn.Hardswish)]
    for index, (kernel, wide, outputs, gated, stride) in enumerate(BLOCKS):
        activation = nn.Hardswish if index >= HARD_SWISH_FROM else nn.ReLU
        blocks.append(
            _Block(channels, kernel, _rounded(wide * width), _rounded(outputs * width), gated, stride, activation)
        )
        channels = _rounded(outputs * width)
    return nn.Sequential(*blocks, _convolution(channels, 6 * channels, 1, 1, nn.Hardswish))


class MobileNet(Backbone):
    int8_activations = False  # Its channels differ too much in scale to share one range.

    def __init__(self, spec: EfficientAt) -> None:
        super().__init__(spec.front_end(), _network(spec.width), TAPS, spec.bands)
        try:
            if spec.source:
                self.load_arrays(spec.pretrained_arrays())
        except RuntimeError as error:
            raise ZooError(f"The weights '{spec.weights}' do not fit {spec.name}: {str(error)[:300]}") from None
        self.to(memory_format=torch.channels_last)

    def run_block(self, index: int, x: Tensor) -> Tensor:
        return self.net[index](x.contiguous(memory_format=torch.channels_last))  # type: ignore[index]
