"""One layer on pooled features. `training/probe.py` solves it."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from zoo.models.head import Head, columns
from zoo.store.saved import Shape

Depths = Literal["all", "last"]


class PoolingHead(Head):
    """A head on every pooled depth, or on the mean of the last layer alone."""

    def __init__(self, shape: Shape, depths: Depths) -> None:
        self.spans = shape.last if depths == "last" else None
        super().__init__(sum(stop - start for start, stop in self.spans) if self.spans else shape.pooled)

    def select(self, x: Tensor) -> Tensor:
        return columns(x, self.spans) if self.spans else x


class Linear(PoolingHead):
    """`l2` fixes the penalty, which is otherwise chosen on inner folds of the training clips."""

    discriminant = True  # Whether discriminant analysis may follow the ridge regression.

    def __init__(
        self, shape: Shape, classes: int, *, depths: Depths = "all", l2: Annotated[float, Field(gt=0)] | None = None
    ) -> None:
        super().__init__(shape, depths)
        self.l2 = l2
        self.layer = nn.Linear(len(self.mean), classes)

    def logits(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.layer(x)


class Ridge(Linear):
    discriminant = False
