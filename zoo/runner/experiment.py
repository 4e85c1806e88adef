"""Running one combination's jobs, or those that an earlier run left undone."""

import gc
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.data.splits import NO_ROWS, Fold
from zoo.evaluation.cost import Cost, Meter, settled_ram_mib
from zoo.models.device import pick_device
from zoo.progress import duration, say
from zoo.runner.jobs import Job, Outcome, outcome, run_job
from zoo.runner.plan import Experiment
from zoo.store.digest import digest
from zoo.training.features import Ledger
from zoo.training.trainer import Trainer

# A fine-tuning of fewer training examples than this is over too soon to be worth timing first.
ESTIMATE_FROM_EXAMPLES = 500


def _jobs(experiment: Experiment, seed: int, work: Path, folder: Path) -> Iterator[Job]:
    """The first seed also makes the model: the one that was tested if there is one fold, else one from all the clips."""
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
    """Work is resumed only from the same settings, audio, labels and weights."""
    work = (
        folder
        / "jobs"
        / digest(experiment.combination.key, experiment.corpus.digest, trainer.backbone.weights_digest)[:16]
    )
    for stale in set(work.parent.glob("*")) - {work}:
        say(f"{experiment.combination.id}: its data or weights have changed, so it is trained again.")
        shutil.rmtree(stale)
    return work


def _estimate(experiment: Experiment, trainer: Trainer, jobs: list[Job], after: int) -> None:
    combination = experiment.combination
    examples = sum(len(job.fold.train) for job in jobs) * combination.train.epochs * len(combination.seeds)
    if not combination.train.frozen and examples >= ESTIMATE_FROM_EXAMPLES:
        seconds = trainer.seconds_per_clip(jobs[0].fold.train) * examples
        rest = f" If the {after} after it are alike, {duration(seconds * (after + 1))} in all." if after else ""
        bound = "at most about" if combination.train.patience else "about"
        say(f"Estimate: fine-tuning {combination.id} takes {bound} {duration(seconds)} on {trainer.device}.{rest}")


def run_experiment(
    experiment: Experiment, folder: Path, ledger: Ledger, idle_mib: float, after: int = 0
) -> tuple[list[list[Outcome]], dict[str, Any]]:
    """Each seed's outcome on each fold, and what they cost together with the final model.

    `idle_mib` is the process's memory before the first combination; `after` is how many are still to come.
    """
    combination, corpus = experiment.combination, experiment.corpus
    device = pick_device(combination.train.device)
    accelerator = None if device.type == "cpu" else getattr(torch, device.type)
    if ledger.used:  # An earlier combination's networks may be held in reference cycles.
        gc.collect()
    if accelerator:
        accelerator.empty_cache()
    meter, ledger.used = Meter(max(0, settled_ram_mib() - idle_mib), accelerator), True
    total, seeds, cache_hit = Cost(), [], False
    for seed in combination.seeds:
        with meter.measuring() as building:
            trainer = Trainer(corpus, combination.parts, combination.train, seed, ledger)
        total.add(building)
        if seed == combination.seeds[0]:
            work = _work_folder(experiment, trainer, folder)
        jobs = list(_jobs(experiment, seed, work / str(seed), folder))
        undone = [job for job in jobs if not job.done]
        if len(undone) < len(jobs):
            say(f"{combination.id}: {len(jobs) - len(undone)} of {len(jobs)} fits are already done.")
        if undone and seed == combination.seeds[0]:
            _estimate(experiment, trainer, undone, after)
        for job in undone:
            run_job(job, trainer, meter)
        outcomes = [outcome(job) for job in jobs]
        for one in outcomes:
            total.add(one.cost)
            cache_hit |= one.notes["cache_hit"]
        seeds.append(outcomes[: len(experiment.protocol.folds)])
        licence = trainer.backbone.licence
        del trainer
    cost = {name: value and round(value, 2) for name, value in vars(total).items()}
    return seeds, {"cost": cost | {"cache_hit": cache_hit, "device": _name(device)}, "backbone_licence": licence}


def _name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
