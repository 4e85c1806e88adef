"""From a fold's training audio to a calibrated model. Nothing held out is looked at before `predict`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from zoo.arrays import Array
from zoo.audio.training_range import TrainingRange, peak_db
from zoo.data.splits import NO_ROWS, Fold, Rows
from zoo.errors import AudioError
from zoo.evaluation.held_out import Predictions
from zoo.models.features import extract
from zoo.models.linear import Linear
from zoo.models.predictor import FittedHead, Predictor
from zoo.registry import Registry
from zoo.training.features import FeatureStore
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.settings import TrainSettings

if TYPE_CHECKING:
    from zoo.training.objective import Objective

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
    """One combination, seed and fold. The store's backbone stays frozen; the `processes` fine-tune a copy.

    Each learning task has a subclass.
    """

    heads: Registry

    def __init__(self, store: FeatureStore, head: dict[str, Any], processes: ProcessGroup = ALONE) -> None:
        self.store, self.head_spec, self.head_class = store, head, self.heads.component(head["name"])
        self.corpus, self.settings, self.seed = store.corpus, store.settings, store.seed
        self.is_linear = issubclass(self.head_class, Linear)
        self.processes = ALONE if self.settings.frozen else processes

    def objective(self, train: Rows, settings: TrainSettings) -> "Objective":
        raise NotImplementedError

    def _set_aside(self, train: Rows) -> Rows:
        """The examples to validate on, where the data has none of its own."""
        raise NotImplementedError

    def _new_model(self, head: FittedHead, train: Rows) -> Model:
        raise NotImplementedError

    def _solve(self, fitted: Fitted[Model], train: Rows, validation: Rows) -> None:
        """Fits a `Linear` head in closed form."""
        raise NotImplementedError

    def _calibrate(self, fitted: Fitted[Model], borrowed: Calibration) -> Calibration:
        """Settles how scores become decisions: on the `inner` examples, or without any as `borrowed` says."""
        raise NotImplementedError

    def _median(self, folds: Sequence[Calibration]) -> Calibration:
        raise NotImplementedError

    def complete(self, fitted: Fitted[Model], train: Rows) -> None:
        """Adds what only a model that is to be saved needs, and the warnings that are about that model."""

    def predict(self, model: Model, rows: Rows) -> Predictions:
        raise NotImplementedError

    def _new_head(self) -> FittedHead:
        if self.is_linear:
            return self.heads.create(self.head_spec, self.store.shape, len(self.corpus.dataset.labels))
        from zoo.training.gradient import new_head

        return new_head(self)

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
    ) -> Fitted[Model]:
        """A final model is calibrated by the `folds`. `log` gets each epoch's figures and its number."""
        train, validation = fold.train, fold.validation
        if self.settings.validation and not (len(validation) or folds):
            validation = self._set_aside(train)
            train = np.setdiff1d(train, validation)
        fitted, frozen = Fitted(self._new_model(self._new_head(), train)), self.settings.frozen
        fitted.model.config.training_range = self._training_range(np.concatenate([fold.train, fold.validation]))
        # A head that starts at random would tear up a pretrained backbone, so it is fitted first.
        fits_head = (frozen or self.store.specs[0].pretrained) and self.processes.is_main
        if fits_head and self.is_linear:
            self._solve(fitted, train, fold.validation)
        if not (frozen and self.is_linear):
            from zoo.training.gradient import GradientFit, new_head

            epoch = median_of(folds, "best_epoch")
            gradients = GradientFit(self, fitted, train, validation, checkpoints, title, epoch, log)
            if not fits_head:
                fitted.model.head = new_head(self)
            elif not self.is_linear:
                gradients.train_head()
            if not frozen:
                gradients.fine_tune()
        fitted.calibration |= self._calibrate(fitted, self._median(folds) if folds else {})
        return fitted

    def _features(self, model: Model, rows: Rows, needs: str) -> Iterator[Array]:
        """A tuned backbone processes the clips just as the saved model will."""
        if self.settings.frozen:
            yield from self.store.of_clips(rows, needs)
            return
        audio = (self.store.views.audio((row, 0), self.store.highest_hz) for row in rows.tolist())
        for features in extract(model.extractors, audio, [needs]):
            if isinstance(features, AudioError):
                raise features
            yield features[needs]
