"""Choosing the backbone, or several to join, from a fold's training clips alone."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from zoo.data.splits import Rows, sample
from zoo.models.auto import Auto
from zoo.models.head import Head
from zoo.training.features import FeatureStore
from zoo.training.probe import ProbeRows, Trial, search, standardise
from zoo.training.ridge import outer_gram

SAMPLE_CLIPS, SAMPLE_PER_CLASS, MAX_SAMPLE_CLIPS = 1000, 10, 3000
# Two candidates tie if their losses are within a standard error, or within this many nats. A clear loser is not within
# two standard errors, nor five times that.
NEGLIGIBLE_LOSS = 0.01
Parts = tuple[int, ...]


@dataclass
class Comparison:
    """`losses` are of each candidate and join that was tried. `contenders` are all but the clear losers."""

    chosen: list[str]
    contenders: list[str]
    why: str
    losses: dict[str, float] = field(default_factory=dict)


@dataclass
class Choice:
    names: list[str]
    reason: str
    warnings: list[str]


def _within(trial: Trial, best: Trial, groups: Rows, errors: float, nats: float) -> bool:
    gaps = trial.losses - best.losses
    error = np.linalg.norm(np.bincount(groups[trial.clips], gaps - gaps.mean())) / len(gaps)
    return bool(gaps.mean() <= max(errors * error, nats))


def compare(rows: ProbeRows, widths: dict[str, int], groups: Rows, may_join: bool) -> Comparison:
    """Each candidate gets a linear head on inner folds, and then the best is joined with others while that helps.

    Of those that tie with the best, the cheapest wins: the fewest backbones, and then the earliest.
    """
    names, grams = list(widths), []
    if not (rows.parts >= 0).any():
        return Comparison(names[:1], names, "there are too few groups to compare on, and it is the cheapest")
    for x in rows.x.split(list(widths.values()), dim=1):
        (scaling := Head(x.shape[1])).standardise_on([x])
        standardise(x := x.clone(), scaling, [x.shape[1]])
        grams.append(outer_gram(x))
    trials: dict[Parts, Trial] = {}
    best: Parts = ()
    while untried := [(*sorted({*best, part}),) for part in range(len(names)) if part not in best]:
        for parts in untried:
            trials[parts] = search(rows, rows.ridge(torch.stack([grams[part] for part in parts]).mean(dim=0)))
        before, best = best, min(trials, key=lambda parts: trials[parts].loss)
        if best == before or not may_join:
            break
    margin = NEGLIGIBLE_LOSS * len(best)  # A join costs more, so it must gain more.
    ties = [parts for parts, trial in trials.items() if _within(trial, trials[best], groups, 1, margin)]
    chosen = min(ties, key=lambda parts: (len(parts), parts))
    alone = min((trials[(part,)] for part in range(len(names))), key=lambda trial: trial.loss)
    close = [part for part in range(len(names)) if _within(trials[(part,)], alone, groups, 2, 5 * NEGLIGIBLE_LOSS)]
    close += best if trials[best].loss < alone.loss - NEGLIGIBLE_LOSS else ()  # A weak one may still help in a join.
    titles = {parts: " + ".join(names[part] for part in parts) for parts in trials}
    why = "it did best" if chosen == best else f"it ties with {titles[best]} and is cheaper"
    losses = {titles[parts]: trial.loss for parts, trial in trials.items()}
    return Comparison(
        [names[part] for part in chosen], [names[part] for part in sorted({*close, *chosen})], why, losses
    )


def choose(
    store: FeatureStore, train: Rows, rows_of: Callable[[FeatureStore, Rows], ProbeRows], may_join: bool
) -> Choice:
    """A first, small sample drops the clear losers, so that they process no more. A second decides."""
    auto, targets = store.backbone, store.corpus.dataset.targets
    assert isinstance(auto, Auto)

    def among(names: list[str], clips: Rows) -> Comparison:
        own = store.with_parts([auto.built[name] for name in names], frozen=True)
        own.fit_window(train)
        own.fill_for([(int(row), 0) for row in clips], "pooled")
        widths = dict(zip(names, own.widths(int(clips[0])), strict=True))
        return compare(rows_of(own, clips), widths, store.corpus.group_ids, may_join)

    if len(auto.names) == 1:
        return Choice(auto.names, f"Chose {auto.names[0]}, as it is the only candidate.", [])
    count = min(max(SAMPLE_CLIPS, SAMPLE_PER_CLASS * targets.shape[1]), MAX_SAMPLE_CLIPS)
    small, large = store.first_sample(train), sample(train, targets, count, store.seed)
    rounds = [among(auto.names, small)]
    if len(small) < len(large) and len(rounds[0].contenders) > 1:
        rounds.append(among(rounds[0].contenders, large))
    larger, warnings = auto.larger_than(rounds[-1].chosen)
    if larger:
        rounds.append(among(rounds[-1].chosen + larger, large))
    last, name = rounds[-1], " + ".join(rounds[-1].chosen)
    others = ", ".join(f"{one} {loss:.2f}" for one, loss in last.losses.items() if one != name and one in auto.built)
    reason = f"Chose {name}, as {last.why}"
    reason += f": its loss on inner folds is {last.losses[name]:.2f}, against {others}" if others else ""
    out = [one for one in auto.names if one not in last.losses]
    return Choice(last.chosen, reason + f"; {' and '.join(out)} lost earlier" * bool(out and others) + ".", warnings)
