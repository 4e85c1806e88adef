"""Events that a degraded view no longer holds. A detector that was taught to find them would find them in noise."""

import torch
from torch import Tensor

LEAST_CONTRAST = 1 / 3  # The share of its contrast that a sound keeps, if it is still there.


def _contrast(steps: Tensor, during: Tensor, outside: Tensor) -> Tensor:
    """How far a sound stands out, in the band where it does most."""
    return (steps[during].mean(dim=0) - steps[outside].mean(dim=0)).abs().max()


def without_lost_events(target: Tensor, clean: Tensor, degraded: Tensor) -> Tensor:
    """`target` is a window's, as its objective gives it. The others are its two spectrograms, [steps, bands]."""
    frames = torch.linspace(0, len(target) - 1, len(clean)).round().long()
    active, target = target[frames, :, 0] > 0, target.clone()
    for label in active.any(dim=0).nonzero()[:, 0].tolist():
        during, background = active[:, label], ~active.any(dim=1)
        outside = background if background.any() else ~during
        if not outside.any():
            continue
        if _contrast(degraded, during, outside) < LEAST_CONTRAST * _contrast(clean, during, outside):
            target[:, label, :2] = 0
    return target
