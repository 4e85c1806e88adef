"""A neural head together with the linear one."""

import torch
from torch import Tensor

from zoo.models.head import Head, max_over_time, mean_over_time
from zoo.models.heads.linear import TorchLinear
from zoo.pooling import Pooling
from zoo.store.saved import Shape


class Ensemble(Head):
    """The sum of the `network`'s logits and a linear head's, each times one of the `gains`."""

    gains: Tensor

    def __init__(self, network: Head, shape: Shape, classes: int) -> None:
        super().__init__(0)  # Each of the two standardises for itself.
        self.network, self.linear = network, TorchLinear(shape, classes, "all")
        self.needs, self.segments, self._pooling = network.needs, network.segments, shape.pooling
        self.register_buffer("gains", torch.ones(2))

    def _pooled(self, x: Tensor, lengths: Tensor) -> Tensor:
        if self.needs == "pooled":
            return x
        pooling = Pooling(*self._pooling)
        return pooling.over(x, lambda rows: mean_over_time(rows, lengths), lambda rows: max_over_time(rows, lengths))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.gains[0] * self.network(x, lengths) + self.gains[1] * self.linear(self._pooled(x, lengths), lengths)
