"""Nested selection: an honest score for "the best of the grid".

The top row of a ranking was picked with the test clips in view, so its score leans high. Here each fold's winner is
picked inside that fold's training clips, and only the winner's predictions count.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.data.clips import Dataset
from zoo.errors import ZooError
from zoo.evaluation.balance import equal_class_weights, is_unbalanced
from zoo.evaluation.cost import Cost
from zoo.evaluation.extras import Extra
from zoo.evaluation.held_out import HeldOut
from zoo.report.results import Run
from zoo.runner.combination import NESTED_ID
from zoo.runner.experiment import Finished
from zoo.runner.jobs import Outcome
from zoo.runner.record import record
from zoo.store.atomic import replacing


def inner_losses(outcomes: Sequence[Outcome], dataset: Dataset) -> NDArray[np.float32]:
    """[candidates, clips]: calibrated cross-entropy on the training clips that all of them held out inside the fold."""
    shared = reduce(np.intersect1d, (outcome.inner for outcome in outcomes))
    if not len(shared):
        raise ZooError("Nested selection needs training clips that every combination set aside, and there are none.")
    losses = np.array([one.inner_loss[np.intersect1d(one.inner, shared, return_indices=True)[1]] for one in outcomes])
    truth = dataset.targets[shared]
    return (
        losses * equal_class_weights(truth) * len(truth) if not dataset.multi_label and is_unbalanced(truth) else losses
    )


def select(candidates: Sequence[Finished], extras: Sequence[Extra], folder: Path) -> tuple[Run, HeldOut]:
    """The selection as one more combination. Its model is the winner over all the folds; its cost, the grid's."""
    names = [candidate.experiment.combination.id for candidate in candidates]
    # [seeds][folds][candidates]
    rivals = [list(zip(*seed, strict=True)) for seed in zip(*(one.seeds for one in candidates), strict=True)]
    losses = [[inner_losses(fold, candidates[0].experiment.corpus.dataset) for fold in seed] for seed in rivals]

    def winner(fold: Sequence[Outcome], loss: NDArray[np.float32]) -> Outcome:
        index = loss.mean(axis=1).argmin()
        return replace(fold[index], notes=fold[index].notes | {"chosen": names[index], "chosen_on": loss.shape[1]})

    seeds = [list(map(winner, *seed)) for seed in zip(rivals, losses, strict=True)]
    index = int(np.mean([loss.mean(axis=1) for seed in losses for loss in seed], axis=0).argmin())
    best, cost = candidates[index], Cost()
    for candidate in candidates:
        cost.add(replace(candidate.cost, wall_s=candidate.cost.wall_s - candidate.shared_s))
    with replacing(folder / NESTED_ID / "model") as draft:
        shutil.copytree(folder / names[index] / "model", draft)
    combination = replace(
        best.experiment.combination, id=NESTED_ID, varied={"compared": len(names), "model": names[index]}
    )
    experiment = replace(best.experiment, combination=combination)
    note = f", with nested selection among {len(names)} combinations"
    hit = any(candidate.cache_hit for candidate in candidates)
    return record(
        replace(best, experiment=experiment, seeds=seeds, cost=cost, cache_hit=hit), extras, folder / NESTED_ID, note
    )
