"""Choosing the backbone, or several to join, from a fold's training clips alone."""

from dataclasses import dataclass

import numpy as np
import torch

from zoo.data.splits import Rows
from zoo.models.head import Head
from zoo.training.probe import ProbeRows, Trial, search, standardise
from zoo.training.ridge import outer_gram

# Two candidates tie if their losses are within a standard error, or within this many nats.
NEGLIGIBLE_LOSS = 0.01
Parts = tuple[int, ...]


@dataclass
class Choice:
    parts: Parts
    name: str
    reason: str


def _ties(trial: Trial, best: Trial, groups: Rows) -> bool:
    gaps = trial.losses - best.losses
    error = np.linalg.norm(np.bincount(groups[trial.clips], gaps - gaps.mean())) / len(gaps)
    return bool(gaps.mean() <= max(error, NEGLIGIBLE_LOSS))


def choose(rows: ProbeRows, widths: list[int], names: list[str], groups: Rows, may_join: bool) -> Choice:
    """Each candidate gets a linear head on inner folds, and then the best is joined with others while that helps.

    Of those that tie with the best, the cheapest wins: the fewest backbones, and then the earliest.
    """

    def name(parts: Parts) -> str:
        return " + ".join(names[part] for part in parts)

    if len(widths) == 1 or not (rows.parts >= 0).any():
        why = (
            "it is the only candidate"
            if len(widths) == 1
            else "too few groups are there to compare, and it is cheapest"
        )
        return Choice((0,), names[0], f"Chose {names[0]}, as {why}.")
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
    others = ", ".join(f"{name(parts)} {trial.loss:.2f}" for parts, trial in trials.items() if parts != chosen)
    why = "it did best" if chosen == best else f"it ties with {name(best)} and is cheaper"
    evidence = f"a loss of {trials[chosen].loss:.2f} on {len(trials[chosen].clips):,} training clips, against {others}"
    return Choice(chosen, name(chosen), f"Chose {name(chosen)}, as {why}: {evidence}.")
