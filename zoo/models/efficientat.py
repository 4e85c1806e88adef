"""EfficientAT's MobileNets (Schmid, Koutini and Widmer, 2023), with the batch norms folded in."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, Bands
from zoo.models.frontends import Filterbank, FrontEnd, htk_triangles
from zoo.models.yamnet_weights import audioset_labels
from zoo.store.download import Remote, download
from zoo.store.places import provided
from zoo.store.weights import local_weights

RELEASE = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1"
FILES = {
    0.4: "mn04_as_mAP_432.pt",
    0.5: "mn05_as_mAP_443.pt",
    1.0: "mn10_as_mAP_471.pt",
    2.0: "mn20_as_mAP_478.pt",
    4.0: "mn40_as_ext_mAP_487.pt",
}
RATE, CLASSES, NORM_EPSILON = 32_000, 527, 1e-3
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
Weights = Mapping[str, Tensor]


def _rounded(channels: float) -> int:
    """To a multiple of 8, and never down by over a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * channels)


class MobileNetFrontEnd(FrontEnd):
    def __init__(self, window_s: float | None) -> None:
        super().__init__(RATE, window_s)
        self.bank = Filterbank(torch.hann_window(800, periodic=False), 320, htk_triangles(128, 0, 15_000, RATE, 1024))

    def transform(self, windows: Tensor) -> Tensor:
        emphasised = functional.pad(windows[:, 1:] - 0.97 * windows[:, :-1], (400, 400), mode="reflect")
        return ((self.bank(emphasised) + 1e-5).log()[:, None] + 4.5) / 5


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


def _read(name: str, weights: str) -> Weights:
    own = provided("ZOO_WEIGHTS_DIR", name) if weights == "audioset" else local_weights(weights)
    if not own and weights != "audioset":
        raise ZooError(f"EfficientAT's weights are audioset, none or a file, not '{weights}'.")
    path = own or download(Remote(name, [f"{RELEASE}/{name}"]), f"Put {name} in ZOO_WEIGHTS_DIR.")
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception:  # pickle's, zipfile's and torch's own.
        if not own:  # No checksum is published, so a proxy's login page shows only here.
            path.unlink(missing_ok=True)
        raise ZooError(f"{own or f'The download of {name}'} is not a file of EfficientAT's weights.") from None


def _folded(stored: Weights, net: nn.Module) -> Weights:
    """The authors' weights under the names of `net`. There, layer 1 beside each convolution is a batch norm."""
    weights: dict[str, Tensor] = {}
    for name, layer in net.named_modules():
        if isinstance(layer, nn.Conv2d):
            keys = ("0.weight", "1.weight", "1.bias", "1.running_mean", "1.running_var")
            kernel, gain, bias, mean, variance = (stored[f"features.{name[:-1]}{key}"].double() for key in keys)
            gain = gain / (variance + NORM_EPSILON).sqrt()
            weights |= {f"{name}.weight": kernel * gain[:, None, None, None], f"{name}.bias": bias - mean * gain}
        elif isinstance(layer, _Gate):
            weights |= {
                f"{name}.{key}": stored[f"features.{name}.conc_se_layers.0.{key}"] for key in layer.state_dict()
            }
    return weights


class MobileNet(Backbone):
    licence = "MIT (F. Schmid)"
    highest_hz = 15_000
    int8_activations = False  # Its channels differ too much in scale to share one range.
    fine_tuning = {"lr": 3e-4}

    def __init__(
        self,
        width: float,
        *,
        weights: str = "audioset",
        bands: Bands = 4,
        window_s: Annotated[float, Field(ge=0.5, le=60)] | None = None,
    ) -> None:
        net, self._classifier = _network(width), dict[str, Tensor]()
        if weights != "none":
            stored = _read(FILES[width], weights)
            try:
                net.load_state_dict(_folded(stored, net))
            except (KeyError, RuntimeError, AttributeError) as error:
                raise ZooError(f"The weights '{weights}' do not fit {FILES[width][:4]}: {str(error)[:300]}") from None
            self._classifier = {key: value for key, value in stored.items() if key.startswith("classifier.")}
        super().__init__(MobileNetFrontEnd(window_s), net.to(memory_format=torch.channels_last), TAPS, bands)

    def run_block(self, index: int, x: Tensor) -> Tensor:
        return self.net[index](x.contiguous(memory_format=torch.channels_last))  # type: ignore[index]

    def tagging_layer(self) -> tuple[nn.Module, list[str], bool]:
        """AudioSet's classifier, its labels, and whether several may be true at once."""
        self.front.shortest = 5 * RATE  # It was trained on 10 s, and tags less than half of that poorly.
        hidden, width = self._classifier["classifier.2.weight"].shape
        layers = nn.Sequential(nn.Linear(width, hidden), nn.Hardswish(), nn.Linear(hidden, CLASSES))
        for layer, number in ((layers[0], 2), (layers[2], 5)):
            layer.load_state_dict({key: self._classifier[f"classifier.{number}.{key}"] for key in ("weight", "bias")})
        return layers, audioset_labels(), True
