"""What every head is: a small network from a backbone's features to a logit for each class."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Head(nn.Module):
    """A head is made as `Head(shape, classes, **options)`, and standardises its input of `width` features.

    It `needs` the "pooled" vector, [clips, width], or the "sequence", [clips, time, width], which is padded at the end:
    a head must not let steps past a clip's length reach its result.
    """

    needs: Literal["pooled", "sequence", "windows"] = "pooled"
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
        count, mean, squares = 0, torch.zeros(len(self.mean)).double(), torch.zeros(len(self.mean)).double()
        for batch in map(self.select, batches):
            own_mean = batch.mean(dim=0)
            shift, share = own_mean - mean, len(batch) / (count + len(batch))
            squares += (batch - own_mean).square().sum(dim=0) + shift.square() * count * share
            count, mean = count + len(batch), mean + shift * share
        variance = squares / count
        # A unit that was all but silent in training would otherwise shout when it does fire.
        self.mean.copy_(mean)
        self.scale.copy_((variance + 0.01 * variance[variance > 0].median().nan_to_num(100)).sqrt())


def columns(x: Tensor, spans: Sequence[Sequence[int]]) -> Tensor:
    return torch.cat([x[:, start:stop] for start, stop in spans], dim=1)


def step_mask(x: Tensor, lengths: Tensor) -> Tensor:
    """[clips, time, 1]: true up to each clip's length."""
    return (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[..., None]


def mean_over_time(x: Tensor, lengths: Tensor) -> Tensor:
    return (x * step_mask(x, lengths)).sum(dim=1) / lengths[:, None]


def of_similar_length(lengths: Sequence[int], most: int) -> Iterator[list[int]]:
    """Positions in groups of up to `most`, fewer where clips are long, so that none is padded to a far longer one."""
    budget = 2 * most * median(lengths)
    group: list[int] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) == most or (len(group) + 1) * lengths[position] > budget):
            yield group
            group = []
        group.append(position)
    yield group
