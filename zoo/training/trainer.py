"""From a fold's training clips to a calibrated classifier. No held-out clip is looked at before `predict`."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.data.splits import NO_ROWS, Fold, Rows, inner_parts
from zoo.errors import AudioError, ZooError
from zoo.evaluation.balance import is_unbalanced
from zoo.evaluation.calibration import fit_temperature, fit_thresholds
from zoo.models.auto import Auto
from zoo.models.classifier import HEAD_BATCH, Classifier, configure
from zoo.models.device import seed_torch
from zoo.models.extraction import clips_per_group, extract
from zoo.models.head import Head
from zoo.models.heads.linear import Linear
from zoo.parallel import chunks
from zoo.registry import heads
from zoo.training.choice import Choice, choose
from zoo.training.data import TrainingData
from zoo.training.features import FeatureStore
from zoo.training.loop import Loop
from zoo.training.probe import Array, ProbeRows, fit_probe, gather
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.settings import FINE_TUNING, TrainSettings
from zoo.training.trainable import Trainable

INNER_FOLDS = 4
# Familiarity is learnt from about this many clips at most, shared evenly among the classes.
FAMILIAR_CLIPS, FAMILIAR_EACH_AT_LEAST = 3000, 10
LOUDEST_SILENCE = 0.005  # -46 dBFS, however loud the training clips are: a microphone's hiss, and no more.


@dataclass
class Calibration:
    """What a fit learnt from its validation clips. The final model takes these from the folds, and trains on all."""

    temperature: float | None = None
    thresholds: list[float] | None = None
    best_epoch: int | None = None


@dataclass
class Fitted:
    """`inner` are the training clips that the model, or a twin of it, did not learn from."""

    classifier: Classifier
    inner: Rows
    inner_logits: Array
    calibration: Calibration = field(default_factory=Calibration)
    history: list[dict[str, float]] = field(default_factory=list)
    resumed_s: float = 0.0


class Trainer:
    """One combination and seed. The store's backbone stays frozen; the `processes` fine-tune a copy."""

    def __init__(self, store: FeatureStore, head: dict[str, Any], processes: ProcessGroup = ALONE) -> None:
        self.store, self.head_spec, self.head_class = store, head, heads.component(head["name"])
        self.corpus, self.settings, self.seed = store.corpus, store.settings, store.seed
        self.multi_label, self.processes = self.corpus.dataset.multi_label, ALONE if self.settings.frozen else processes

    @property
    def device_name(self) -> str:
        device = self.store.device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        return name if self.processes.size == 1 else f"{self.processes.size} x {name}"

    def _new_head(self) -> Head:
        seed_torch(self.seed, self.store.device)
        return heads.create(self.head_spec, self.store.shape, len(self.corpus.dataset.labels)).to(self.store.device)

    def _balances(self, train: Rows) -> bool:
        """Multi-label data has a threshold for each class, which serves the same end."""
        if self.settings.class_weights == "auto":
            return not self.multi_label and is_unbalanced(self.corpus.dataset.targets[train])
        return self.settings.class_weights == "balanced"

    def _class_weights(self, train: Rows) -> Array:
        counts = self.corpus.dataset.targets[train].sum(axis=0)
        if not self._balances(train):
            return np.ones(len(counts), np.float32)
        even = len(train) - counts if self.multi_label else counts[counts > 0].mean()
        return (np.maximum(even, 1) / np.maximum(counts, 1)).astype(np.float32)

    def _probe_rows(self, store: FeatureStore, head: Head, train: Rows, validation: Rows, copies: int) -> ProbeRows:
        """The data's own validation clips, if it has any, stand in for the inner folds."""
        inner = inner_parts(self.corpus, train, [1] * INNER_FOLDS, self.seed)
        rows = gather(store, head, train, np.full_like(inner, -1) if len(validation) else inner, validation, copies)
        if self._balances(train):
            rarity = (rows.targets * torch.from_numpy(self._class_weights(train))).amax(dim=1)
            rows.weights, rows.balanced = rows.weights * torch.where(rarity > 0, rarity, 1), True
        return rows

    def _probe(self, head: Linear, train: Rows, validation: Rows) -> tuple[Rows, Array]:
        copies = 1 + max(self.store.views, self.settings.views * self.store.pipeline.mixes)
        widths = [stop - start for start, stop in head.spans] if head.spans else self.store.widths(int(train[0]))
        best = fit_probe(head, self._probe_rows(self.store, head, train, validation, copies), widths, self.seed)
        return best.clips, best.logits

    def with_backbone_for(self, fold: Fold) -> tuple["Trainer", Choice | None]:
        """Itself; or for `backbone: auto`, a trainer for what does best on a sample of the fold's training clips."""
        if not isinstance(auto := self.store.backbone, Auto):
            return self, None

        def rows_of(store: FeatureStore, clips: Rows) -> ProbeRows:
            return self._probe_rows(store, Head(store.shape.pooled), clips, NO_ROWS, 1)

        may_join = self.settings.frozen and self.head_class.needs == "pooled"
        choice = self.processes.broadcast(choose(self.store, fold.train, rows_of, may_join))
        chosen = self.store.with_parts([auto.built[name] for name in choice.names])
        lr = self.settings.lr or {**FINE_TUNING, **chosen.backbone.fine_tuning}["lr"]
        chosen.settings = self.settings.model_copy(update={"lr": lr})
        chosen.fill_for(chosen.items_for(fold), self.head_class.needs)
        return Trainer(chosen, self.head_spec, self.processes), choice

    def _soften(self, head: Linear, train: Rows) -> None:
        """Makes a probe as sure as smoothed labels allow. Otherwise fine-tuning bends the backbone to that end."""
        if self.settings.frozen or self.multi_label or not self.settings.label_smoothing:
            return
        with torch.no_grad():
            clips = chunks((self.store.get((int(row), 0), "pooled") for row in train), HEAD_BATCH)
            logits = torch.cat([head.of_clips(some) for some in clips]).cpu().numpy()
            truth = self.corpus.dataset.targets[train]
            temperature, _ = fit_temperature(logits, truth, False, self.settings.label_smoothing)
            for parameter in head.layer.parameters():
                parameter.div_(temperature)

    def _loop(
        self, trainable: Trainable, settings: TrainSettings, train: Rows, processes: ProcessGroup
    ) -> tuple[Loop, TrainingData]:
        feeds = trainable.head.needs if trainable.backbone is None else "hidden" if trainable.start else "windows"
        loop = Loop(trainable, settings, self._class_weights(train), self.multi_label, processes)
        return loop, TrainingData(self.store, feeds)

    def _tuner(self, head: Head) -> Trainable:
        backbone = copy.deepcopy(self.store.backbone)
        backbone.unfreeze(self.settings.unfreeze)
        backbone.checkpointing = self.settings.checkpointing
        return Trainable(head, backbone, self.store.cut)

    def fit(self, fold: Fold, checkpoints: Path, task: str, borrowed: Calibration | None = None) -> Fitted:
        backbone, frozen, labels = self.store.backbone, self.settings.frozen, self.corpus.dataset.labels
        head, train, validation, share = self._new_head(), fold.train, fold.validation, self.settings.validation
        if share and not (len(validation) or borrowed or (frozen and isinstance(head, Linear))):
            set_aside = inner_parts(self.corpus, train, [1 - share, share], self.seed) == 1
            train, validation = train[~set_aside], train[set_aside]
        slow_down, channel = backbone.front.cleanup.slow_down, self.corpus.dataset.channel
        clip_s = float(np.clip(np.median(self.corpus.seconds[train]), max(0.5 / slow_down, 0.01), 30 / slow_down))
        config = configure(
            backbone,
            self.head_spec,
            labels,
            multi_label=self.multi_label,
            shape=self.store.shape,
            clip_s=clip_s,
            channel=channel,
        )
        fitted = Fitted(Classifier(backbone, head, config), NO_ROWS, np.zeros((0, len(labels)), np.float32))

        def train_with(trainable: Trainable, settings: TrainSettings, stage: str, processes: ProcessGroup) -> None:
            loop, examples = self._loop(trainable, settings, train, processes)
            last = borrowed.best_epoch if borrowed and loop.keeps_best else None
            state = loop.run(examples, train, validation, checkpoints / f"{stage}.pt", task, last)
            fitted.history, fitted.calibration.best_epoch = state.history, state.best_epoch if state.best else None
            fitted.resumed_s += loop.resumed_s
            fitted.inner, fitted.inner_logits = validation, fitted.inner_logits[:0]
            if len(validation):
                fitted.inner_logits = loop.validate(examples, validation)[0].numpy()

        # A head that starts at random would tear up a pretrained backbone, so it is fitted first.
        if (frozen or backbone.pretrained) and self.processes.is_main:
            clips = chunks((self.store.get((int(row), 0), head.needs) for row in train), 64)
            head.standardise_on(torch.cat([x.reshape(-1, x.shape[-1]) for x in some]) for some in clips)
            if isinstance(head, Linear):
                fitted.inner, fitted.inner_logits = self._probe(head, train, fold.validation)
                self._soften(head, train)
            else:
                shared = self.settings.model_dump(include={"class_weights", "device"})
                settings = self.settings if frozen else TrainSettings(**head.frozen_training, **shared)
                train_with(Trainable(head), settings, "head", ALONE)
        if not frozen:
            trainable = self._tuner(head)
            train_with(trainable, self.settings, "backbone", self.processes)
            fitted.classifier.backbone = trainable.backbone or backbone
        self._calibrate(fitted, borrowed or Calibration())
        fitted.classifier.to(self.store.device)
        return fitted

    def _calibrate(self, fitted: Fitted, borrowed: Calibration) -> None:
        config, calibration, truth = (
            fitted.classifier.config,
            fitted.calibration,
            self.corpus.dataset.targets[fitted.inner],
        )
        calibration.temperature, calibration.thresholds = borrowed.temperature, borrowed.thresholds
        if len(truth):
            calibration.temperature = fit_temperature(fitted.inner_logits, truth, self.multi_label)[0]
        config.temperature = calibration.temperature or 1.0
        if self.multi_label:
            if len(truth):
                scores = fitted.classifier.activate(torch.from_numpy(fitted.inner_logits))
                calibration.thresholds = fit_thresholds(scores.numpy(), truth)
            config.thresholds = calibration.thresholds or [0.5] * len(config.labels)

    def fit_familiarity(self, classifier: Classifier, train: Rows) -> None:
        """Lets a model that is to be saved tell its own kinds of sound from others."""
        targets, shuffled = self.corpus.dataset.targets, np.random.default_rng(self.seed).permutation(train)
        each = max(FAMILIAR_CLIPS // targets.shape[1], FAMILIAR_EACH_AT_LEAST)
        rows = np.unique(np.concatenate([shuffled[members][:each] for members in targets[shuffled].T]))
        parts = inner_parts(self.corpus, rows, [1] * INNER_FOLDS, self.seed)
        own = list(self._features(classifier, self.processes.shard(rows), "pooled"))
        pooled = torch.stack(list(chain.from_iterable(self.processes.gather(own))))
        quiet = np.quantile([self.corpus.facts[row].peak for row in train], 0.01) / 2
        classifier.config.silent_below = min(float(quiet), LOUDEST_SILENCE)
        classifier.familiarity.fit(pooled, torch.from_numpy(targets[rows]), torch.from_numpy(parts))

    def _features(self, classifier: Classifier, rows: Rows, needs: str) -> Iterator[torch.Tensor]:
        """A tuned backbone processes the clips just as the saved model will."""
        backbone = classifier.backbone
        if backbone is self.store.backbone:
            yield from (self.store.get((int(row), 0), needs) for row in rows)
            return
        groups = chunks((self.store.inputs(int(row)) for row in rows), clips_per_group(backbone))
        for features in extract(backbone, groups, [needs]):
            if isinstance(features, AudioError):
                raise features
            yield features[needs]

    def predict(self, classifier: Classifier, rows: Rows) -> Array:
        """[rows, classes]"""
        rows = self.processes.shard(rows)
        batches = chunks(self._features(classifier, rows, classifier.head.needs), HEAD_BATCH) if len(rows) else [[]]
        own = np.concatenate([classifier.probabilities(batch) for batch in batches])
        probabilities = np.concatenate(self.processes.gather(own))
        if not np.isfinite(probabilities).all():
            raise ZooError("The model's scores are not finite. Try a lower train.lr, or train.precision=fp32.")
        return probabilities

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
        loop.epoch(examples, rows, 1, lambda _: times.append(time.perf_counter()))
        return (times[-1] - times[-2]) / size
