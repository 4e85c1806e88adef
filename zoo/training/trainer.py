"""From a fold's training audio to a calibrated model. Nothing held out is looked at before `predict`."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from zoo.audio.training_range import TrainingRange, peak_db
from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.errors import AudioError
from zoo.evaluation.held_out import Predictions
from zoo.models.device import seed_torch
from zoo.models.extraction import clips_per_group, extract
from zoo.models.head import Head
from zoo.models.predictor import Predictor
from zoo.parallel import chunks
from zoo.registry import Registry
from zoo.training.choice import Choice
from zoo.training.data import TrainingData
from zoo.training.features import FeatureStore
from zoo.training.loop import Loop
from zoo.training.objective import Objective
from zoo.training.probe import Array
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.settings import TrainSettings
from zoo.training.trainable import Trainable

NOT_FINITE = "The model's scores are not finite. Try a lower train.lr, or train.precision=fp32."
Model = TypeVar("Model", bound=Predictor)
# What a fit learnt from its validation audio. The final model takes this from the folds, and trains on all.
Calibration = dict[str, Any]


def median_of(folds: Sequence[Calibration], name: str) -> Any:
    values = [fold[name] for fold in folds if fold[name] is not None]
    return np.median(values, axis=0).tolist() if values else None


@dataclass
class Fitted(Generic[Model]):
    """`inner` are the training examples that the model, or a twin of it, did not learn from."""

    model: Model
    inner: Rows = field(default_factory=lambda: NO_ROWS)
    inner_logits: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    inner_loss: Any = field(default_factory=lambda: np.zeros(0, np.float32))
    calibration: Calibration = field(default_factory=lambda: {"best_epoch": None})
    history: list[dict[str, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    resumed_s: float = 0.0


class Trainer(Generic[Model]):
    """One combination and seed. The store's backbone stays frozen; the `processes` fine-tune a copy.

    Each learning task has a subclass.
    """

    heads: Registry

    def __init__(self, store: FeatureStore, head: dict[str, Any], processes: ProcessGroup = ALONE) -> None:
        self.store, self.head_spec, self.head_class = store, head, self.heads.component(head["name"])
        self.corpus, self.settings, self.seed = store.corpus, store.settings, store.seed
        self.processes = ALONE if self.settings.frozen else processes

    def _objective(self, train: Rows, settings: TrainSettings) -> Objective:
        raise NotImplementedError

    def _set_aside(self, train: Rows, head: Head) -> Rows:
        """The examples to validate on, where the data has none of its own."""
        raise NotImplementedError

    def _new_model(self, head: Head, train: Rows) -> Model:
        raise NotImplementedError

    def _solve(self, fitted: Fitted[Model], train: Rows, validation: Rows) -> bool:
        """Fits the head in closed form, if it has one."""
        return False

    def _calibrate(self, fitted: Fitted[Model], borrowed: Calibration) -> Calibration:
        """Settles how scores become decisions: on the `inner` examples, or without any as `borrowed` says."""
        raise NotImplementedError

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        raise NotImplementedError

    def with_backbone_for(self, fold: Fold) -> tuple["Trainer[Model]", Choice | None]:
        return self, None

    def complete(self, fitted: Fitted[Model], train: Rows) -> None:
        """Adds what only a model that is to be saved needs, and the warnings that are about that model."""

    def predict(self, model: Model, rows: Rows) -> Predictions:
        raise NotImplementedError

    @property
    def device_name(self) -> str:
        device = self.store.device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        return name if self.processes.size == 1 else f"{self.processes.size} x {name}"

    def _new_head(self) -> Head:
        seed_torch(self.seed, self.store.device)
        return self.heads.create(self.head_spec, self.store.shape, len(self.corpus.dataset.labels)).to(
            self.store.device
        )

    def _loop(
        self, trainable: Trainable, settings: TrainSettings, train: Rows, processes: ProcessGroup
    ) -> tuple[Loop, TrainingData]:
        feeds = trainable.head.needs if trainable.backbone is None else "hidden" if trainable.start else "windows"
        objective = self._objective(train, settings)
        return Loop(trainable, settings, objective, processes), TrainingData(self.store, feeds, objective.target)

    def _tuner(self, head: Head) -> Trainable:
        backbone = copy.deepcopy(self.store.backbone)
        backbone.unfreeze(self.settings.unfreeze)
        backbone.checkpointing = self.settings.checkpointing
        return Trainable(head, backbone, self.store.cut)

    def _standardise(self, head: Head, train: Rows) -> None:
        rows = np.unique(self._objective(train, self.settings).epoch(train, np.random.default_rng(self.seed)))
        examples = chunks((self.store.get((int(row), 0), head.needs) for row in rows), 64)
        head.standardise_on(torch.cat([x.reshape(-1, x.shape[-1]) for x in some]) for some in examples)

    def _training_range(self, rows: Rows) -> TrainingRange | None:
        infos = [self.corpus.audio_info[row] for row in rows]
        if not (heard := [info for info in infos if info.peak]):
            return None
        bandwidths = [info.bandwidth_hz for info in heard]
        return TrainingRange(
            min_peak_db=round(peak_db(min(info.peak for info in heard)), 1),
            max_peak_db=round(peak_db(max(info.peak for info in heard)), 1),
            min_sample_rate=min(info.rate for info in infos),
            min_bandwidth_hz=min(bandwidths),
            bandwidth_hz=min(
                float(np.quantile(bandwidths, 0.75, method="lower")), self.store.backbone.highest_input_hz
            ),
        )

    def fit(
        self,
        fold: Fold,
        checkpoints: Path,
        title: str,
        folds: Sequence[Calibration] = (),
        log: Callable[[dict[str, float], int], None] = lambda *_: None,
    ) -> Fitted[Model]:
        """A final model is calibrated by the `folds`. `log` gets each epoch's figures and its number."""
        backbone, frozen, head = self.store.backbone, self.settings.frozen, self._new_head()
        train, validation = fold.train, fold.validation
        if self.settings.validation and not (len(validation) or folds):
            validation = self._set_aside(train, head)
            train = np.setdiff1d(train, validation)
        fitted, epoch = Fitted(self._new_model(head, train)), median_of(folds, "best_epoch")
        fitted.model.config.training_range = self._training_range(np.concatenate([fold.train, fold.validation]))

        def train_with(trainable: Trainable, settings: TrainSettings, stage: str, processes: ProcessGroup) -> None:
            loop, examples = self._loop(trainable, settings, train, processes)
            loop.on_epoch = lambda own: log(
                {f"{stage}/{k}": v for k, v in own.items() if k != "epoch"}, int(own["epoch"])
            )
            last = round(epoch) if epoch is not None and loop.keeps_best else None
            state = loop.run(examples, train, validation, checkpoints / f"{stage}.pt", title, last)
            fitted.history, fitted.calibration["best_epoch"] = state.history, state.best_epoch if state.best else None
            fitted.resumed_s += loop.resumed_s
            fitted.inner = validation
            if len(validation):
                fitted.inner_logits = loop.validate(examples, loop.objective.validated(validation))[0].numpy()

        # A head that starts at random would tear up a pretrained backbone, so it is fitted first.
        if (frozen or backbone.pretrained) and self.processes.is_main:
            self._standardise(head, train)
            if not self._solve(fitted, train, fold.validation):
                shared = self.settings.model_dump(include={"class_weights", "device"})
                settings = self.settings if frozen else TrainSettings(**head.frozen_training, **shared)
                train_with(Trainable(head), settings, "head", ALONE)
        if not frozen:
            trainable = self._tuner(head)
            train_with(trainable, self.settings, "backbone", self.processes)
            fitted.model.backbone = trainable.backbone or backbone
        fitted.model.to(self.store.device)
        fitted.calibration |= self._calibrate(fitted, self._median(folds) if folds else {})
        return fitted

    def _features(self, model: Model, rows: Rows, needs: str) -> Iterator[torch.Tensor]:
        """A tuned backbone processes the clips just as the saved model will."""
        backbone = model.backbone
        if backbone is self.store.backbone:
            yield from (self.store.get((int(row), 0), needs) for row in rows)
            return
        groups = chunks((self.store.inputs(int(row)) for row in rows), clips_per_group(backbone))
        for features in extract(backbone, groups, [needs]):
            if isinstance(features, AudioError):
                raise features
            yield features[needs]

    def trial_loop(self, train: Rows) -> tuple[Loop, TrainingData]:
        """A fine-tuning of a copy that is thrown away, for timing."""
        self.store.fit_window(train)
        return self._loop(self._tuner(self._new_head()), self.settings, train, ALONE)

    def seconds_per_clip(self, train: Rows) -> float:
        """From the last of a few steps, since the first ones also start workers, compile kernels and allocate."""
        loop, examples = self.trial_loop(train)
        size, steps = min(2 * loop.micro_batch, self.settings.batch_size), 2 if loop.device.type == "cpu" else 4
        loop.settings = loop.settings.model_copy(update={"batch_size": size})
        times: list[float] = []
        rows = np.resize(np.random.default_rng(0).permutation(train), size * steps)
        loop.steps(examples, rows, 1, np.random.default_rng(0), lambda _: times.append(time.perf_counter()))
        return (times[-1] - times[-2]) / size
