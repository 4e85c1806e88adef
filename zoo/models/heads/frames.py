"""A detector's heads: from a window's features at several depths to two logits for each frame and class."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.audio.frames import WINDOW_FRAMES
from zoo.models.head import Dropout, Head, Width
from zoo.store.saved import Shape

RARE = -3.0  # The first logit of every frame. Most are background, and training need not spend its steps on that.


def _stretching(steps: int) -> Tensor:
    """[frames, steps]: linear interpolation as a matrix."""
    return functional.interpolate(torch.eye(steps)[None], WINDOW_FRAMES, mode="linear")[0].T.contiguous()


class FrameHead(Head):
    """Each depth is projected at its own resolution, then all are stretched to the frames and added.

    The result is [windows, frames, classes, 2]: for the sound going on, and for its onset.
    """

    stretching: Tensor
    frozen_training: Mapping[str, Any] = {"epochs": 20, "batch_size": 8, "lr": 3e-3, "weight_decay": 0.05}

    def __init__(self, shape: Shape, classes: int, units: int, dropout: float, outputs: int | None = None) -> None:
        self.depths = shape.depths or []
        super().__init__(sum(width for _, width in self.depths))
        self.projections = nn.ModuleList(nn.Linear(width, units) for _, width in self.depths)
        self.register_buffer("stretching", torch.cat([_stretching(steps) for steps, _ in self.depths], 1), False)
        self.dropout = dropout
        self.activation: nn.Module = nn.Sequential(nn.LayerNorm(units), nn.GELU())
        self.layer = nn.Linear(outputs or units, 2 * classes)
        nn.init.constant_(self.layer.bias, RARE)

    def _by_depth(self, x: Tensor) -> list[Tensor]:
        """Each is [windows, steps, width]."""
        parts = x.split([steps * width for steps, width in self.depths], dim=1)
        return [part.unflatten(1, size) for part, size in zip(parts, self.depths, strict=True)]

    def standardise_on(self, batches: Iterable[Tensor]) -> None:
        """A feature has one mean and spread at all times."""
        count = min(max(steps for steps, _ in self.depths), 25)

        def steps(batch: Tensor) -> Tensor:
            picked = [x[:, torch.linspace(0, x.shape[1] - 1, count).long()] for x in self._by_depth(batch)]
            return torch.cat(picked, dim=2).flatten(0, 1)

        super().standardise_on(map(steps, batches))

    def over_time(self, x: Tensor) -> Tensor:
        """[windows, frames, units] to [windows, frames, outputs]."""
        return x

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        widths = [width for _, width in self.depths]
        steps = []
        for own, mean, scale, projection in zip(
            self._by_depth(x), self.mean.split(widths), self.scale.split(widths), self.projections, strict=True
        ):
            # A feature is dropped for a whole window, or its neighbours in time would stand in for it.
            gain = functional.dropout(torch.ones_like(own[:, :1]), self.dropout, self.training) / scale
            steps.append(projection((own - mean) * gain))
        frames = self.activation(self.stretching @ torch.cat(steps, dim=1))
        return self.layer(self.over_time(frames)).unflatten(2, (-1, 2))


class FrameLinear(FrameHead):
    def __init__(self, shape: Shape, classes: int, *, dropout: Dropout = 0.5) -> None:
        super().__init__(shape, classes, 2 * classes, dropout)
        self.activation = nn.Identity()


class FrameMlp(FrameHead):
    def __init__(self, shape: Shape, classes: int, *, units: Width = 64, dropout: Dropout = 0.5) -> None:
        super().__init__(shape, classes, units, dropout)


class FrameCnn(FrameHead):
    """Residual convolutions of three frames, each twice as far apart as in the last. Five reach 1.2 s either way."""

    def __init__(self, shape: Shape, classes: int, *, units: Width = 64, dropout: Dropout = 0.5) -> None:
        super().__init__(shape, classes, units, dropout)
        self.convolutions = nn.ModuleList(nn.Linear(3 * units, units) for _ in range(5))
        self.norms = nn.ModuleList(nn.LayerNorm(units) for _ in self.convolutions)

    def over_time(self, x: Tensor) -> Tensor:
        for depth, (convolution, norm) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            gap = 2**depth  # As one product, which on a CPU trains faster than a dilated Conv1d.
            padded = functional.pad(x, (0, 0, gap, gap))
            x = x + functional.gelu(norm(convolution(torch.cat([padded[:, : -2 * gap], x, padded[:, 2 * gap :]], 2))))
        return x


class FrameBiLstm(FrameHead):
    def __init__(self, shape: Shape, classes: int, *, units: Width = 64, dropout: Dropout = 0.5) -> None:
        super().__init__(shape, classes, units, dropout, 3 * units)
        self.onward, self.back = (nn.LSTM(units, units, batch_first=True) for _ in range(2))

    def over_time(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.onward(x)[0], self.back(x.flip(1))[0].flip(1)], dim=2)
