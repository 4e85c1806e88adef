"""CED (Dinkel et al., 2023): a plain ViT on a log-mel spectrogram, at the length of the training clips."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, Bands
from zoo.models.frontends import Filterbank, FrontEnd
from zoo.models.transformers_net import own_config
from zoo.registry import validated
from zoo.store.saved import read_json, read_weights
from zoo.store.weights import hub_id, weights_folder

RATE, RANGE_DB = 16_000, 120
WIDTHS = {"tiny": (192, 3), "mini": (256, 4), "small": (384, 6), "base": (768, 12)}  # With the attention heads.


class Sizes(BaseModel):
    """What a checkpoint's config.json says of the network."""

    depth: PositiveInt = 12
    embed_dim: PositiveInt
    num_heads: PositiveInt
    mlp_ratio: PositiveFloat = 4.0
    qkv_bias: bool = True
    patch_size: PositiveInt = 16
    patch_stride: PositiveInt = 16
    pooling: Literal["mean", "logit"] = "mean"
    target_length: PositiveInt = 1012
    n_mels: PositiveInt = 64
    n_fft: PositiveInt = 512
    win_size: PositiveInt = 512
    hop_size: PositiveInt = 160
    f_min: float = 0
    f_max: PositiveFloat = 8000
    center: bool = True

    def patches(self, length: int) -> int:
        return (length - self.patch_size) // self.patch_stride + 1


class CedFrontEnd(FrontEnd):
    def __init__(self, sizes: Sizes, window_s: float | None) -> None:
        from torchaudio.functional import melscale_fbanks

        self.longest_s = (sizes.target_length - 1) * sizes.hop_size / RATE
        if (window_s or 0) > self.longest_s:
            raise ZooError(f"backbone.window_s: this CED has positions for {self.longest_s:g} s at most.")
        super().__init__(RATE, window_s)
        # A window that is shorter than the transform lies in its middle.
        self.padding = [sizes.win_size // 2 if sizes.center else (sizes.win_size - sizes.n_fft) // 2] * 2
        triangles = melscale_fbanks(sizes.n_fft // 2 + 1, sizes.f_min, sizes.f_max, sizes.n_mels, RATE)
        self.bank = Filterbank(torch.hann_window(sizes.win_size), sizes.hop_size, triangles)

    def transform(self, windows: Tensor) -> Tensor:
        decibels = 10 * self.bank(functional.pad(windows, self.padding, mode="reflect")).clamp(min=1e-10).log10()
        return decibels.maximum(decibels.amax(dim=(1, 2), keepdim=True) - RANGE_DB)[:, None]


class _Embedding(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.embed_dim
        self.init_bn = nn.BatchNorm2d(sizes.n_mels)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(1, width, sizes.patch_size, sizes.patch_stride)})
        self.time_pos_embed = nn.Parameter(0.02 * torch.randn(1, width, 1, sizes.patches(sizes.target_length)))
        self.freq_pos_embed = nn.Parameter(0.02 * torch.randn(1, width, sizes.patches(sizes.n_mels), 1))

    def forward(self, x: Tensor) -> Tensor:
        """To [windows, tokens, width], with time running fastest."""
        patches = self.patch_embed["proj"](self.init_bn(x.transpose(1, 2)).transpose(1, 2))
        return (patches + self.time_pos_embed[..., : patches.shape[3]] + self.freq_pos_embed).flatten(2).mT


class Ced(Backbone):
    """`weights` is `audioset`, or any CED checkpoint's Hub id or folder, whose own sizes then apply."""

    net: Any
    fine_tuning = {"lr": 3e-5}

    def __init__(
        self,
        size: str,
        *,
        weights: str = "audioset",
        bands: Bands = None,
        window_s: Annotated[float, Field(ge=0.25)] | None = None,
        config: dict[str, Any] | None = None,
    ) -> None:
        from timm.models.vision_transformer import Block

        reference = f"mispeech/ced-{size}" if weights == "audioset" else weights
        own = own_config(weights, config)
        self.folder = weights_folder(reference) if own is None else None
        stated = read_json(self.folder / "config.json") if self.folder else {"model_type": "ced", **(own or {})}
        if stated.get("model_type") != "ced":
            raise ZooError(f"'{weights}' is not a CED checkpoint.")
        sizes = validated(Sizes, dict(zip(("embed_dim", "num_heads"), WIDTHS[size], strict=True)) | stated, "config")
        norm: Any = partial(nn.LayerNorm, eps=1e-6)
        block = partial(Block, sizes.embed_dim, sizes.num_heads, sizes.mlp_ratio, sizes.qkv_bias, norm_layer=norm)
        layers = nn.ModuleList(block() for _ in range(sizes.depth))
        net = nn.ModuleDict({"embedding": _Embedding(sizes), "blocks": layers, "norm": norm(sizes.embed_dim)})
        taps = sorted({max(1, round(sizes.depth * share)) for share in (0.25, 0.5, 0.75, 0.9, 1)})
        super().__init__(CedFrontEnd(sizes, window_s), net, taps, bands)
        self.rows, self.blueprint = sizes.patches(sizes.n_mels), {"config": sizes.model_dump()}
        self.hub_id, self.licence = hub_id(reference), "Apache-2.0 (Xiaomi)" if weights == "audioset" else None
        if self.folder:
            stored = self._stored(self.folder, "encoder.")
            self._load(
                net, {("" if k.startswith(("blocks.", "norm.")) else "embedding.") + k: v for k, v in stored.items()}
            )

    @staticmethod
    def _stored(folder: Path, prefix: str) -> dict[str, Tensor]:
        weights = read_weights(folder / "model.safetensors")
        own = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
        return {key: torch.from_numpy(value) for key, value in (own or weights).items()}

    def _load(self, module: nn.Module, weights: dict[str, Tensor]) -> None:
        try:
            module.load_state_dict(weights)
        except RuntimeError as error:
            raise ZooError(f"The weights in {self.folder} do not fit its config.json: {str(error)[:300]}") from None

    @property
    def blocks(self) -> list[nn.Module]:
        return [self.net.embedding, *self.net.blocks]

    def run_block(self, index: int, x: Tensor) -> Tensor:
        x = self.blocks[index](x)
        return self.net.norm(x) if index == len(self.net.blocks) else x

    def maps(self, index: int, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.rows, -1)).permute(0, 3, 1, 2)

    def steps(self, index: int, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.rows, -1)).mean(dim=1)

    def tagging_layer(self) -> tuple[nn.Module, list[str], bool]:
        """The checkpoint's own classifier, its labels, and whether several may be true at once."""
        assert self.folder
        stated, stored = read_json(self.folder / "config.json"), self._stored(self.folder, "outputlayer.")
        width, classes = self.net.norm.weight.shape[0], stated.get("outputdim", 527)
        self._load(layers := nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes)), stored)
        self.front.shortest = RATE // 4
        names = stated.get("id2label", {})
        return (
            layers,
            [names.get(str(i), str(i)) for i in range(classes)],
            stated.get("problem_type") != "single_label_classification",
        )
