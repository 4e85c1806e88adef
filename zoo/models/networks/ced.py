"""CED in timm's blocks."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.backbones.ced import Ced, Sizes
from zoo.store.saved import read_json, read_weights, within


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


class CedNetwork(Backbone):
    net: Any

    def __init__(self, spec: Ced) -> None:
        sizes = spec.sizes
        norm: Any = partial(nn.LayerNorm, eps=1e-6)
        block = partial(Block, sizes.embed_dim, sizes.num_heads, sizes.mlp_ratio, sizes.qkv_bias, norm_layer=norm)
        layers = nn.ModuleList(block() for _ in range(sizes.depth))
        net = nn.ModuleDict({"embedding": _Embedding(sizes), "blocks": layers, "norm": norm(sizes.embed_dim)})
        taps = sorted({max(1, round(sizes.depth * share)) for share in (0.25, 0.5, 0.75, 0.9, 1)})
        super().__init__(spec.front_end(), net, taps, spec.bands)
        self.rows, self.folder = sizes.patches(sizes.n_mels), spec.source
        if self.folder:
            stored = self._stored(self.folder, "encoder")
            self._load(
                net, {("" if k.startswith(("blocks.", "norm.")) else "embedding.") + k: v for k, v in stored.items()}
            )

    @staticmethod
    def _stored(folder: Path, prefix: str) -> dict[str, Tensor]:
        weights = read_weights(folder / "model.safetensors")
        return {key: torch.from_numpy(value) for key, value in (within(weights, prefix) or weights).items()}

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
        stated, stored = read_json(self.folder / "config.json"), self._stored(self.folder, "outputlayer")
        width, classes = self.net.norm.weight.shape[0], stated.get("outputdim", 527)
        self._load(layers := nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes)), stored)
        names = stated.get("id2label", {})
        return (
            layers,
            [names.get(str(i), str(i)) for i in range(classes)],
            stated.get("problem_type") != "single_label_classification",
        )
