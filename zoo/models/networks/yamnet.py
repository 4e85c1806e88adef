"""YAMNet, Google's MobileNet for AudioSet, as a batched PyTorch network."""

import torch
from torch import Tensor, nn

from zoo.models.backbone import Backbone
from zoo.models.backbones.yamnet import Yamnet

# The channels and stride of each depthwise and pointwise pair.
PAIRS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


class _Mirror(nn.Module):
    """Google pads a strided convolution at the far edges alone. On mirrored input with mirrored kernels that is the
    near edges, which is all that torch's own padding touches at these even sizes. It saves a copy in five layers."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flip(2, 3)


class YamnetNetwork(Backbone):
    def __init__(self, spec: Yamnet) -> None:
        rectifier = nn.ReLU6 if spec.architecture["activation"] == "relu6" else nn.ReLU
        blocks, width = [nn.Sequential(_Mirror(), nn.Conv2d(1, 32, 3, 2, 1), rectifier(inplace=True))], 32
        for channels, stride in PAIRS:
            depthwise, pointwise = nn.Conv2d(width, width, 3, stride, 1, groups=width), nn.Conv2d(width, channels, 1)
            blocks.append(nn.Sequential(depthwise, rectifier(inplace=True), pointwise, rectifier(inplace=True)))
            width = channels
        super().__init__(spec.front_end(), nn.Sequential(*blocks), (5, 8, 11, 13), spec.bands)
        for convolution in (module for module in self.modules() if isinstance(module, nn.Conv2d)):
            nn.init.kaiming_normal_(convolution.weight)
        if spec.weights != "none":
            self.load_arrays(spec.pretrained_arrays())
        self.to(memory_format=torch.channels_last)

    def keep_time(self) -> None:
        self.bands, self.taps = self.bands or 2, [3, 5, 11, 13]
        super().keep_time()

    def maps(self, index: int, x: Tensor) -> Tensor:
        return x.flip(3) if self.keeps_time else x

    def steps(self, index: int, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))[:, None]
