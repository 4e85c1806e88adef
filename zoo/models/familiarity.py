"""How much a clip is like those that a model was trained on, whatever its head makes of it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from zoo.arrays import Array, like, namespace
from zoo.models.linear import floored_scale
from zoo.store.saved import Weights, fitting

QUANTILES = 200


def _unit_rows(x: Array) -> Array:
    return x / np.linalg.norm(x, axis=1, keepdims=True).clip(min=1e-12)


@dataclass
class Familiarity:
    """From pooled features to the share of the model's own clips that are less like their class than this one is.

    Likeness is the cosine to the nearest class's centre, over the distance from the centre of all.
    """

    mean: Array
    scale: Array
    centres: Array
    reference: Array

    @classmethod
    def unfitted(cls, width: int, classes: int = 1) -> Self:
        """It gives every clip 1."""
        mean, centres, reference = (np.zeros(size, np.float32) for size in (width, (classes, width), QUANTILES))
        return cls(mean, mean + 1, centres, reference)

    @classmethod
    def stored(cls, weights: Weights, width: int, classes: int) -> Self:
        return cls(*fitting(weights, vars(cls.unfitted(width, classes))))

    @classmethod
    def _centred_on(cls, pooled: Array, targets: NDArray[np.bool_]) -> Self:
        mean = pooled.mean(axis=0)
        centred = pooled - mean
        scale = floored_scale(np.einsum("ij,ij->j", centred, centred) / len(pooled), 0.001)
        return cls(mean, scale, _unit_rows(targets.T.astype(np.float32) @ centred / scale), np.zeros(0, np.float32))

    @classmethod
    def fitted(cls, pooled: Array, targets: NDArray[np.bool_], parts: NDArray[np.intp]) -> Self:
        """The reference is each of the `parts` as it looks from the others, since new clips come from new sources."""
        whole, likeness = cls._centred_on(pooled, targets), []
        for part in np.unique(parts[parts >= 0]):
            if not (held := parts == part).all():
                likeness.append(cls._centred_on(pooled[~held], targets[~held])._likeness(pooled[held]))
        reference = np.quantile(np.concatenate(likeness or [whole._likeness(pooled)]), np.linspace(0, 1, QUANTILES))
        return replace(whole, reference=reference.astype(np.float32))

    def _likeness(self, pooled: Any) -> Any:
        z = (pooled - like(self.mean, pooled)) / like(self.scale, pooled)
        return namespace(z).amax(z @ like(self.centres, z).T, 1) / (z * z).sum(1).clip(min=1e-12)

    def __call__(self, pooled: Any) -> Any:
        """It takes an array, or for an export a tensor."""
        return ((self._likeness(pooled)[:, None] >= like(self.reference, pooled)) * 1.0).mean(1)

    def allowing_for(self, exact: Array, rough: Array) -> Self:
        """A copy for a quantised backbone, given both versions of some clips' pooled features.

        Rounding makes noise in units that were all but silent, and every clip would look strange.
        """
        scale = np.sqrt(self.scale**2 + np.square(rough - exact).mean(axis=0))
        other = replace(self, scale=scale, centres=_unit_rows(self.centres * self.scale / scale))
        before, after = self._likeness(exact), other._likeness(rough)
        ratio = np.median(after[before != 0] / before[before != 0]) if before.any() else 1
        return replace(other, reference=self.reference * np.float32(max(ratio, 0)))
