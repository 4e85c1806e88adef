"""Nested selection: an honest score for "the best of the grid".

The top row of a ranking was picked with the test clips in view, so its score leans high. Here each fold's winner is
picked inside that fold's training clips, and only the winner's predictions count.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from zoo.config.combination import NESTED_ID
from zoo.data.clips import Dataset
from zoo.errors import ZooError
from zoo.evaluation.balance import balancing_weights, is_unbalanced
from zoo.evaluation.cost import Cost
from zoo.runner.results.experiment import ExperimentResult
from zoo.runner.results.fold import FitSummary, FoldResult


class WinnerSummary(FitSummary):
    """That of a fold's winner, whose id is `chosen`."""

    chosen_on: int  # The number of training clips that it won on.


def inner_losses(results: Sequence[FoldResult], dataset: Dataset) -> NDArray[np.float32]:
    """[candidates, clips]: calibrated cross-entropy on the training clips that all of them held out inside the fold."""
    shared = reduce(np.intersect1d, (result.inner for result in results))
    if not len(shared):
        raise ZooError("Nested selection needs training clips that every combination set aside, and there are none.")
    losses = np.array([one.inner_loss[np.intersect1d(one.inner, shared, return_indices=True)[1]] for one in results])
    truth = dataset.targets[shared]
    return losses * balancing_weights(truth) if not dataset.multi_label and is_unbalanced(truth) else losses


def _winner(rivals: Sequence[FoldResult], names: Sequence[str], losses: NDArray[np.float32]) -> FoldResult:
    index = losses.mean(axis=1).argmin()
    choice = {"chosen": names[index], "reason": None, "chosen_on": losses.shape[1]}
    return replace(rivals[index], summary=WinnerSummary(**dict(rivals[index].summary) | choice))


def select(candidates: Sequence[ExperimentResult]) -> tuple[ExperimentResult, str]:
    """The selection as one more experiment, at the grid's cost, and the id of the winner over all the folds."""
    names = [candidate.experiment.id for candidate in candidates]
    first, seeds, mean_losses = candidates[0].experiment, [], []
    for seed in zip(*(candidate.seeds for candidate in candidates), strict=True):
        winners = []
        for fold, *rivals in zip(first.folds_to_fit, *seed, strict=False):
            losses = inner_losses(rivals, first.examples[fold.slow_down].dataset)
            winners.append(_winner(rivals, names, losses))
            mean_losses.append(losses.mean(axis=1))
        seeds.append(winners)
    best = candidates[int(np.mean(mean_losses, axis=0).argmin())]
    cost = Cost()
    for candidate in candidates:
        cost.add(replace(candidate.cost, wall_s=candidate.cost.wall_s - candidate.shared_s))
    varied = {"compared": len(names), "model": best.experiment.id}
    combination = replace(best.experiment.combination, id=NESTED_ID, varied=varied)
    selection = replace(
        best,
        experiment=replace(best.experiment, combination=combination),
        seeds=seeds,
        final=best.final.model_copy(update={"chosen": None, "reason": None}),  # What `auto` chose is the winner's own.
        cost=cost,
        cache_hit=any(candidate.cache_hit for candidate in candidates),
        method=f", with nested selection among {len(candidates)} combinations",
    )
    return selection, best.experiment.id
