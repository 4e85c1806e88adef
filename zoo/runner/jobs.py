"""The unit of work: one combination, seed and fold. Its result is one file, written atomically."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.data.splits import Fold
from zoo.evaluation.cost import Cost, Meter
from zoo.evaluation.held_out import decide
from zoo.store.atomic import write_arrays
from zoo.training.trainer import Trainer


@dataclass(frozen=True)
class Job:
    """`place` is where its result goes; `model`, if given, is where it saves what it fitted."""

    title: str
    fold: Fold
    place: Path
    model: Path | None

    @property
    def done(self) -> bool:
        return self.place.exists() and (self.model is None or (self.model / "config.json").exists())


@dataclass
class Outcome:
    probabilities: NDArray[np.float32]
    decisions: NDArray[np.bool_]
    cost: Cost
    notes: dict[str, Any]


def run_job(job: Job, trainer: Trainer, meter: Meter) -> None:
    checkpoints, classes = job.place.with_suffix(".checkpoints"), len(trainer.corpus.dataset.labels)
    cost = trainer.prepare(job.fold, meter)
    with meter.measuring() as own, torch.random.fork_rng(devices=[]):
        fitted = trainer.fit(job.fold, checkpoints, job.title)
        probabilities = np.zeros((0, classes), np.float32)
        if len(job.fold.test):
            probabilities = trainer.predict(fitted.classifier, job.fold.test)
        if job.model:
            fitted.classifier.save(job.model)
    cost.add(own)
    cost.wall_s += fitted.resumed_s
    config = fitted.classifier.config
    notes = {
        "history": fitted.history,
        "temperature": config.temperature if len(fitted.inner) else None,
        "window_s": config.window_s,
        "cache_hit": trainer.reused,
        "cost": asdict(cost),
    }
    decisions = decide(probabilities, config.thresholds)
    write_arrays(job.place, {"probabilities": probabilities, "decisions": decisions, "notes": json.dumps(notes)})
    shutil.rmtree(checkpoints, ignore_errors=True)


def outcome(job: Job) -> Outcome:
    with np.load(job.place) as stored:
        notes = json.loads(str(stored["notes"]))
        return Outcome(stored["probabilities"], stored["decisions"], Cost(**notes.pop("cost")), notes)
