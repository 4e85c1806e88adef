"""AST in transformers' modules, with positions for any window and stride."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import ASTConfig, ASTForAudioClassification, ASTModel, AutoModel

from zoo.models.backbones.ast import EXTRAS, Ast
from zoo.models.networks.transformers_net import TransformersBackbone, plain_config, pretrained

AUDIOSET_CLASSES = 527
SPECIAL_TOKENS = 2
FUSED_FROM = 1000  # Tokens.


def _attend(query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    """In bfloat16 on a CPU, torch's fused kernel takes twice as long as two products, unless the tokens are many."""
    if query.is_cpu and query.dtype == torch.bfloat16 and key.shape[2] < FUSED_FROM:
        return functional.dropout(((query * query.shape[3] ** -0.5) @ key.mT).softmax(dim=3), dropout) @ value
    return functional.scaled_dot_product_attention(query, key, value, None, dropout)


def _from_images(folder: Path) -> Any:
    """An AST with a ViT's or DeiT's weights. Its position grid is the image's."""
    source = pretrained(AutoModel, folder, ("pooler",), trust_remote_code=False)
    shared = "hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act layer_norm_eps qkv_bias"
    side, patch = source.config.image_size, source.config.patch_size
    sizes = {"patch_size": patch, "max_length": side, "num_mel_bins": side}
    strides = {"frequency_stride": patch, "time_stride": patch}
    layers = {key: getattr(source.config, key) for key in shared.split()}
    net = ASTModel(ASTConfig(**layers, **sizes, **strides, from_images=True))
    net.layers, net.layernorm = source.layers, source.layernorm
    theirs, ours = source.embeddings, net.embeddings
    distilled = hasattr(theirs, "distillation_token")
    positions = theirs.position_embeddings
    with torch.no_grad():
        ours.patch_embeddings.projection.weight.copy_(theirs.patch_embeddings.projection.weight.sum(1, keepdim=True))
        ours.patch_embeddings.projection.bias.copy_(theirs.patch_embeddings.projection.bias)
        ours.cls_token.copy_(theirs.cls_token)
        # A plain ViT has one special token, which here starts both of AST's.
        ours.distillation_token.copy_(theirs.distillation_token if distilled else theirs.cls_token)
        ours.position_embeddings.copy_(positions if distilled else torch.cat([positions[:, :1], positions], dim=1))
    return net


def _network(spec: Ast) -> Any:
    if not spec.source:
        net = ASTModel(ASTConfig(**spec.stated))
        nn.init.trunc_normal_(net.embeddings.position_embeddings, std=0.02)
        return net
    if spec.stated["from_images"]:
        return _from_images(spec.source)
    return pretrained(ASTModel, spec.source, attn_implementation="sdpa")  # A config.json could name one to download.


