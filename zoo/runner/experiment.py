"""Running one combination's jobs, or those that an earlier run left undone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo import __version__
from zoo.data.splits import NO_ROWS, Fold
from zoo.evaluation.cost import Cost, Meter
from zoo.models.device import pick_device
from zoo.progress import duration, say
from zoo.runner.folder import set_aside
from zoo.runner.jobs import Job, Outcome, pooled_lessons, run_job
from zoo.runner.plan import Experiment
from zoo.store.digest import digest
from zoo.training.features import Ledger, code_digest
from zoo.training.supply import Supply
from zoo.training.trainer import Trainer

# A fine-tuning of fewer training examples than this is over too soon to be worth timing first.
ESTIMATE_FROM_EXAMPLES = 500


@dataclass
class Finished:
    """`seeds` holds each seed's outcome on each fold. The cost includes the final model."""

    experiment: Experiment
    seeds: list[list[Outcome]]
    cost: Cost
    cache_hit: bool
    origin: dict[str, Any]  # What a card says of the pretrained backbone.


def _jobs(experiment: Experiment, seed: int, work: Path, folder: Path) -> Iterator[Job]:
    """The first seed also saves the model: the tested one if there is one fold, else one from all the clips."""
    name, folds, seeds = experiment.combination.id, experiment.protocol.folds, experiment.combination.seeds
    name += f", seed {seed}" * (len(seeds) > 1)
    model = folder / "model" if seed == seeds[0] else None
    for index, fold in enumerate(folds):
        title = f"{name}, fold {index + 1} of {len(folds)}"
        yield Job(title, fold, work / f"{index}.npz", model if len(folds) == 1 else None)
    if model and len(folds) > 1:
        everything = Fold("all", np.arange(len(experiment.corpus.facts)), NO_ROWS)
        yield Job(f"{name}, final model", everything, work / "final.npz", model)


def _work_folder(experiment: Experiment, trainer: Trainer, folder: Path) -> Path:
    """Work is resumed only from the same settings, audio, labels, weights and code. Any other is set aside, whole."""
    supply = trainer.supply
    networks = [part for backbone in supply.backbone.parts for part in (backbone, backbone.front)]
    code = __version__, code_digest(*networks, trainer.head_class, *supply.pipeline.steps)
    key = digest(experiment.combination.key, experiment.corpus.digest, supply.backbone.weights_digest, code)
    work = folder / "jobs" / key[:16]
    if not work.exists() and any(other.is_dir() for other in work.parent.glob("*")):
        say(f"{folder.name}: its data, weights or code have changed. The earlier work is now in {set_aside(folder)}.")
    return work


def _estimate(experiment: Experiment, trainer: Trainer, jobs: list[Job], after: int) -> None:
    combination = experiment.combination
    examples = sum(len(job.fold.train) for job in jobs) * combination.train.epochs * len(combination.seeds)
    if not combination.train.frozen and examples >= ESTIMATE_FROM_EXAMPLES:
        seconds = trainer.seconds_per_clip(jobs[0].fold.train) * examples
        rest = f" If the {after} after it are alike, {duration(seconds * (after + 1))} in all." if after else ""
        bound, device = "at most about" if combination.train.patience else "about", trainer.supply.device
        say(f"Estimate: fine-tuning {combination.id} takes {bound} {duration(seconds)} on {device}.{rest}")


def run_experiment(experiment: Experiment, folder: Path, ledger: Ledger, inherited_mib: float, after: int) -> Finished:
    """`inherited_mib` is the memory that earlier combinations left behind; `after` is how many are still to come."""
    combination, device = experiment.combination, pick_device(experiment.combination.train.device)
    accelerator = None if device.type == "cpu" else getattr(torch, device.type)
    if accelerator:
        accelerator.empty_cache()
    meter, cost, seeds = Meter(inherited_mib, accelerator), Cost(), []
    for seed in combination.seeds:
        with meter.measuring() as building:
            supply = Supply(experiment.corpus, combination.parts, combination.train, seed, ledger)
            trainer = Trainer(supply, combination.parts["head"])
        cost.add(building)
        if first := seed == combination.seeds[0]:
            work, bases = _work_folder(experiment, trainer, folder), [part.hub_id for part in supply.backbone.parts]
            origin = {"backbone_licence": supply.backbone.licence, "base_models": list(filter(None, bases))}
        jobs = list(_jobs(experiment, seed, work / str(seed), folder))
        undone = [job for job in jobs if not job.done]
        if len(undone) < len(jobs):
            say(f"{combination.id}: {len(jobs) - len(undone)} of {len(jobs)} fits are already done.")
        if undone and first:
            _estimate(experiment, trainer, undone, after)
        for job in undone:
            borrowed = None if len(job.fold.test) else pooled_lessons([fold.outcome() for fold in jobs[:-1]])
            run_job(job, trainer, meter, borrowed)
        seeds.append([job.outcome() for job in jobs])
        del supply, trainer
    for one in chain.from_iterable(seeds):
        cost.add(one.cost)
    cache_hit = any(one.notes["cache_hit"] for one in chain.from_iterable(seeds))
    tested = [outcomes[: len(experiment.protocol.folds)] for outcomes in seeds]
    return Finished(experiment, tested, cost, cache_hit, origin)
