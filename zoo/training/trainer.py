"""From a fold's training audio to a calibrated model. Nothing held out is looked at before `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from zoo.arrays import Array
from zoo.audio.training_range import TrainingRange, peak_db
from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.evaluation.held_out import Predictions
from zoo.models.linear import Linear
from zoo.models.predictor import FittedHead, Predictor
from zoo.registry import Registry
from zoo.training.features import FeatureStore
from zoo.training.process_group import ALONE, ProcessGroup

if TYPE_CHECKING:
    from zoo.training.objective import Objective

NOT_FINITE = "The model's scores are not finite. Try a lower train.lr, or train.precision=fp32."
Model = TypeVar("Model", bound=Predictor)
# What a fit learnt from its validation audio. The final model takes this from the folds, and trains on all.
Calibration = dict[str, Any]


def median_of(folds: Sequence[Calibration], name: str) -> Any:
    values = [fold[name] for fold in folds if fold.get(name) is not None]
    return np.median(values, axis=0).tolist() if values else None


@dataclass
class Fitted(Generic[Model]):
    """`inner` are the training examples that the model, or a twin of it, did not learn from.

    The `trainer`'s store has the features of the model's own backbone.
    """

    model: Model
    trainer: "Trainer[Model]"
    inner: Rows = field(default_factory=lambda: NO_ROWS)
    inner_logits: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    inner_loss: Any = field(default_factory=lambda: np.zeros(0, np.float32))
    calibration: Calibration = field(default_factory=lambda: {"best_epoch": None})
    history: list[dict[str, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    resumed_s: float = 0.0


class Trainer(Generic[Model]):
    """One combination, seed and fold. The store's backbone stays frozen; the `processes` fine-tune a copy.

    Each learning task has a subclass.
    """

    heads: Registry

    def __init__(self, store: FeatureStore, head: dict[str, Any], processes: ProcessGroup = ALONE) -> None:
        self.store, self.head_spec, self.head_class = store, head, self.heads.component(head["name"])
        self.corpus, self.settings, self.seed = store.corpus, store.settings, store.seed
        self.is_linear, self.needs = issubclass(self.head_class, Linear), self.head_class.needs_with(head)
        self.processes = ALONE if self.settings.frozen else processes

    def on(self, store: FeatureStore, head: str | None = None) -> Self:
        """One for other features, or for another head with its defaults."""
        return type(self)(store, self.heads.resolve(head) if head else self.head_spec)

    @property
    def adds_linear(self) -> bool:
        """Whether a neural head is fitted together with the linear one."""
        return False

    def objective(self, train: Rows) -> "Objective":
        raise NotImplementedError

    def set_aside(self, train: Rows) -> Rows:
        """The examples to validate on, where the data has none of its own."""
        raise NotImplementedError

    def _new_model(self, head: FittedHead, train: Rows) -> Model:
        raise NotImplementedError

    def solve(self, train: Rows, validation: Rows, decided: Calibration) -> Fitted[Model]:
        """Fits a `Linear` head in closed form."""
        raise NotImplementedError

    def validate(self, fitted: Fitted[Model], validation: Rows) -> None:
        """Makes these its `inner` examples."""
        fitted.inner = validation

    def calibrate(self, fitted: Fitted[Model], borrowed: Calibration) -> None:
        """Settles how scores become decisions: on the `inner` examples, or without any as `borrowed` says."""
        raise NotImplementedError

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        raise NotImplementedError

    def complete(self, fitted: Fitted[Model], train: Rows) -> None:
        """Adds what only a model that is to be saved needs, and the warnings that are about that model."""

    def predict(self, model: Model, rows: Rows) -> Predictions:
        raise NotImplementedError

    def create_head(self) -> Any:
        return self.heads.create(self.head_spec, self.store.shape, len(self.corpus.dataset.labels))

    def with_head(self, head: FittedHead, train: Rows) -> Fitted[Model]:
        return Fitted(self._new_model(head, train), self)

    def _decided_by(self, folds: Sequence[Calibration]) -> Calibration:
        """The median over the folds that kept the commonest kind of model. In a tie that is the simplest."""
        if not folds:
            return {}
        kinds = [(fold.get("tuned"), bool(fold.get("network_share"))) for fold in folds]
        commonest = max(sorted(kinds), key=kinds.count)
        alike = [fold for fold, kind in zip(folds, kinds, strict=True) if kind == commonest]
        return self._median(alike) | {"best_epoch": median_of(alike, "best_epoch"), "tuned": commonest[0]}

    def _training_range(self, rows: Rows) -> TrainingRange | None:
        infos = [self.corpus.audio_info[row] for row in rows]
        if not (heard := [info for info in infos if info.peak]):
            return None
        bandwidths = [info.bandwidth_hz for info in heard]
        highest_hz = self.store.highest_hz * self.store.source.cleanup.slow_down
        return TrainingRange(
            min_peak_db=round(peak_db(min(info.peak for info in heard)), 1),
            max_peak_db=round(peak_db(max(info.peak for info in heard)), 1),
            min_sample_rate=min(info.rate for info in infos),
            min_bandwidth_hz=min(bandwidths),
            bandwidth_hz=min(float(np.quantile(bandwidths, 0.75, method="lower")), highest_hz),
        )

    def fit(
        self,
        fold: Fold,
        checkpoints: Path,
        title: str,
        folds: Sequence[Calibration] = (),
        log: Callable[[dict[str, float], int], None] = lambda *_: None,
    ) -> Fitted[Model] | None:
        """Only the first process gets it. A final model follows the `folds`. `log` gets each epoch's figures."""
        fitted: Fitted[Model] | None
        decided = self._decided_by(folds)
        if self.settings.frozen and self.is_linear:
            fitted = self.solve(fold.train, fold.validation, {})
            self.calibrate(fitted, decided)
        else:
            from zoo.training.gradient import GradientFit

            fitted = GradientFit(self, fold, decided, checkpoints, title, log).run()
        if fitted:
            fitted.model.config.training_range = self._training_range(np.concatenate([fold.train, fold.validation]))
        return fitted
