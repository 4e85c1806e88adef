"""Mixup (Zhang et al., 2018), on whatever enters the trainable part: spectrograms, or cached features."""

from dataclasses import dataclass
from typing import Annotated

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from zoo.augment.pipeline import Augmentation, Example


def _like(other: Tensor, one: Tensor) -> Tensor:
    """`other`, repeated or cut to the shape of `one`."""
    for axis, (have, want) in enumerate(zip(other.shape, one.shape, strict=True)):
        other = other if have == want else other.index_select(axis, torch.arange(want) % have)
    return other


@dataclass(kw_only=True)
class Mixup(Augmentation):
    alpha: Annotated[float, Field(gt=0)] = 0.3

    def pair(self, example: Example, other: Example, rng: Generator) -> Example:
        share = rng.beta(self.alpha, self.alpha)
        # The clip whose length is kept has the larger part.
        return {name: x.lerp(_like(other[name], x), min(share, 1 - share)) for name, x in example.items()}
