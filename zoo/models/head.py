"""A head in torch: a small network from a backbone's features to a logit for each class."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.arrays import Array
from zoo.models.linear import mean_and_scale
from zoo.store.saved import Needs, Weights

Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Head(nn.Module):
    """A head is made as `Head(shape, classes, **options)`, and standardises its input of `width` features.

    It `needs` the "pooled" vector, [clips, width], or the "sequence", [clips, time, width], which is padded at the end:
    a head must not let steps past a clip's length reach its result.
    """

    needs: Needs = "pooled"
    frozen_training: Mapping[str, Any] = {}  # Defaults of the recipe's `train` section on a frozen backbone.
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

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


def step_mask(x: Tensor, lengths: Tensor) -> Tensor:
    """[clips, time, 1]: true up to each clip's length."""
    return (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[..., None]


def mean_over_time(x: Tensor, lengths: Tensor) -> Tensor:
    return (x * step_mask(x, lengths)).sum(dim=1) / lengths[:, None]
