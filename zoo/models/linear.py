"""The linear head: one layer on pooled features, in NumPy. `training/probe.py` solves it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from zoo.arrays import Array, columns
from zoo.store.saved import Needs, Shape, Weights, fitting

if TYPE_CHECKING:
    from zoo.models.head import Head

Depths = Literal["all", "last"]


def mean_and_scale(batches: Iterable[Array]) -> tuple[Array, Array]:
    """Each feature's mean and spread, over batches of [rows, features]."""
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for batch in batches:
        own_mean = batch.mean(axis=0, dtype=np.float64)
        shift, share = own_mean - mean, len(batch) / (count + len(batch))
        centred = batch - own_mean.astype(np.float32)
        squares = squares + np.einsum("ij,ij->j", centred, centred) + shift**2 * count * share
        count, mean = count + len(batch), mean + shift * share
    # A unit that was all but silent in training would otherwise shout when it does fire.
    return mean.astype(np.float32), floored_scale(squares / count, 0.01)


def floored_scale(variance: Any, share: float) -> Array:
    """Each feature's spread, with a `share` of the median variance added."""
    floor = share * np.median(variance[variance > 0]) if variance.any() else 1
    return np.sqrt(variance + floor).astype(np.float32)


class Linear:
    """`l2` fixes the penalty, which is otherwise chosen on inner folds of the training clips."""

    needs: Needs = "pooled"
    frozen_training: Mapping[str, Any] = {}
    discriminant = True  # Whether discriminant analysis may follow the ridge regression.

    def __init__(
        self, shape: Shape, classes: int, *, depths: Depths = "all", l2: Annotated[float, Field(gt=0)] | None = None
    ) -> None:
        self._shape, self.depths, self.l2 = shape, depths, l2
        self.spans = shape.last if depths == "last" else None
        width = shape.embedding if self.spans else shape.pooled
        self.mean, self.scale = np.zeros(width, np.float32), np.ones(width, np.float32)
        self.weight, self.bias = np.zeros((classes, width), np.float32), np.zeros(classes, np.float32)

    @classmethod
    def needs_with(cls, options: Mapping[str, Any]) -> Needs:
        return cls.needs

    def select(self, x: Array) -> Array:
        """The part of the features that this head uses."""
        return columns(x, self.spans) if self.spans else x

    def array_logits(self, features: Sequence[Array]) -> Array:
        return (self.select(np.stack(features)) - self.mean) / self.scale @ self.weight.T + self.bias

    def stored_arrays(self) -> Weights:
        return {"mean": self.mean, "scale": self.scale, "layer.weight": self.weight, "layer.bias": self.bias}

    def load_arrays(self, weights: Weights) -> None:
        self.mean, self.scale, self.weight, self.bias = fitting(weights, self.stored_arrays())

    def in_torch(self) -> "Head":
        from zoo.models.heads.linear import TorchLinear

        head = TorchLinear(self._shape, len(self.bias), self.depths)
        head.load_arrays(self.stored_arrays())
        return head.eval()


class Ridge(Linear):
    discriminant = False
