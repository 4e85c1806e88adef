"""The encoder of OpenAI's Whisper, run at each clip's real length instead of 30 s."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.models.frontends import Filterbank, RealLength, slaney_triangles
from zoo.models.transformers_net import TransformersBackbone, own_config, plain_config, pretrained
from zoo.store.weights import hub_id, weights_folder

BASE = "openai/whisper-base"


class WhisperFrontEnd(RealLength):
    def __init__(self, bands: int) -> None:
        super().__init__(16_000, window_s=30, least_s=0.1)
        self.bank = Filterbank(torch.hann_window(400), 160, slaney_triangles(bands, 16_000, 400))

    def transform(self, windows: Tensor) -> Tensor:
        energies = self.bank(functional.pad(windows, (200, 200), mode="reflect"))[..., :-1].clamp(min=1e-10).log10()
        return (energies.maximum(energies.amax(dim=(1, 2), keepdim=True) - 8)[:, None] + 4) / 4


class Whisper(TransformersBackbone):
    pools_peaks = False
    batch = 2
    fine_tuning = {"lr": 3e-5}

    def __init__(self, *, weights: str = BASE, config: dict[str, Any] | None = None) -> None:
        from transformers import WhisperConfig, WhisperModel
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        if (sizes := own_config(weights, config)) is not None:
            base = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
            net = WhisperEncoder(WhisperConfig(**base | sizes))
        else:
            net = pretrained(WhisperModel, weights_folder(weights), ("decoder",)).encoder
        super().__init__(WhisperFrontEnd(net.config.num_mel_bins), net, range(len(net.layers) + 1))
        self.blueprint = {"config": plain_config(net.config)}
        self.hub_id = hub_id(weights)
        self.licence = "Apache-2.0 (OpenAI)" if weights in (BASE, "openai/whisper-small") else None

    @property
    def blocks(self) -> list[nn.Module]:
        return [nn.ModuleList([self.net.conv1, self.net.conv2, self.net.embed_positions]), *self.net.layers]

    def run_block(self, index: int, x: Tensor) -> Tensor:
        if index == 0:
            x = functional.gelu(self.net.conv2(functional.gelu(self.net.conv1(x[:, 0])))).mT
            return x + self.net.embed_positions.weight[: x.shape[1]]
        x = self.net.layers[index - 1](x, None)
        return self.net.layer_norm(x) if index == len(self.net.layers) else x
