"""Heads on pooled features, and the linear head in torch, for fine-tuning and export."""

from torch import Tensor, nn

from zoo.arrays import columns
from zoo.models.head import Head
from zoo.models.linear import Depths
from zoo.store.saved import Shape


class PoolingHead(Head):
    """A head on every pooled depth, or on the mean of the last layer alone."""

    def __init__(self, shape: Shape, depths: Depths) -> None:
        self.spans = shape.last if depths == "last" else None
        super().__init__(shape.embedding if self.spans else shape.pooled)

    def select(self, x: Tensor) -> Tensor:
        return columns(x, self.spans) if self.spans else x


class TorchLinear(PoolingHead):
    def __init__(self, shape: Shape, classes: int, depths: Depths) -> None:
        super().__init__(shape, depths)
        self.layer = nn.Linear(len(self.mean), classes)

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.layer(x)
