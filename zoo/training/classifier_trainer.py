"""Training a classifier: the choice of backbone, a linear head in closed form, calibration and familiarity."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from zoo.arrays import Array
from zoo.audio.training_range import peak_db
from zoo.data.splits import Rows, inner_parts
from zoo.errors import ZooError, examples
from zoo.evaluation.balance import is_unbalanced
from zoo.evaluation.calibration import fit_temperature, fit_thresholds, log_loss
from zoo.evaluation.classification import decide
from zoo.evaluation.held_out import Predictions
from zoo.models.familiarity import Familiarity
from zoo.models.predictor import HEAD_BATCH, Classifier, FittedHead, configure
from zoo.parallel import chunks
from zoo.registry import heads
from zoo.store.saved import NEVER
from zoo.training.choice import TAGGER, Comparison, compare, has_speech
from zoo.training.level import LEVEL_MATTERS, level_beats_model
from zoo.training.probe import Link, fit_probe
from zoo.training.probe_rows import ProbeRows, gather
from zoo.training.trainer import NOT_FINITE, Calibration, Fitted, Trainer, median_of

if TYPE_CHECKING:
    from zoo.training.objective import Objective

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

    def _inner_folds(self, rows: Rows) -> Rows:
        return inner_parts(self.corpus, rows, [1] * INNER_FOLDS, self.seed)

    def _weighted(self, rows: ProbeRows, train: Rows) -> ProbeRows:
        if not self._balances(train):
            return rows
        rarity = (rows.targets * self._class_weights(train)).max(axis=1)
        return replace(rows, weights=rows.weights * np.where(rarity > 0, rarity, 1), balanced=True)

    def compare(self, names: Sequence[str], clips: Rows) -> Comparison:
        """Which of the store's backbones, frozen, do best on some of the training clips."""
        rows = self._weighted(gather(self.store, lambda x: x, clips, self._inner_folds(clips)), clips)
        widths = dict(zip(names, self.store.widths(int(clips[0])), strict=True))
        is_tagged = names[0] == TAGGER and self.store.specs[0].options["weights"] == "audioset"
        is_spoken = not is_tagged or has_speech(self.store, rows.x[:], self.corpus.dataset.targets[clips])
        may_join = self.settings.frozen and self.needs == "pooled"
        return replace(compare(rows, widths, self.corpus.group_ids, may_join), has_speech=is_spoken)

    @property
    def adds_linear(self) -> bool:
        return self.settings.with_linear and not self.is_linear and self.needs in ("pooled", "segments")

    def objective(self, train: Rows) -> "Objective":
        from zoo.training.objective import ClipObjective

        return ClipObjective(self.corpus.dataset, self._class_weights(train), self.settings.label_smoothing)

    def set_aside(self, train: Rows) -> Rows:
        share = self.settings.validation
        return train[inner_parts(self.corpus, train, [1 - share, share], self.seed) == 1]

    def _new_model(self, head: FittedHead, train: Rows) -> Classifier:
        extractors, dataset, slow_down = self.store.extractors, self.corpus.dataset, self.store.source.cleanup.slow_down
        shortest_s, longest_s = float(np.clip(0.5 / slow_down, 0.01, 0.5)), 30 / slow_down
        clip_s = float(np.clip(np.median(self.corpus.seconds[train]), shortest_s, longest_s))
        own = {"multi_label": self.multi_label, "clip_s": clip_s, "channel": dataset.channel}
        return Classifier(extractors, head, configure(extractors, self.head_spec, dataset.labels, **own))

    def solve(self, train: Rows, validation: Rows, decided: Calibration) -> Fitted[Classifier]:
        """Validation clips stand in for the inner folds. Neither is needed once the penalty has been `decided`."""
        store, head, chosen = self.store, self.create_head(), None
        if decided.get("penalty"):
            chosen = decided["penalty"], Link(decided["discriminant"], decided["offset"])
        copies = 1 + max(store.cached_views, self.settings.views * store.views.pipeline.mixes)
        widths = [stop - start for start, stop in head.spans] if head.spans else store.widths(int(train[0]))
        parts = np.full_like(train, -1) if len(validation) or chosen else self._inner_folds(train)
        rows = gather(store, head.select, train, parts, validation, copies, store.degraded)
        best = fit_probe(head, self._weighted(rows, train), train, widths, self.seed, chosen)
        fitted = self.with_head(head, train)
        fitted.inner, fitted.inner_logits = best.clips, best.logits
        if store.is_tuned:  # The backbone has learnt its training clips, so inner folds of those would tell nothing.
            fitted.calibration |= {"penalty": best.penalty, **best.link._asdict()}
        return fitted

    def logits(self, head: FittedHead, rows: Rows) -> Array:
        batches = chunks(self.store.of_clips(rows, head.needs), self.settings.batch_size)
        return np.concatenate(list(map(head.array_logits, batches)))

    def validate(self, fitted: Fitted[Classifier], validation: Rows) -> None:
        if len(validation):
            fitted.inner, fitted.inner_logits = validation, self.logits(fitted.model.head, validation)

    def calibrate(self, fitted: Fitted[Classifier], borrowed: Calibration) -> None:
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
                thresholds = fit_thresholds(fitted.model.activate(fitted.inner_logits), truth)
            # A class that most folds could not learn has been lucky in this one fit.
            thresholds = thresholds and [
                NEVER if max(pair) > 1 else pair[0]
                for pair in zip(thresholds, borrowed.get("thresholds") or thresholds, strict=True)
            ]
            config.thresholds = thresholds or [0.5] * len(config.labels)
        fitted.calibration |= {"temperature": temperature, "thresholds": thresholds}

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        return {name: median_of(folds, name) for name in {name for fold in folds for name in fold}}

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
        pooled = np.stack(list(self.store.of_clips(rows, "pooled")))
        quiet = np.quantile([self.corpus.audio_info[row].peak for row in train], 0.01) / 2
        model.config.silent_below = min(float(quiet), LOUDEST_SILENCE)
        model.familiarity = Familiarity.fitted(pooled, targets[rows], self._inner_folds(rows))

    def predict(self, model: Classifier, rows: Rows) -> Predictions:
        batches = chunks(self.store.of_clips(rows, model.head.needs), HEAD_BATCH)
        probabilities = np.concatenate(list(map(model.probabilities, batches)))
        if not np.isfinite(probabilities).all():
            raise ZooError(NOT_FINITE)
        decisions = decide(probabilities, model.config.thresholds)
        return {"truth": self.corpus.dataset.targets[rows], "probabilities": probabilities, "decisions": decisions}
