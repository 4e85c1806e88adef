"""Making a training loop for a trainer's head or backbone, and timing one."""

import copy
import time
from typing import Any

import numpy as np

from zoo.data.splits import Rows
from zoo.evaluation.calibration import fit_temperature
from zoo.linalg import single_threaded_blas
from zoo.models.head import Head
from zoo.training.data import TrainingData
from zoo.training.loop import Loop, seed_torch
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.trainable import Trainable
from zoo.training.trainer import Fitted, Trainer

LONG_CLIP_S = 10  # A backbone's `batch` is for clips of this length, and more of shorter ones fit.


def new_head(trainer: Trainer) -> Head:
    seed_torch(trainer.seed, trainer.store.device)
    return trainer.create_head().in_torch().to(trainer.store.device)


def _loop(trainer: Trainer, trainable: Trainable, train: Rows, processes: ProcessGroup) -> tuple[Loop, TrainingData]:
    store, head, objective = trainer.store, trainable.head, trainer.objective(train)
    feeds = head.needs if trainable.backbone is None else "hidden" if trainable.start else "windows"
    front = store.fronts[0]
    clip_s = max(front.least / front.rate, np.quantile(store.corpus.seconds[train], 0.9) * front.cleanup.slow_down)
    clips_at_once = store.specs[0].batch * max(1, int(LONG_CLIP_S / clip_s))
    loop = Loop(trainable, trainer.settings, objective, processes, clips_at_once)
    return loop, TrainingData(store, feeds, objective.target, head.segments)


def head_loop(trainer: Trainer, head: Head, train: Rows) -> tuple[Loop, TrainingData]:
    return _loop(trainer, Trainable(head), train, ALONE)


def tuning_loop(trainer: Trainer, head: Head, train: Rows, processes: ProcessGroup) -> tuple[Loop, TrainingData]:
    """With a copy of the backbone, so that the store's stays frozen."""
    store = trainer.store
    backbone = copy.deepcopy(store.extractors[0].encoder.in_torch().backbone)
    backbone.unfreeze(store.settings.unfreeze)
    backbone.checkpointing = store.settings.checkpointing
    trainable = Trainable(head.to(store.device), backbone, store.cut, store.specs[0].pretrained)
    return _loop(trainer, trainable, train, processes)


def softening_temperature(fitted: Fitted, train: Rows, label_smoothing: float) -> float:
    """It makes a classifier as sure as smoothed labels allow. Otherwise fine-tuning bends the backbone to that end."""
    trainer: Any = fitted.trainer
    if trainer.multi_label or not label_smoothing:
        return 1.0
    logits, truth = trainer.logits(fitted.model.head, train), trainer.corpus.dataset.targets[train]
    return fit_temperature(logits, truth, False, label_smoothing)[0]


def trial_loop(trainer: Trainer, train: Rows) -> tuple[Loop, TrainingData]:
    """A fine-tuning that is thrown away, for timing."""
    return tuning_loop(trainer, new_head(trainer), train, ALONE)


def seconds_per_clip(trainer: Trainer, train: Rows) -> float:
    """From the last of a few steps, since the first ones also start workers, compile kernels and allocate."""
    loop, examples = trial_loop(trainer, train)
    size, steps = min(2 * loop.micro_batch, trainer.settings.batch_size), 2 if loop.device.type == "cpu" else 4
    loop.settings = loop.settings.model_copy(update={"batch_size": size})
    times: list[float] = []
    rows = np.resize(np.random.default_rng(0).permutation(train), size * steps)
    with single_threaded_blas():
        loop.steps(examples, rows, 1, np.random.default_rng(0), lambda _: times.append(time.perf_counter()))
    return (times[-1] - times[-2]) / size
