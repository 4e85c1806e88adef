"""A fit that needs gradients: of a neural head, or of the backbone too.

Validation clips are set aside first. They decide what is worth keeping, and calibrate it. Then they are learnt from.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.evaluation.uncertainty import standard_error
from zoo.linalg import single_threaded_blas
from zoo.models.head import Head
from zoo.models.heads.ensemble import Ensemble
from zoo.models.linear import Linear
from zoo.parallel import chunks
from zoo.training.data import TrainingData
from zoo.training.ensemble import add_linear
from zoo.training.loop import Loop
from zoo.training.settings import SHARED_WITH_HEAD, TrainSettings
from zoo.training.setup import head_loop, new_head, softening_temperature, tuning_loop
from zoo.training.trainer import Calibration, Fitted, Trainer

# Standard errors by which fine-tuning must lower the validation loss. Few, since it is judged when only half done.
LEAST_GAIN = 0.5


def _helps(tuned: Fitted, frozen: Fitted) -> bool:
    shared, ours, theirs = np.intersect1d(tuned.inner, frozen.inner, return_indices=True)
    if not (len(tuned.inner_loss) and len(frozen.inner_loss)):
        return False
    gains = frozen.inner_loss[theirs] - tuned.inner_loss[ours]
    errors = (standard_error(gains, own) for own in (tuned.trainer.corpus.group_ids[shared], shared))
    return bool(gains.mean() > LEAST_GAIN * max(errors))


def _with_validation_of(twin: Fitted, fitted: Fitted) -> Fitted:
    """For a model that has also learnt the clips on which its `twin` was validated."""
    if not len(fitted.inner):
        fitted.inner, fitted.inner_loss, fitted.warnings = twin.inner, twin.inner_loss, twin.warnings
    fitted.calibration = twin.calibration | fitted.calibration
    return fitted


@dataclass
class GradientFit:
    """A final model has no validation, and is as the folds have `decided`.

    All the processes share the fine-tuning and the extraction. The first alone fits heads, and the others get None.
    """

    trainer: Trainer
    fold: Fold
    decided: Calibration
    checkpoints: Path
    title: str
    log: Callable[[dict[str, float], int], None]

    def __post_init__(self) -> None:
        self._settings, self._processes = self.trainer.settings, self.trainer.processes
        self._train, self._validation = self.fold.train, self.fold.validation
        if self._settings.validation and not (len(self._validation) or self.decided):
            self._validation = self.trainer.set_aside(self._train)
            self._train = np.setdiff1d(self._train, self._validation)
        # The data's own validation part is never learnt from, nor is one that stops the training.
        self._learns_validation = len(self._train) < len(self.fold.train) and not self._settings.patience
        self._history: list[dict[str, float]] = []
        self._resumed_s: dict[str, float] = {}

    def _run(self, loop: Loop, data: TrainingData, train: Rows, validation: Rows, stage: str, last: int | None) -> Any:
        """Returns the best epoch, if it stopped early."""
        part = "backbone" if loop.trainable.backbone else stage
        loop.on_epoch = lambda own: self.log(
            {f"{part}/{name}": value for name, value in own.items() if name != "epoch"}, int(own["epoch"])
        )
        if loop.settings.patience and self.decided.get("best_epoch"):
            last = round(self.decided["best_epoch"])
        with single_threaded_blas():
            state = loop.run(data, train, validation, self.checkpoints / f"{stage}.pt", self.title, last)
        loop.trainable.eval()
        self._resumed_s[part] = loop.resumed_s
        if part != "refit":
            self._history = state.history
        return state.best_epoch if state.best else None

    def _neural(self, trainer: Trainer, train: Rows, validation: Rows, stage: str) -> Fitted:
        fitted = trainer.with_head(head := new_head(trainer), train)
        loop, data = head_loop(trainer, head, train)
        epoch = loop.objective.epoch(train, np.random.default_rng(trainer.seed))
        batches = chunks(trainer.store.of_clips(np.unique(epoch), head.needs), 64)
        head.standardise_on(torch.from_numpy(np.vstack(some)) for some in batches)
        fitted.calibration["best_epoch"] = self._run(loop, data, train, validation, stage, None)
        trainer.validate(fitted, validation)
        return fitted

    def _on_frozen(self, trainer: Trainer, train: Rows, validation: Rows, decided: Calibration, stage: str) -> Fitted:
        if decided.get("network_share") == 0:
            trainer = trainer.on(trainer.store, "linear")
        if trainer.is_linear:
            fitted = trainer.solve(train, validation, {})
        else:
            fitted = self._neural(trainer, train, validation, stage)
        if trainer.adds_linear:
            fitted = add_linear(fitted, trainer.on(trainer.store, "linear").solve(train, validation, {}), decided)
        fitted.trainer.calibrate(fitted, decided)
        return fitted

    def _frozen_on_all(self, twin: Fitted) -> Fitted:
        if not self._learns_validation:
            return twin
        decided = {} if twin.trainer.is_linear else twin.calibration  # That one has inner folds of its own.
        return _with_validation_of(twin, self._on_frozen(twin.trainer, self.fold.train, NO_ROWS, decided, "refit"))

    def _head_settings(self) -> TrainSettings:
        shared = self._settings.model_dump(include=SHARED_WITH_HEAD)
        return TrainSettings(**{**self.trainer.head_class.frozen_training, **shared})

    def _on_tuned(self, origin: Trainer, loop: Loop, fold: Fold, decided: Calibration) -> Fitted | None:
        """The backbone as it now is, under the head that it was tuned with. A linear one is solved anew."""
        assert loop.trainable.backbone
        weights = {name: value.copy() for name, value in loop.trainable.backbone.stored_arrays().items()}
        head, store = loop.trainable.head, self.trainer.store.after_tuning(self._head_settings(), weights)
        store.prepare(fold, head.needs, self._processes)
        if not self._processes.is_main:
            return None
        trainer = origin.on(store)
        if trainer.is_linear:
            fitted = trainer.solve(fold.train, fold.validation, decided)
        else:
            fitted = trainer.with_head(copy.deepcopy(head.network if isinstance(head, Ensemble) else head), fold.train)
            trainer.validate(fitted, fold.validation)
        if isinstance(head, Ensemble):
            linear = trainer.on(store, "linear").solve(fold.train, fold.validation, decided)
            fitted = linear if decided.get("network_share") == 0 else add_linear(fitted, linear, decided)
        fitted.trainer.calibrate(fitted, decided)
        fitted.calibration["tuned"] = True
        return fitted

    def _before_tuning(self) -> Fitted | None:
        """A head that starts at random would tear up a pretrained backbone, so it is fitted first."""
        if not self.trainer.store.specs[0].pretrained:
            return None
        store = self.trainer.store.before_tuning(self._head_settings())
        store.prepare(self.fold, self.trainer.needs, self._processes)
        if not self._processes.is_main:
            return None
        frozen = self._on_frozen(self.trainer.on(store), self._train, self._validation, self.decided, "head")
        frozen.calibration["tuned"] = False
        return frozen

    def _start_tuning(self, frozen: Fitted | None) -> tuple[Loop, TrainingData]:
        head: Head | None = None
        temperature = 1.0
        if frozen:
            head = copy.deepcopy(frozen.model.head.in_torch()).cpu()
            if isinstance(frozen.model.head, Linear | Ensemble):
                temperature = softening_temperature(frozen, self._train, self._settings.label_smoothing)
        head, temperature = self._processes.broadcast((head, temperature))
        loop, data = tuning_loop(self.trainer, head or new_head(self.trainer), self._train, self._processes)
        loop.trainable.temperature = temperature
        return loop, data

    def _fine_tuned(self) -> Fitted | None:
        frozen = self._before_tuning()
        if self.decided.get("tuned") is False:
            return frozen
        loop, data = self._start_tuning(frozen)
        origin = frozen.trainer if frozen else self.trainer
        halfway = math.ceil(self._settings.epochs / 2) if self._learns_validation else None
        best_epoch = self._run(loop, data, self._train, self._validation, "backbone", halfway)
        test = NO_ROWS if self._learns_validation else self.fold.test
        tuned = self._on_tuned(origin, loop, Fold(self.fold.name, self._train, test, self._validation), self.decided)
        is_harmful = bool(tuned and frozen and len(self._validation) and not _helps(tuned, frozen))
        is_harmful = self._processes.broadcast(is_harmful)
        if tuned:
            tuned.calibration["best_epoch"] = best_epoch
            if is_harmful or self._learns_validation:
                tuned.trainer.store.discard_if_tuned()
        if is_harmful:
            return frozen and self._frozen_on_all(frozen)
        if not self._learns_validation:
            return tuned
        self._run(loop, data, self.fold.train, NO_ROWS, "backbone on all", None)
        fitted = self._on_tuned(origin, loop, self.fold, tuned.calibration if tuned else {})
        return tuned and fitted and _with_validation_of(tuned, fitted)

    def run(self) -> Fitted | None:
        fitted: Fitted | None
        if self._settings.frozen:
            twin = self._on_frozen(self.trainer, self._train, self._validation, self.decided, "head")
            fitted = self._frozen_on_all(twin)
        else:
            fitted = self._fine_tuned()
        if fitted and fitted.trainer.is_linear and not self.trainer.is_linear:
            fitted.calibration["network_share"] = 0.0
        return fitted and replace(fitted, history=self._history, resumed_s=sum(self._resumed_s.values()))
