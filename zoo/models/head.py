"""A head in torch: a small network from a backbone's features to a logit for each class."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.arrays import Array
from zoo.models.linear import Depths, mean_and_scale
from zoo.store.saved import Needs, Shape, Weights

Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Head(nn.Module):
    """A head is made as `Head(shape, classes, **options)`, and standardises its input of `width` features.

    It `needs` the "pooled" vector, [clips, width], or a sequence, [clips, time, width]: the last layer's "sequence", or
    the pooled vectors of "segments". A sequence is padded at the end, and steps past a clip's length must not count.
    """

    needs: Needs = "pooled"
    segments = 0  # Of each window, if it needs them.
    frozen_training: Mapping[str, Any] = {}  # Defaults of the recipe's `train` section on a frozen backbone.
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    @classmethod
    def needs_with(cls, options: Mapping[str, Any]) -> Needs:
        return cls.needs

    def select(self, x: Tensor) -> Tensor:
        """The part of the features that this head uses."""
        return x

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.logits((self.select(x) - self.mean) / self.scale, lengths)

    def of_clips(self, features: Sequence[Tensor]) -> Tensor:
        lengths = torch.tensor([len(x) for x in features], device=self.mean.device)
        return self(nn.utils.rnn.pad_sequence(list(features), batch_first=True).to(self.mean.device), lengths)

    def standardise_on(self, batches: Iterable[Tensor]) -> None:
        """Takes each feature's mean and spread from training clips, given as [rows, features]."""
        mean, scale = mean_and_scale(self.select(batch).numpy() for batch in batches)
        self.mean.copy_(torch.from_numpy(mean))
        self.scale.copy_(torch.from_numpy(scale))

    @torch.no_grad()
    def array_logits(self, features: Sequence[Array]) -> Array:
        return self.of_clips([torch.tensor(x) for x in features]).cpu().numpy()

    def stored_arrays(self) -> Weights:
        return {name: value.cpu().contiguous().numpy() for name, value in self.state_dict().items()}

    def load_arrays(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    def in_torch(self) -> "Head":
        return self


class SequenceHead(Head):
    """A head on the means of every pooled depth in each segment of a window, or on the last layer's own steps."""

    needs: Needs = "segments"

    def __init__(self, shape: Shape, depths: Depths) -> None:
        super().__init__(shape.pooling[0] if depths == "all" else shape.width)
        self.needs, self.width = self.needs_with({"depths": depths}), len(self.mean)
        self.segments = shape.segments if depths == "all" else 0

    @classmethod
    def needs_with(cls, options: Mapping[str, Any]) -> Needs:
        return "segments" if options["depths"] == "all" else "sequence"

    def select(self, x: Tensor) -> Tensor:
        return x[..., : self.width]

    def projection(self, units: int) -> tuple[nn.Module, int]:
        """A layer that narrows the many features of all depths for a recurrent one, and the width that it gives."""
        if not self.segments:
            return nn.Identity(), self.width
        return nn.Sequential(nn.Linear(self.width, units), nn.LayerNorm(units), nn.GELU()), units


def step_mask(x: Tensor, lengths: Tensor) -> Tensor:
    """[clips, time, 1]: true up to each clip's length."""
    return (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[..., None]


def mean_over_time(x: Tensor, lengths: Tensor) -> Tensor:
    return (x * step_mask(x, lengths)).sum(dim=1) / lengths[:, None]


def max_over_time(x: Tensor, lengths: Tensor) -> Tensor:
    return x.masked_fill(~step_mask(x, lengths), -torch.inf).amax(dim=1)
