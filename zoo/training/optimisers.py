"""The optimiser and its learning-rate schedule."""

import math

import torch

from zoo.training.learner import Learner
from zoo.training.settings import TrainSettings


def optimiser_for(learner: Learner, settings: TrainSettings) -> torch.optim.Optimizer:
    groups = []
    for part, rate in ((learner.head, settings.head_lr or settings.lr), (learner.backbone, settings.lr)):
        for decayed in (True, False):  # Biases and normalisation gains are not pulled to zero.
            chosen = [p for p in part.parameters() if p.requires_grad and (p.ndim > 1) == decayed] if part else []
            decay = settings.weight_decay if decayed and settings.optimizer == "adamw" else 0.0
            groups += [{"params": chosen, "lr": rate, "peak_lr": rate, "weight_decay": decay}] * bool(chosen)
    if settings.optimizer in ("adam", "adamw"):
        return torch.optim.AdamW(groups, eps=settings.eps, fused=True)
    return {"adamax": torch.optim.Adamax, "nadam": torch.optim.NAdam}[settings.optimizer](groups, eps=settings.eps)


def rate_factor(settings: TrainSettings, step: int, steps_per_epoch: int) -> float:
    """The share of the peak learning rate at `step`."""
    total = settings.epochs * steps_per_epoch
    warm = int(settings.warmup * total)
    if step < warm:
        return (step + 1) / (warm + 1)
    done = (step - warm) / (total - warm)
    return {
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - done,
        "exponential": 0.85 ** max(0, step // steps_per_epoch - 4),  # AST's: each epoch after the fifth.
        "constant": 1.0,
    }[settings.schedule]
