"""The unit of work: one combination, seed and fold. Its result is one file, written atomically."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.data.splits import Fold, Rows
from zoo.evaluation.calibration import log_loss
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
    inner: Rows  # The training clips that were held out inside the fold, and the loss on each.
    inner_loss: NDArray[np.float32]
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
    truth = trainer.corpus.dataset.targets[fitted.inner]
    arrays = {
        "probabilities": probabilities,
        "decisions": decide(probabilities, config.thresholds),
        "inner": fitted.inner,
        "inner_loss": log_loss(fitted.inner_logits / config.temperature, truth, config.multi_label),
    }
    write_arrays(job.place, arrays | {"notes": json.dumps(notes)})
    shutil.rmtree(checkpoints, ignore_errors=True)


def outcome(job: Job) -> Outcome:
    with np.load(job.place) as stored:
        arrays = dict(stored)
    notes = json.loads(str(arrays.pop("notes")))
    return Outcome(**arrays, cost=Cost(**notes.pop("cost")), notes=notes)
