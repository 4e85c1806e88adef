"""The unit of work: one combination, seed and fold. Its result is one file, written atomically."""

import json
import shutil
from collections.abc import Sequence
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
from zoo.store.atomic import DAMAGED_ARRAYS, write_arrays
from zoo.store.saved import is_whole
from zoo.training.ledger import Bill
from zoo.training.trainer import Lessons, Trainer


@dataclass
class Outcome:
    probabilities: NDArray[np.float32]
    decisions: NDArray[np.bool_]
    inner: Rows  # The training clips that were held out inside the fold, and the loss on each.
    inner_loss: NDArray[np.float32]
    cost: Cost
    notes: dict[str, Any]


@dataclass(frozen=True)
class Job:
    """`place` is where its result goes; `model`, if given, is where it saves what it fitted.

    The final model has no held-out clips, and takes its lessons from the `teachers`, which must be done first.
    """

    title: str
    fold: Fold
    place: Path
    model: Path | None
    teachers: tuple["Job", ...] = ()

    def outcome(self) -> Outcome:
        with self.place.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        notes = json.loads(str(arrays.pop("notes")))
        return Outcome(**arrays, cost=Cost(**notes.pop("cost")), notes=notes)

    @property
    def done(self) -> bool:
        try:
            self.outcome()
        except DAMAGED_ARRAYS:
            return False
        return self.model is None or is_whole(self.model)


def _pooled_lessons(folds: Sequence[Outcome]) -> Lessons:
    """The median of what the folds learnt from their validation clips."""

    def median(name: str) -> Any:
        values = [fold.notes[name] for fold in folds if fold.notes[name]]
        return np.median(values, axis=0).tolist() if values else None

    epoch = median("best_epoch")
    return Lessons(median("temperature"), median("thresholds"), epoch and round(epoch))


def run_job(job: Job, trainer: Trainer, meter: Meter, features: Bill) -> None:
    checkpoints, supply = job.place.with_suffix(".checkpoints"), trainer.supply
    borrowed = _pooled_lessons([teacher.outcome() for teacher in job.teachers]) if job.teachers else None
    supply.fit_window(job.fold.train)
    with meter.measuring() as cost, torch.random.fork_rng(devices=[]):
        fitted = trainer.fit(job.fold, checkpoints, job.title, borrowed)
        probabilities = trainer.predict(fitted.classifier, job.fold.test)
        if job.model:
            trainer.familiarise(fitted.classifier, job.fold.train)
        if not trainer.team.leads:
            return
        if job.model:
            fitted.classifier.save(job.model)
    cost.add(features.cost)
    cost.wall_s += fitted.resumed_s
    config, truth = fitted.classifier.config, trainer.corpus.dataset.targets[fitted.inner]
    device = torch.cuda.get_device_name(supply.device) if supply.device.type == "cuda" else supply.device.type
    notes = {
        **asdict(fitted.lessons),
        "window_s": config.window_s,
        "cached_views": supply.views,
        "cache_hit": features.reused,
        "shared_s": features.shared_s,
        "device": device if trainer.team.size == 1 else f"{trainer.team.size} x {device}",
        "history": fitted.history,
        "cost": asdict(cost),
    }
    arrays = {
        "probabilities": probabilities,
        "decisions": decide(probabilities, config.thresholds),
        "inner": fitted.inner,
        "inner_loss": log_loss(fitted.inner_logits / config.temperature, truth, config.multi_label),
    }
    write_arrays(job.place, arrays | {"notes": json.dumps(notes)})
    shutil.rmtree(checkpoints, ignore_errors=True)
