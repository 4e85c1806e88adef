"""The parts of a fit that need gradients: a neural head, and fine-tuning."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.data.splits import Rows
from zoo.linalg import single_threaded_blas
from zoo.models.features import FeatureExtractor
from zoo.models.head import Head
from zoo.models.torch_encoder import TorchEncoder
from zoo.parallel import chunks
from zoo.training.data import TrainingData
from zoo.training.features import FeatureStore
from zoo.training.loop import Loop, seed_torch
from zoo.training.objective import Objective
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.settings import TrainSettings
from zoo.training.trainable import Trainable
from zoo.training.trainer import Fitted, Trainer

Log = Callable[[dict[str, float], int], None]


def new_head(trainer: Trainer) -> Head:
    store = trainer.store
    seed_torch(store.seed, store.device)
    head = trainer.heads.create(trainer.head_spec, store.shape, len(store.corpus.dataset.labels))
    return head.in_torch().to(store.device)


def _tunable(store: FeatureStore, head: Head) -> Trainable:
    """With a copy of the backbone, so that the store's stays frozen."""
    backbone = copy.deepcopy(store.extractors[0].encoder.in_torch().backbone)
    backbone.unfreeze(store.settings.unfreeze)
    backbone.checkpointing = store.settings.checkpointing
    return Trainable(head, backbone, store.cut, store.specs[0].pretrained)


def _loop(
    store: FeatureStore, trainable: Trainable, settings: TrainSettings, objective: Objective, processes: ProcessGroup
) -> tuple[Loop, TrainingData]:
    feeds = trainable.head.needs if trainable.backbone is None else "hidden" if trainable.start else "windows"
    loop = Loop(trainable, settings, objective, processes, store.specs[0].batch)
    return loop, TrainingData(store, feeds, objective.target)


@dataclass
class GradientFit:
    """It brings `fitted` up to date. `last_epoch` is the folds' best, for a final model that has no validation."""

    trainer: Trainer
    fitted: Fitted
    train: Rows
    validation: Rows
    checkpoints: Path
    title: str
    last_epoch: float | None
    log: Log

    def _run(self, trainable: Trainable, settings: TrainSettings, stage: str, processes: ProcessGroup) -> None:
        fitted, objective = self.fitted, self.trainer.objective(self.train, settings)
        loop, examples = _loop(self.trainer.store, trainable, settings, objective, processes)
        loop.on_epoch = lambda own: self.log(
            {f"{stage}/{name}": value for name, value in own.items() if name != "epoch"}, int(own["epoch"])
        )
        last = round(self.last_epoch) if self.last_epoch is not None and loop.keeps_best else None
        with single_threaded_blas():
            state = loop.run(examples, self.train, self.validation, self.checkpoints / f"{stage}.pt", self.title, last)
        fitted.history, fitted.calibration["best_epoch"] = state.history, state.best_epoch if state.best else None
        fitted.resumed_s += loop.resumed_s
        fitted.inner = self.validation
        if len(self.validation):
            fitted.inner_logits = loop.validate(examples, objective.validated(self.validation))[0].numpy()
        trainable.eval()

    def train_head(self) -> None:
        store, settings, head = self.trainer.store, self.trainer.settings, self.fitted.model.head.in_torch()
        epoch = self.trainer.objective(self.train, settings).epoch(self.train, np.random.default_rng(store.seed))
        batches = chunks(store.of_clips(np.unique(epoch), head.needs), 64)
        head.standardise_on(torch.from_numpy(np.vstack(some)) for some in batches)
        if not settings.frozen:
            shared = settings.model_dump(include={"class_weights", "device"})
            settings = TrainSettings(**head.frozen_training, **shared)
        self._run(Trainable(head), settings, "head", ALONE)

    def fine_tune(self) -> None:
        store, model = self.trainer.store, self.fitted.model
        model.head = model.head.in_torch().to(store.device)
        trainable: Any = _tunable(store, model.head)
        self._run(trainable, store.settings, "backbone", self.trainer.processes)
        model.extractors = [FeatureExtractor(store.fronts[0], TorchEncoder(store.specs[0], trainable.backbone))]


def trial_loop(trainer: Trainer, train: Rows) -> tuple[Loop, TrainingData]:
    """A fine-tuning of a copy that is thrown away, for timing."""
    store, settings = trainer.store, trainer.settings
    return _loop(store, _tunable(store, new_head(trainer)), settings, trainer.objective(train, settings), ALONE)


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
