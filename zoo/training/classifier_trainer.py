"""Training a classifier: the choice of backbone, a linear head in closed form, calibration and familiarity."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
import torch

from zoo.audio.training_range import peak_db
from zoo.data.splits import NO_ROWS, Fold, Rows, inner_parts
from zoo.errors import ZooError, examples
from zoo.evaluation.balance import is_unbalanced
from zoo.evaluation.calibration import fit_temperature, fit_thresholds, log_loss
from zoo.evaluation.classification import decide
from zoo.evaluation.held_out import Predictions
from zoo.models.auto import Auto
from zoo.models.classifier import HEAD_BATCH, Classifier
from zoo.models.head import Head
from zoo.models.heads.linear import Linear
from zoo.models.predictor import configure
from zoo.parallel import chunks
from zoo.registry import heads
from zoo.store.saved import NEVER
from zoo.training.choice import Choice, choose
from zoo.training.features import FeatureStore
from zoo.training.level import LEVEL_MATTERS, level_beats_model
from zoo.training.objective import ClipObjective, Objective
from zoo.training.probe import Array, ProbeRows, fit_probe, gather
from zoo.training.settings import FINE_TUNING, TrainSettings
from zoo.training.trainer import NOT_FINITE, Calibration, Fitted, Trainer, median_of

INNER_FOLDS = 4
NAMED_CLASSES = 100
# Familiarity is learnt from about this many clips at most, shared evenly among the classes.
FAMILIAR_CLIPS, FAMILIAR_EACH_AT_LEAST = 3000, 10
LOUDEST_SILENCE = 0.005  # -46 dBFS, however loud the training clips are: a microphone's hiss, and no more.


class ClassifierTrainer(Trainer[Classifier]):
    heads = heads

    @property
    def multi_label(self) -> bool:
        return self.corpus.dataset.multi_label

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

    def _probe_rows(
        self,
        store: FeatureStore,
        head: Head,
        train: Rows,
        validation: Rows,
        copies: int,
        degraded: Collection[int] = (),
    ) -> ProbeRows:
        """The data's own validation clips, if it has any, stand in for the inner folds."""
        inner = inner_parts(self.corpus, train, [1] * INNER_FOLDS, self.seed)
        parts = np.full_like(inner, -1) if len(validation) else inner
        rows = gather(store, head, train, parts, validation, copies, degraded)
        if self._balances(train):
            rarity = (rows.targets * torch.from_numpy(self._class_weights(train))).amax(dim=1)
            rows.weights, rows.balanced = rows.weights * torch.where(rarity > 0, rarity, 1), True
        return rows

    def _probe(self, head: Linear, train: Rows, validation: Rows) -> tuple[Rows, Array]:
        copies = 1 + max(self.store.views, self.settings.views * self.store.pipeline.mixes)
        widths = [stop - start for start, stop in head.spans] if head.spans else self.store.widths(int(train[0]))
        rows = self._probe_rows(self.store, head, train, validation, copies, self.store.degraded)
        best = fit_probe(head, rows, widths, self.seed)
        return best.clips, best.logits

    def with_backbone_for(self, fold: Fold) -> tuple["ClassifierTrainer", Choice | None]:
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
        return ClassifierTrainer(chosen, self.head_spec, self.processes), choice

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

    def _objective(self, train: Rows, settings: TrainSettings) -> Objective:
        return ClipObjective(self.corpus.dataset, self._class_weights(train), settings.label_smoothing)

    def _set_aside(self, train: Rows, head: Head) -> Rows:
        if self.settings.frozen and isinstance(head, Linear):  # It has inner folds instead.
            return NO_ROWS
        share = self.settings.validation
        return train[inner_parts(self.corpus, train, [1 - share, share], self.seed) == 1]

    def _new_model(self, head: Head, train: Rows) -> Classifier:
        backbone, dataset = self.store.backbone, self.corpus.dataset
        slow_down = backbone.front.cleanup.slow_down
        shortest_s, longest_s = float(np.clip(0.5 / slow_down, 0.01, 0.5)), 30 / slow_down
        clip_s = float(np.clip(np.median(self.corpus.seconds[train]), shortest_s, longest_s))
        own = {"multi_label": self.multi_label, "shape": self.store.shape, "clip_s": clip_s, "channel": dataset.channel}
        return Classifier(backbone, head, configure(backbone, self.head_spec, dataset.labels, **own))

    def _solve(self, fitted: Fitted[Classifier], train: Rows, validation: Rows) -> bool:
        if not isinstance(head := fitted.model.head, Linear):
            return False
        fitted.inner, fitted.inner_logits = self._probe(head, train, validation)
        self._soften(head, train)
        return True

    def _calibrate(self, fitted: Fitted[Classifier], borrowed: Calibration) -> Calibration:
        config, truth = fitted.model.config, self.corpus.dataset.targets[fitted.inner]
        temperature, thresholds = borrowed.get("temperature"), borrowed.get("thresholds")
        if len(truth):
            temperature = fit_temperature(fitted.inner_logits, truth, self.multi_label)[0]
            fitted.inner_loss = log_loss(fitted.inner_logits / temperature, truth, self.multi_label)
        if len(truth) and config.cleaning.normalize and not self.multi_label:
            levels = np.array([peak_db(self.corpus.audio_info[row].peak) for row in fitted.inner])
            if level_beats_model(levels, truth.argmax(axis=1), fitted.inner_logits.argmax(axis=1)):
                fitted.warnings.append(LEVEL_MATTERS)
        if temperature is None:
            why = "no training clips were, or could be, set aside for validation"
            fitted.warnings.append(f"The probabilities are not calibrated: {why}.")
        config.temperature = temperature or 1.0
        if self.multi_label:
            if len(truth):
                thresholds = fit_thresholds(fitted.model.activate(torch.from_numpy(fitted.inner_logits)).numpy(), truth)
            # A class that most folds could not learn has been lucky in this one fit.
            thresholds = thresholds and [
                NEVER if max(pair) > 1 else pair[0]
                for pair in zip(thresholds, borrowed.get("thresholds") or thresholds, strict=True)
            ]
            config.thresholds = thresholds or [0.5] * len(config.labels)
        return {"temperature": temperature, "thresholds": thresholds}

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        return {name: median_of(folds, name) for name in ("temperature", "thresholds")}

    def complete(self, fitted: Fitted[Classifier], train: Rows) -> None:
        config = fitted.model.config
        if unlearnt := [config.labels[i] for i, threshold in enumerate(config.thresholds or ()) if threshold == NEVER]:
            fitted.warnings.append(
                "Classes that were not learnt, and are never predicted, since on validation clips they were not "
                f"shown to be right more often than wrong: {examples(unlearnt, NAMED_CLASSES, ', ')}."
            )
        self._fit_familiarity(fitted.model, train)

    def _fit_familiarity(self, model: Classifier, train: Rows) -> None:
        """Lets it tell its own kinds of sound from others."""
        targets, shuffled = self.corpus.dataset.targets, np.random.default_rng(self.seed).permutation(train)
        each = max(FAMILIAR_CLIPS // targets.shape[1], FAMILIAR_EACH_AT_LEAST)
        rows = np.unique(np.concatenate([shuffled[members][:each] for members in targets[shuffled].T]))
        parts = inner_parts(self.corpus, rows, [1] * INNER_FOLDS, self.seed)
        own = list(self._features(model, self.processes.shard(rows), "pooled"))
        pooled = torch.stack(list(chain.from_iterable(self.processes.gather(own))))
        quiet = np.quantile([self.corpus.audio_info[row].peak for row in train], 0.01) / 2
        model.config.silent_below = min(float(quiet), LOUDEST_SILENCE)
        model.familiarity.fit(pooled, torch.from_numpy(targets[rows]), torch.from_numpy(parts))

    def predict(self, model: Classifier, rows: Rows) -> Predictions:
        own = self.processes.shard(rows)
        batches = chunks(self._features(model, own, model.head.needs), HEAD_BATCH) if len(own) else [[]]
        probabilities = np.concatenate(self.processes.gather(np.concatenate(list(map(model.probabilities, batches)))))
        if not np.isfinite(probabilities).all():
            raise ZooError(NOT_FINITE)
        decisions = decide(probabilities, model.config.thresholds)
        return {"truth": self.corpus.dataset.targets[rows], "probabilities": probabilities, "decisions": decisions}
