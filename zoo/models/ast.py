"""The Audio Spectrogram Transformer (Gong, Chung and Glass, 2021), at the length of the training clips."""

from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import ZooError
from zoo.models.backbone import Bands
from zoo.models.frontends import Filterbank, FrontEnd, htk_triangles
from zoo.models.transformers_net import TransformersBackbone, own_config, plain_config, pretrained
from zoo.store.saved import read_json
from zoo.store.weights import hub_id, weights_folder

NAMED_WEIGHTS = {"audioset": "MIT/ast-finetuned-audioset-10-10-0.4593", "imagenet": "google/vit-base-patch16-224"}
LICENCES = {"audioset": "BSD-3-Clause (MIT)", "imagenet": "Apache-2.0 (Google)"}
AUDIOSET_CLASSES = 527
FRAME, HOP, SPECIAL_TOKENS = 400, 160, 2
FUSED_FROM = 1000  # Tokens.
# What our copy of the configuration adds to transformers' own.
EXTRAS = {"fbank_mean": -4.2677393, "fbank_std": 4.5689974, "from_images": False}


def _kaldi_shaping(frames: Tensor) -> Tensor:
    frames = frames - frames.mean(dim=-1, keepdim=True)
    return frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], dim=-1)


class KaldiFrontEnd(FrontEnd):
    """Kaldi's filterbank. A short clip is filled with frames of zeros before normalising, as in AST's training."""

    shortest: int | None = FRAME

    def __init__(self, frames: int | None, bins: int, mean: float, std: float) -> None:
        super().__init__(16_000, frames and (FRAME + HOP * (frames - 1)) / 16_000)
        self.mean, self.std = mean, std
        triangles = htk_triangles(bins, 20, 8000, 16_000, 512)
        self.bank = Filterbank(torch.hann_window(FRAME, periodic=False), HOP, triangles, shaping=_kaldi_shaping)

    @property
    def frames(self) -> int:
        return (self.size - FRAME) // HOP + 1

    def transform(self, windows: Tensor) -> Tensor:
        energies = self.bank(windows).clamp(min=torch.finfo(torch.float32).eps).log()
        return (functional.pad(energies, (0, self.frames - energies.shape[2]))[:, None] - self.mean) / (2 * self.std)


def _attend(query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    """In bfloat16 on a CPU, torch's fused kernel takes twice as long as two products, unless the tokens are many."""
    if query.is_cpu and query.dtype == torch.bfloat16 and key.shape[2] < FUSED_FROM:
        return functional.dropout(((query * query.shape[3] ** -0.5) @ key.mT).softmax(dim=3), dropout) @ value
    return functional.scaled_dot_product_attention(query, key, value, None, dropout)


def _from_images(folder: Path) -> Any:
    """An AST with a ViT's or DeiT's weights. Its position grid is the image's."""
    from transformers import ASTConfig, ASTModel, AutoModel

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


def _network(weights: str, config: dict[str, Any] | None) -> tuple[Any, Path | None]:
    from transformers import ASTConfig, ASTModel

    if (sizes := own_config(weights, config)) is not None:
        net = ASTModel(ASTConfig(**sizes))
        nn.init.trunc_normal_(net.embeddings.position_embeddings, std=0.02)
        return net, None
    folder = weights_folder(NAMED_WEIGHTS.get(weights, weights), "preprocessor_config.json")
    kind = read_json(folder / "config.json").get("model_type")
    if kind in ("vit", "deit"):
        return _from_images(folder), folder
    if kind != ASTConfig.model_type:
        raise ZooError(f"'{weights}' is not an AST, ViT or DeiT checkpoint of transformers.")
    net = pretrained(ASTModel, folder, attn_implementation="sdpa")  # A config.json could name a kernel to download.
    if (extractor := folder / "preprocessor_config.json").exists():
        given = read_json(extractor)
        given = given if given.get("do_normalize", True) else {"mean": 0.0, "std": 0.5}
        net.config.update({f"fbank_{key}": given[key] for key in ("mean", "std") if key in given})
    return net, folder


class Ast(TransformersBackbone):
    """`frames` fixes the window, at 100 a second. `patchout` is the share of tokens that training drops."""

    batch = 2
    fine_tuning = {"lr": 3e-5}

    def __init__(
        self,
        *,
        weights: str = "audioset",
        frames: Annotated[int, Field(ge=32, le=6000)] | None = None,
        stride: Annotated[int, Field(ge=4, le=32)] | None = None,
        patchout: Annotated[float, Field(ge=0, le=0.9)] = 0.0,
        bands: Bands = None,
        config: dict[str, Any] | None = None,
    ) -> None:
        net, folder = _network(weights, config)
        own = net.config
        own.update({key: getattr(own, key, default) for key, default in EXTRAS.items()})
        bins, layers = 128 if own.from_images else own.num_mel_bins, own.num_hidden_layers
        taps = sorted({max(1, round(layers * share)) for share in (0.25, 0.5, 0.75, 0.9, 1)})
        super().__init__(KaldiFrontEnd(frames, bins, own.fbank_mean, own.fbank_std), net, taps, bands)
        own_strides = (10, 10) if own.from_images else (own.frequency_stride, own.time_stride)
        self.strides = (stride, stride) if stride else own_strides
        self.rows = (bins - own.patch_size) // self.strides[0] + 1
        self.patchout, self.folder, self.licence = patchout, folder, LICENCES.get(weights)
        self.hub_id = hub_id(NAMED_WEIGHTS.get(weights, weights))
        self.blueprint = {"config": plain_config(own), "patchout": 0.0}

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool, device: str) -> dict[str, Any]:
        if options["patchout"] and options["bands"] and not frozen:
            raise ZooError("Patchout drops frequency strips, so it goes with backbone.bands=null.")
        return options | {"patchout": 0.0} if frozen else options  # It acts only in blocks that train.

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
        from transformers import ASTForAudioClassification

        whole = pretrained(ASTForAudioClassification, self.folder, attn_implementation="sdpa")
        own = whole.config
        self.front.set_window((FRAME + HOP * (own.max_length - 1)) / self.front.rate)
        unstated = own.problem_type is None and own.num_labels == AUDIOSET_CLASSES
        labels = [own.id2label[index] for index in range(own.num_labels)]
        return whole.classifier, labels, unstated or own.problem_type == "multi_label_classification"
