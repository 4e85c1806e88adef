"""Convolutions over the backbone's sequence, taken as an image of time against features."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.models.head import Dropout, SequenceHead, Width, Widths, mean_over_time, step_mask
from zoo.models.linear import Depths
from zoo.store.saved import Shape

MAX_HEIGHT, MIN_STEPS, MAX_STEPS = 128, 8, 256
Scale = Literal["own", "shared"]


class _ImageHead(SequenceHead):
    """An embedding's neighbouring units are unrelated, unlike MFCCs. A wide one is first mapped to a learnt order."""

    def __init__(self, shape: Shape, scale: Scale, depths: Depths) -> None:
        super().__init__(shape, depths)
        self.shares_scale = scale == "shared"
        self.height = min(self.width, MAX_HEIGHT)
        self.narrow = nn.Linear(self.width, self.height) if self.width > self.height else nn.Identity()

    def standardise_on(self, batches: Iterable[Tensor]) -> None:
        """A shared scale keeps the higher MFCCs as faint as they are, where their own would magnify their noise."""
        super().standardise_on(batches)
        if self.shares_scale:
            self.scale.fill_(self.scale.square().mean().sqrt())


class Cnn(_ImageHead):
    """Its dense layer needs a fixed size, so a sequence that is not one window long is averaged or repeated to that."""

    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        filters: Width = 32,
        units: Width = 128,
        dropout: Dropout = 0.3,
        scale: Scale = "own",
        depths: Depths = "all",
    ) -> None:
        super().__init__(shape, scale, depths)
        self.steps = min(max(self.segments or shape.steps, MIN_STEPS), MAX_STEPS)
        flat = filters * -(-self.steps // 2) * -(-self.height // 2)
        self.convolution = nn.Conv2d(1, filters, 5, padding=2).to(memory_format=torch.channels_last)
        self.dense = nn.Sequential(nn.Linear(flat, units), nn.ReLU(), nn.Dropout(dropout), nn.Linear(units, classes))

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        edges = torch.arange(self.steps + 1, device=x.device) * lengths[:, None] / self.steps  # [clips, steps + 1]
        times = torch.arange(x.shape[1], device=x.device)
        overlap = (edges[:, 1:, None].minimum(times + 1) - edges[:, :-1, None].maximum(times)).clamp(min=0)
        image = overlap / overlap.sum(dim=2, keepdim=True) @ self.narrow(x)
        pooled = functional.max_pool2d(self.convolution(image[:, None]), 2, ceil_mode=True).relu()
        return self.dense(pooled.permute(0, 2, 3, 1).flatten(1))


class DeepCnn(_ImageHead):
    """2x2 convolutions, each with pooling, then a global average. Padding is zeroed wherever a layer could see it."""

    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        filters: Widths = [16, 32, 64, 128],  # noqa: B006
        dropout: Dropout = 0.2,
        scale: Scale = "own",
        depths: Depths = "all",
    ) -> None:
        super().__init__(shape, scale, depths)
        self.convolutions = nn.ModuleList(nn.Conv2d(*sizes, 2) for sizes in pairwise([1, *filters]))
        self.dropout = nn.Dropout(dropout)
        self.layer = nn.Linear(filters[-1], classes)
        self.to(memory_format=torch.channels_last)

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        image = (self.narrow(x) * step_mask(x, lengths))[:, None]  # [clips, channels, time, height]
        for convolution in self.convolutions:
            image = convolution(functional.pad(image, (0, 1, 0, 1))).relu()
            if not torch.compiler.is_exporting() and (lengths < image.shape[2]).any():  # An export never pads.
                image = image * step_mask(image[:, 0], lengths)[:, None]
            image, lengths = self.dropout(functional.max_pool2d(image, 2, ceil_mode=True)), (lengths + 1) // 2
        return self.layer(mean_over_time(image.mean(dim=3).mT, lengths))
