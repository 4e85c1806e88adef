"""The encoder of OpenAI's Whisper at any length."""

from torch import Tensor, nn
from torch.nn import functional
from transformers import WhisperConfig, WhisperModel
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from zoo.models.backbones.whisper import Whisper
from zoo.models.networks.transformers_net import TransformersBackbone, pretrained


class WhisperNetwork(TransformersBackbone):
    pools_peaks = False

    def __init__(self, spec: Whisper) -> None:
        if spec.source:
            net = pretrained(WhisperModel, spec.source, ("decoder",)).encoder
        else:
            net = WhisperEncoder(WhisperConfig(**spec.sizes))
        super().__init__(spec.front_end(), net, range(len(net.layers) + 1))

    @property
    def blocks(self) -> list[nn.Module]:
        return [nn.ModuleList([self.net.conv1, self.net.conv2, self.net.embed_positions]), *self.net.layers]

    def run_block(self, index: int, x: Tensor) -> Tensor:
        if index == 0:
            x = functional.gelu(self.net.conv2(functional.gelu(self.net.conv1(x[:, 0])))).mT
            return x + self.net.embed_positions.weight[: x.shape[1]]
        x = self.net.layers[index - 1](x, None)
        return self.net.layer_norm(x) if index == len(self.net.layers) else x
