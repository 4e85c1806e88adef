"""One combination's jobs: which they are, which an earlier run left undone, and what they come to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.splits import NO_ROWS, Fold
from zoo.evaluation.cost import Cost
from zoo.progress import say
from zoo.runner.bench import Bench
from zoo.runner.folder import set_aside
from zoo.runner.jobs import Job, Outcome
from zoo.runner.plan import Experiment


@dataclass
class Finished:
    """`seeds` holds each seed's outcome on each fold. The cost includes the final model."""

    experiment: Experiment
    seeds: list[list[Outcome]]
    cost: Cost
    shared_s: float  # The part of the time that an earlier combination counts too.
    cache_hit: bool
    origin: dict[str, Any]  # What a card says of the pretrained backbone.


@dataclass
class Started:
    experiment: Experiment
    seeds: list[list[Job]] = field(default_factory=list)
    building: Cost = field(default_factory=Cost)
    origin: dict[str, Any] = field(default_factory=dict)

    def finished(self) -> Finished:
        seeds = [[job.outcome() for job in jobs] for jobs in self.seeds]
        outcomes, cost = list(chain.from_iterable(seeds)), Cost()
        for part in (self.building, *(one.cost for one in outcomes)):
            cost.add(part)
        shared_s = sum(one.notes.get("shared_s", 0) for one in outcomes)
        tested = [own[: len(self.experiment.protocol.folds)] for own in seeds]
        cache_hit = any(one.notes["cache_hit"] for one in outcomes)
        return Finished(self.experiment, tested, cost, shared_s, cache_hit, self.origin)


def _jobs(experiment: Experiment, seed: int, work: Path, folder: Path) -> list[Job]:
    """The first seed also saves the model: the tested one if there is one fold, else one from all the clips."""
    name, folds, seeds = experiment.combination.id, experiment.protocol.folds, experiment.combination.seeds
    name += f", seed {seed}" * (len(seeds) > 1)
    model = folder / "model" if seed == seeds[0] else None
    jobs = [
        Job(f"{name}, fold {i + 1} of {len(folds)}", fold, work / f"{i}.npz", model if len(folds) == 1 else None)
        for i, fold in enumerate(folds)
    ]
    if model and len(folds) > 1:
        everything = Fold("all", np.arange(len(experiment.corpus.facts)), NO_ROWS)
        jobs.append(Job(f"{name}, final model", everything, work / "final.npz", model, tuple(jobs)))
    return jobs


def _work_folder(fingerprint: str, folder: Path) -> Path:
    """Work is resumed only from the same settings, audio, labels, weights and code. Any other is set aside, whole."""
    work = folder / "jobs" / fingerprint[:16]
    if not work.exists() and any(other.is_dir() for other in work.parent.glob("*")):
        say(f"{folder.name}: its data, weights or code have changed. The earlier work is now in {set_aside(folder)}.")
    return work.absolute()


def start(
    experiment: Experiment, folder: Path, bench: Bench, hand_out: Callable[[int, list[Job]], None], device: str | None
) -> Started:
    """Gives each seed and its undone jobs to `hand_out`, while `bench` is set up for them."""
    combination, started = experiment.combination, Started(experiment)
    try:
        for seed in combination.seeds:
            started.building.add(bench.set_up(experiment, seed, device))
            if seed == combination.seeds[0]:
                work, started.origin = _work_folder(bench.holds, folder), _origin(bench)
            started.seeds.append(jobs := _jobs(experiment, seed, work / str(seed), folder.absolute()))
            undone = [job for job in jobs if not job.done]
            if len(undone) < len(jobs):
                say(f"{combination.id}: {len(jobs) - len(undone)} of {len(jobs)} fits are already done.")
            if undone:
                hand_out(seed, undone)
    finally:
        bench.clear()
    return started


def _origin(bench: Bench) -> dict[str, Any]:
    backbone = bench.trainer.supply.backbone
    return {"backbone_licence": backbone.licence, "base_models": [p.hub_id for p in backbone.parts if p.hub_id]}
