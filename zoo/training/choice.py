"""Choosing the backbone, or several to join, from a fold's training clips alone."""

from dataclasses import dataclass, field

import numpy as np
import torch

from zoo.data.splits import Rows
from zoo.models.backbone import Backbone
from zoo.models.head import Head
from zoo.training.probe import ProbeRows, Trial, search, standardise
from zoo.training.ridge import outer_gram

# Two candidates tie if their losses are within a standard error, or within this many nats.
NEGLIGIBLE_LOSS = 0.01
Parts = tuple[int, ...]


@dataclass
class Choice:
    """`losses` are those of all that were tried, by name."""

    parts: dict[str, Backbone]
    reason: str
    losses: dict[str, float]
    warnings: list[str] = field(default_factory=list)


def _ties(trial: Trial, best: Trial, groups: Rows) -> bool:
    gaps = trial.losses - best.losses
    error = np.linalg.norm(np.bincount(groups[trial.clips], gaps - gaps.mean())) / len(gaps)
    return bool(gaps.mean() <= max(error, NEGLIGIBLE_LOSS))


def choose(
    rows: ProbeRows, candidates: dict[str, int], groups: Rows, may_join: bool, earlier: dict[str, float]
) -> tuple[list[str], str, dict[str, float]]:
    """Each candidate gets a linear head on inner folds, and then the best is joined with others while that helps.

    Of those that tie with the best, the cheapest wins: the fewest backbones, and then the earliest. `candidates` have
    their widths. Returns the names, the reason, and the losses with any `earlier` ones.
    """
    names, widths = list(candidates), list(candidates.values())

    def name(parts: Parts) -> str:
        return " + ".join(names[part] for part in parts)

    if len(widths) == 1 or not (rows.parts >= 0).any():
        why = (
            "it is the only candidate"
            if len(widths) == 1
            else "there are too few groups to compare on, and it is cheapest"
        )
        return names[:1], f"Chose {names[0]}, as {why}.", {}
    grams = []
    for x in rows.x.split(widths, dim=1):
        (scaling := Head(x.shape[1])).standardise_on([x[rows.weights > 0]])
        standardise(x := x.clone(), scaling, [x.shape[1]])
        grams.append(outer_gram(x))
    trials: dict[Parts, Trial] = {}
    best: Parts = ()
    while untried := [(*sorted({*best, part}),) for part in range(len(widths)) if part not in best]:
        for parts in untried:
            trials[parts] = search(rows, rows.ridge(torch.stack([grams[part] for part in parts]).mean(dim=0)))
        before, best = best, min(trials, key=lambda parts: trials[parts].loss)
        if best == before or not may_join:
            break
    chosen = min((parts for parts in trials if _ties(trials[parts], trials[best], groups)), key=lambda p: (len(p), p))
    losses = earlier | {name(parts): trial.loss for parts, trial in trials.items()}
    others = ", ".join(f"{one} {loss:.2f}" for one, loss in losses.items() if one != name(chosen) and "+" not in one)
    why = "it did best" if chosen == best else f"it ties with {name(best)} and is cheaper"
    evidence = f"its loss on inner folds is {trials[chosen].loss:.2f}, against {others}"
    return [names[part] for part in chosen], f"Chose {name(chosen)}, as {why}: {evidence}.", losses
