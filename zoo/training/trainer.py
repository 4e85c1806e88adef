"""From a fold's training clips to a calibrated classifier. No held-out clip is looked at before `predict`."""

import copy
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.audio.cleanup import Cleanup
from zoo.augment.pipeline import Pipeline
from zoo.data.audit import Corpus
from zoo.data.splits import NO_ROWS, Fold, Rows, deal
from zoo.errors import AudioError, ZooError
from zoo.evaluation.calibration import fit_temperature, fit_thresholds
from zoo.evaluation.cost import Cost, Meter
from zoo.models.backbone import build_backbone
from zoo.models.classifier import HEAD_BATCH, Classifier, configure
from zoo.models.device import pick_device
from zoo.models.head import Head
from zoo.models.heads.linear import Linear
from zoo.models.hearing import clips_per_group, hear, inputs_of
from zoo.parallel import chunks
from zoo.registry import heads
from zoo.store.saved import Shape
from zoo.training.examples import Examples
from zoo.training.features import FeatureBank, JoinedBank, Ledger
from zoo.training.learner import Learner
from zoo.training.loop import Loop
from zoo.training.probe import fit_probe
from zoo.training.probe_rows import gather
from zoo.training.settings import TrainSettings

INNER_FOLDS = 4
Array = NDArray[np.float32]


@dataclass
class Fitted:
    """`inner` are the training clips that the model, or a twin of it, did not learn from: they calibrate it."""

    classifier: Classifier
    inner: Rows
    inner_logits: Array
    history: list[dict[str, float]] = field(default_factory=list)
    resumed_s: float = 0.0