class AstNetwork(TransformersBackbone):
    def __init__(self, spec: Ast) -> None:
        net, front = _network(spec), spec.front_end()
        own = net.config
        own.update({key: spec.stated[key] for key in EXTRAS})
        taps = sorted({max(1, round(own.num_hidden_layers * share)) for share in (0.25, 0.5, 0.75, 0.9, 1)})
        super().__init__(front, net, taps, spec.bands)
        own_strides = (10, 10) if own.from_images else (own.frequency_stride, own.time_stride)
        self.strides = (spec.stride, spec.stride) if spec.stride else own_strides
        self.rows = (front.bins - own.patch_size) // self.strides[0] + 1
        self.patchout, self.folder = spec.patchout, spec.source
        self.blueprint = {"config": plain_config(own), "patchout": 0.0}

    @property
    def blocks(self) -> list[nn.Module]:
        return [self.net.embeddings, *self.net.layers]

    def positions(self, columns: int) -> Tensor:
        """[1, tokens, width]: the centre of the stored grid where that is large enough, else the grid stretched."""
        own, stored = self.net.config, self.net.embeddings.position_embeddings
        grid = stored[:, SPECIAL_TOKENS:].mT.unflatten(2, self.net.embeddings.get_shape(own))
        # An audio checkpoint's positions stand for pitches and times, so another stride covers the same ones.
        covered = (self.rows, columns)
        if not own.from_images:
            covered = (grid.shape[2], round(columns * self.strides[1] / own.time_stride))
        for axis, size in zip((2, 3), covered, strict=True):
            if size < grid.shape[axis]:
                grid = grid.narrow(axis, grid.shape[axis] // 2 - size // 2, size)
        if grid.shape[2:] != (self.rows, columns):
            grid = functional.interpolate(grid, (self.rows, columns), mode="bilinear")
        return torch.cat([stored[:, :SPECIAL_TOKENS], grid.flatten(2).mT], dim=1)

    def _embed(self, x: Tensor) -> Tensor:
        embeddings = self.net.embeddings
        projection = embeddings.patch_embeddings.projection
        patches = functional.conv2d(x, projection.weight, projection.bias, self.strides)  # [n, width, rows, columns]
        special = torch.cat([embeddings.cls_token, embeddings.distillation_token], dim=1).expand(x.shape[0], -1, -1)
        return embeddings.dropout(torch.cat([special, patches.flatten(2).mT], dim=1) + self.positions(patches.shape[3]))

    def _kept_rows(self, index: int) -> int:
        """The frequency strips in block `index`. Patchout takes about half of its share from each axis."""
        thinned = self.training and index >= max(self.first_trainable, 1)
        return max(1, round(self.rows * (1 - self.patchout) ** 0.5)) if thinned else self.rows

    def _patchout(self, x: Tensor, rows: int) -> Tensor:
        """Drops whole strips of time and frequency, different ones in each window."""
        grid = x[:, SPECIAL_TOKENS:].unflatten(1, (self.rows, -1))
        columns = min(grid.shape[2], max(1, int(grid.shape[2] * (1 - self.patchout) * self.rows / rows)))
        for axis, keep in ((1, rows), (2, columns)):
            chosen = torch.rand(len(x), grid.shape[axis], device=x.device).argsort()[:, :keep].sort().values
            grid = grid.transpose(1, axis)[torch.arange(len(x), device=x.device)[:, None], chosen].transpose(1, axis)
        return torch.cat([x[:, :SPECIAL_TOKENS], grid.flatten(1, 2)], dim=1)

    def _thinned(self, index: int, x: Tensor) -> Tensor:
        due = self.training and self.patchout and index == max(self.first_trainable, 1)
        return self._patchout(x, self._kept_rows(index)) if due else x

    def _layer(self, index: int, x: Tensor, wanted: slice) -> Tensor:
        """The `wanted` tokens after layer `index`. They attend to all."""
        layer, x = self.net.layers[index - 1], self._thinned(index, x)
        own, normed = layer.attention, layer.layernorm_before(x)
        projected = own.q_proj(normed[:, wanted]), own.k_proj(normed), own.v_proj(normed)
        query, key, value = (part.unflatten(2, (-1, own.head_dim)).transpose(1, 2) for part in projected)
        gathered = _attend(query, key, value, own.attention_dropout * layer.training)
        x = x[:, wanted] + layer.dropout(own.o_proj(gathered.transpose(1, 2).flatten(2)))
        x = x + layer.dropout(layer.mlp(layer.layernorm_after(x)))
        return self.net.layernorm(x) if index == len(self.net.layers) else x

    def run_block(self, index: int, x: Tensor) -> Tensor:
        return self._layer(index, x, slice(None)) if index else self._embed(x)

    def run_for_pooling(self, index: int, x: Tensor) -> Tensor:
        """Of the last layer only the special tokens are pooled."""
        return (
            self._layer(index, x, slice(SPECIAL_TOKENS)) if index == len(self.net.layers) else self.run_block(index, x)
        )

    def _columns(self, index: int, x: Tensor) -> Tensor:
        return x[:, SPECIAL_TOKENS:].unflatten(1, (self._kept_rows(index), -1)).mean(dim=1)

    def steps(self, index: int, x: Tensor) -> Tensor:
        if index != self.taps[-1]:
            return self._columns(index, x)
        # The last layer was trained to gather the clip in its special tokens. AST's classifier normalises their mean.
        gathered = x[:, :SPECIAL_TOKENS].mean(dim=1, keepdim=True)
        return functional.layer_norm(gathered, x.shape[2:], eps=self.net.config.layer_norm_eps)

    def maps(self, index: int, x: Tensor) -> Tensor:
        if index == self.taps[-1]:
            return self.steps(index, x).mT[:, :, None]
        return x[:, SPECIAL_TOKENS:].unflatten(1, (self._kept_rows(index), -1)).permute(0, 3, 1, 2)

    def sequence(self, x: Tensor) -> Tensor:
        return self._columns(self.taps[-1], x)

    def tagging_layer(self) -> tuple[nn.Module, list[str], bool]:
        """The checkpoint's own classifier, its labels, and whether several may be true at once."""
        whole = pretrained(ASTForAudioClassification, self.folder, attn_implementation="sdpa")
        own = whole.config
        unstated = own.problem_type is None and own.num_labels == AUDIOSET_CLASSES
        labels = [own.id2label[index] for index in range(own.num_labels)]
        return whole.classifier, labels, unstated or own.problem_type == "multi_label_classification"
