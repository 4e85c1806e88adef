"""Nested selection: an honest score for "the best of the grid".

The top row of a ranking was picked with the test clips in view, so its score leans high. Here each fold's winner is
picked inside that fold's training clips, and only the winner's predictions count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from zoo.config.combination import NESTED_ID
from zoo.data.clips import Dataset
from zoo.errors import ZooError
from zoo.evaluation.balance import balancing_weights, is_unbalanced
from zoo.evaluation.cost import Cost
from zoo.runner.plan import Experiment
from zoo.runner.results.fold import FitSummary, FoldResult
from zoo.runner.tasks import ExperimentDone


@dataclass
class Trained:
    """An experiment with each seed's result on each fold. The cost includes the final model."""

    experiment: Experiment
    seeds: list[list[FoldResult]]
    cost: Cost
    shared_s: float  # The part of the time that an earlier experiment counts too.
    cache_hit: bool
    warnings: list[str]
    final: FitSummary  # Of the fit that was saved.
    choices: list[list[dict[str, str | int]]] | None = None  # Each seed's winner on each fold, in a selection.

    @classmethod
    def read(cls, end: ExperimentDone) -> "Trained":
        seeds, cost = [list(map(FoldResult.read, paths)) for paths in end.results], Cost()
        every = [one.summary for own in seeds for one in own]
        for one in every:
            cost.add(one.cost)
        shared_s, cache_hit = sum(one.shared_s for one in every), any(one.cache_hit for one in every)
        tested = [own[: len(end.experiment.protocol.folds)] for own in seeds]
        return cls(end.experiment, tested, cost, shared_s, cache_hit, end.warnings, seeds[0][-1].summary)


def inner_losses(results: Sequence[FoldResult], dataset: Dataset) -> NDArray[np.float32]:
    """[candidates, clips]: calibrated cross-entropy on the training clips that all of them held out inside the fold."""
    shared = reduce(np.intersect1d, (result.inner for result in results))
    if not len(shared):
        raise ZooError("Nested selection needs training clips that every combination set aside, and there are none.")
    losses = np.array([one.inner_loss[np.intersect1d(one.inner, shared, return_indices=True)[1]] for one in results])
    truth = dataset.targets[shared]
    return losses * balancing_weights(truth) if not dataset.multi_label and is_unbalanced(truth) else losses


def _plain(summary: FitSummary) -> FitSummary:
    """Without the choice that a candidate with `backbone: auto` made for itself."""
    return summary.model_copy(update={"chosen": None, "reason": None})


def select(candidates: Sequence[Trained]) -> tuple[Trained, str]:
    """The selection as one more experiment, at the grid's cost, and the id of the winner over all the folds."""
    names = [candidate.experiment.combination.id for candidate in candidates]
    # [seeds][folds][candidates]
    rivals = [list(zip(*seed, strict=True)) for seed in zip(*(one.seeds for one in candidates), strict=True)]
    losses = [[inner_losses(fold, candidates[0].experiment.examples.dataset) for fold in seed] for seed in rivals]

    def winner(fold: Sequence[FoldResult], loss: NDArray[np.float32]) -> FoldResult:
        index = loss.mean(axis=1).argmin()
        return replace(fold[index], summary=_plain(fold[index].summary))

    seeds = [list(map(winner, *seed)) for seed in zip(rivals, losses, strict=True)]
    choices: list[list[dict[str, str | int]]] = [
        [{"chosen": names[loss.mean(axis=1).argmin()], "chosen_on": loss.shape[1]} for loss in seed] for seed in losses
    ]
    index = int(np.mean([loss.mean(axis=1) for seed in losses for loss in seed], axis=0).argmin())
    best, cost = candidates[index], Cost()
    for candidate in candidates:
        cost.add(replace(candidate.cost, wall_s=candidate.cost.wall_s - candidate.shared_s))
    combination = replace(
        best.experiment.combination, id=NESTED_ID, varied={"compared": len(names), "model": names[index]}
    )
    experiment = replace(best.experiment, combination=combination)
    hit = any(candidate.cache_hit for candidate in candidates)
    chosen = replace(best, experiment=experiment, seeds=seeds, cost=cost, cache_hit=hit, choices=choices)
    return replace(chosen, final=_plain(best.final)), names[index]