class Trainer:
    """One combination and seed. Its backbone stays frozen and feeds the cache; fine-tuning works on a copy."""

    def __init__(
        self, corpus: Corpus, parts: dict[str, Any], settings: TrainSettings, seed: int, ledger: Ledger
    ) -> None:
        self.corpus, self.settings, self.seed, self.ledger = corpus, settings, seed, ledger
        self.device, self.head_spec, self.pipeline = (
            pick_device(settings.device),
            parts["head"],
            Pipeline(parts["augment"]),
        )
        self.backbone = build_backbone(parts["backbone"], seed)
        self.backbone.clean_with(Cleanup(**parts["cleanup"]))
        self.backbone.to(self.device)
        self.multi_label = corpus.dataset.multi_label
        self.reused = False
        self._windows: list[float] = []

    def _set_window(self, train: Rows) -> None:
        """Folds that agree on the window share one bank."""
        windows = self.backbone.fit_window(self.corpus.seconds[train])
        if windows != self._windows:
            self._windows, cut = windows, self._cacheable_prefix()
            self.shape: Shape = self.backbone.shape()
            kind = JoinedBank if len(windows) > 1 else FeatureBank
            self.bank = kind(self.corpus, self.backbone, cut, self.pipeline, self.seed, self.ledger)
            # A backbone that trains from its input sees a new view in each epoch instead.
            self.views = self.settings.views * (self.pipeline.changes_input and (self.settings.frozen or cut > 0))

    def _cacheable_prefix(self) -> int:
        """How many frozen blocks before the trainable ones are served from the cache: all of them, if that fits."""
        if self.settings.frozen:
            return 0
        cut, front = self.backbone.unfreeze(self.settings.unfreeze), self.backbone.front
        self.backbone.unfreeze("none")
        if not cut:
            return 0
        with torch.no_grad():
            hidden, _ = self.backbone(front(torch.zeros(front.size)).to(self.device), stop=cut)
        windows = sum(front.windows_in(seconds) for seconds in self.corpus.seconds)
        size = hidden.nbytes * windows * (1 + self.settings.views * self.pipeline.changes_input)
        return cut if size <= self.ledger.cache.limit else 0

    def prepare(self, fold: Fold, meter: Meter) -> Cost:
        """Has the backbone hear what `fit` and `predict` will ask for."""
        self._set_window(fold.train)
        if not (self.settings.frozen or self.backbone.pretrained or self.bank.cut):
            return Cost()
        # The clips are independent, so hearing the held-out ones in the same pass tells the model nothing.
        rows = np.sort(np.concatenate([fold.train, fold.validation, fold.test if self.settings.frozen else NO_ROWS]))
        items = [(int(row), 0) for row in rows] + [(int(r), v + 1) for r in fold.train for v in range(self.views)]
        cost = self.bank.prepare(items, heads.component(self.head_spec["name"]).needs, meter)
        self.reused |= self.bank.reused
        return cost

    def _new_head(self) -> Head:
        torch.manual_seed(self.seed)
        return heads.create(self.head_spec, self.shape, len(self.corpus.dataset.labels)).to(self.device)

    def _deal(self, rows: Rows, shares: list[float]) -> Rows | None:
        """Inner parts that keep groups together. None if there is only one group."""
        groups = self.corpus.groups[rows]
        if (count := len(np.unique(groups))) < 2:
            return None
        return deal(self.corpus.dataset.targets[rows], groups, shares[:count], self.seed)

    def _class_weights(self, train: Rows) -> Array:
        counts = self.corpus.dataset.targets[train].sum(axis=0)
        if self.settings.class_weights == "none":
            return np.ones(len(counts), np.float32)
        even = len(train) - counts if self.multi_label else counts[counts > 0].mean()
        return (np.maximum(even, 1) / np.maximum(counts, 1)).astype(np.float32)

    def _probe(self, head: Linear, train: Rows, validation: Rows) -> tuple[Rows, Array]:
        """The data's own validation clips, if it has any, stand in for the inner folds."""
        parts = None if len(validation) else self._deal(train, [1] * INNER_FOLDS)
        copies = 1 + max(self.views, self.settings.views * self.pipeline.mixes)
        rows = gather(
            self.bank, head, train, np.full(len(train), -1) if parts is None else parts, validation, copies, self.views
        )
        if self.settings.class_weights == "balanced":
            rarity = (rows.targets * self._class_weights(train)).max(axis=1)
            rows.weights *= np.where(rarity > 0, rarity, 1)
        scored, logits = fit_probe(head, rows, self.multi_label, self.seed)
        return rows.clips[scored], logits

    def _loop(self, learner: Learner, settings: TrainSettings, train: Rows) -> tuple[Loop, Examples]:
        feeds = learner.head.needs if learner.backbone is None else "hidden" if learner.start else "windows"
        return Loop(learner, settings, self._class_weights(train), self.multi_label), Examples(
            self.bank, feeds, self.views
        )

    def _tuner(self, head: Head) -> Learner:
        backbone = copy.deepcopy(self.backbone)
        backbone.unfreeze(self.settings.unfreeze)
        backbone.checkpointing = self.settings.checkpointing
        if not any(parameter.requires_grad for parameter in backbone.parameters()):
            raise ZooError(f"{self.backbone.blueprint['name']} has no weights to unfreeze.")
        return Learner(head, backbone, self.bank.cut)

    def fit(self, fold: Fold, checkpoints: Path, task: str) -> Fitted:
        head, train, validation = self._new_head(), fold.train, fold.validation
        frozen, labels = self.settings.frozen, self.corpus.dataset.labels
        share = self.settings.validation
        if not len(validation) and share and not (frozen and isinstance(head, Linear)):
            parts = self._deal(train, [1 - share, share])
            train, validation = (train, validation) if parts is None else (train[parts == 0], train[parts == 1])
        sizes = {"shape": self.shape, "clip_s": float(np.clip(np.median(self.corpus.seconds[train]), 0.5, 30))}
        config = configure(self.backbone, self.head_spec, labels, multi_label=self.multi_label, **sizes)
        fitted = Fitted(Classifier(self.backbone, head, config), NO_ROWS, np.zeros((0, len(labels)), np.float32))

        def train_with(learner: Learner, settings: TrainSettings, stage: str) -> None:
            loop, examples = self._loop(learner, settings, train)
            fitted.history = loop.run(examples, train, validation, checkpoints / f"{stage}.pt", task)
            fitted.resumed_s += loop.resumed_s
            if len(validation):
                fitted.inner, fitted.inner_logits = validation, loop.validate(examples, validation)[0].numpy()

        # A head that starts at random would tear up a pretrained backbone, so it is fitted first.
        if frozen or self.backbone.pretrained:
            clips = chunks((self.bank.get((int(row), 0), head.needs) for row in train), 64)
            head.standardise_on(torch.cat([x.reshape(-1, x.shape[-1]) for x in some]) for some in clips)
            if isinstance(head, Linear):
                fitted.inner, fitted.inner_logits = self._probe(head, train, fold.validation)
            else:
                shared = self.settings.model_dump(include={"class_weights", "device"})
                train_with(
                    Learner(head), self.settings if frozen else TrainSettings(**head.frozen_training, **shared), "head"
                )
        if not frozen:
            learner = self._tuner(head)
            # What calibrated the frozen model says nothing about the tuned one.
            fitted.inner, fitted.inner_logits = NO_ROWS, fitted.inner_logits[:0]
            train_with(learner, self.settings, "backbone")
            fitted.classifier.backbone = learner.backbone or self.backbone
        self._calibrate(fitted)
        fitted.classifier.to(self.device)
        return fitted

    def _calibrate(self, fitted: Fitted) -> None:
        config, truth = fitted.classifier.config, self.corpus.dataset.targets[fitted.inner]
        if len(truth):
            config.temperature = fit_temperature(fitted.inner_logits, truth, self.multi_label)[0]
        if self.multi_label:
            scores = fitted.classifier.activate(torch.from_numpy(fitted.inner_logits)).numpy()
            config.thresholds = fit_thresholds(scores, truth) if len(truth) else [0.5] * len(config.labels)

    def predict(self, classifier: Classifier, rows: Rows) -> Array:
        """[rows, classes]. A tuned backbone hears the clips just as the saved model will."""
        needs = classifier.head.needs
        if classifier.backbone is self.backbone:
            features: Any = (self.bank.get((int(row), 0), needs) for row in rows)
        else:
            groups = chunks((inputs_of(self.corpus.source(row)) for row in rows), clips_per_group(classifier.backbone))
            features = (_or_raise(heard)[needs] for heard in hear(classifier.backbone, groups, [needs]))
        probabilities = np.concatenate([classifier.probabilities(some) for some in chunks(features, HEAD_BATCH)])
        if not np.isfinite(probabilities).all():
            raise ZooError("The model's scores are not finite. Try a lower train.lr, or train.precision=fp32.")
        return probabilities

    def rehearsal(self, train: Rows) -> tuple[Loop, Examples]:
        """A fine-tuning of a copy that is thrown away, for timing."""
        self._set_window(train)
        return self._loop(self._tuner(self._new_head()), self.settings, train)

    def seconds_per_clip(self, train: Rows) -> float:
        loop, examples = self.rehearsal(train)
        rows = np.random.default_rng(0).permutation(train)[: min(loop.micro_batch, self.settings.batch_size)]
        loop.epoch(examples, rows, 1)
        started = time.perf_counter()
        loop.epoch(examples, rows, 1)
        return (time.perf_counter() - started) / len(rows)


def _or_raise(heard: Any) -> Any:
    if isinstance(heard, AudioError):
        raise heard
    return heard
