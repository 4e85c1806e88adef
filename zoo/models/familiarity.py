"""How much a clip is like those that a model was trained on, whatever its head makes of it."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

QUANTILES = 200


class Familiarity(nn.Module):
    """From pooled features to the share of the model's own clips that are less like their class than this one is.

    Likeness is the cosine to the nearest class's centre, over the distance from the centre of all. Without training
    clips every clip gets 1.
    """

    mean: Tensor
    scale: Tensor
    centres: Tensor
    reference: Tensor

    def __init__(self, width: int, classes: int = 1) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("centres", torch.zeros(classes, width))
        self.register_buffer("reference", torch.zeros(QUANTILES))

    @classmethod
    def stored(cls, weights: Mapping[str, Tensor], width: int, classes: int) -> "Familiarity":
        familiarity = cls(width, classes)
        familiarity.load_state_dict(weights)
        return familiarity

    def _likeness(self, pooled: Tensor) -> Tensor:
        z = (pooled - self.mean) / self.scale
        return (z @ self.centres.T).amax(dim=1) / (z * z).sum(dim=1).clamp(min=1e-12)

    def forward(self, pooled: Tensor) -> Tensor:
        return (self._likeness(pooled)[:, None] >= self.reference).float().mean(dim=1)

    def allowing_for(self, exact: Tensor, rough: Tensor) -> "Familiarity":
        """A copy for a quantised backbone, given both versions of some clips' pooled features.

        Rounding makes noise in units that were all but silent, and every clip would look strange.
        """
        other = copy.deepcopy(self)
        other.scale = (self.scale.square() + (rough - exact).square().mean(dim=0)).sqrt()
        other.centres = functional.normalize(self.centres * self.scale / other.scale)
        before, after = self._likeness(exact), other._likeness(rough)
        other.reference = self.reference * (after / before).nanmedian().nan_to_num(1).clamp(min=0)
        return other

    def _centre_on(self, pooled: Tensor, targets: Tensor) -> None:
        variance = pooled.var(dim=0, correction=0)
        self.mean = pooled.mean(dim=0)
        self.scale = (variance + 0.001 * variance[variance > 0].median().nan_to_num(1000)).sqrt()
        self.centres = functional.normalize(targets.T.float() @ (pooled - self.mean) / self.scale)

    def fit(self, pooled: Tensor, targets: Tensor, parts: Tensor) -> None:
        """The reference is each of the `parts` as it looks from the others, since new clips come from new sources."""
        likeness = []
        for part in parts[parts >= 0].unique():
            if not (held := parts == part).all():
                self._centre_on(pooled[~held], targets[~held])
                likeness.append(self._likeness(pooled[held]))
        self._centre_on(pooled, targets)
        self.reference = torch.cat(likeness or [self._likeness(pooled)]).quantile(torch.linspace(0, 1, QUANTILES))
