"""A combination's predictions on audio that it did not learn from: all that scores and reports are made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from zoo.evaluation.calibration import Floats
from zoo.evaluation.extras import Extra, Scores

Predictions = Mapping[str, NDArray[Any]]  # Of one seed and fold, with the truth. Each task has its own arrays.
CsvRows = Iterator[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """What the tasks share. A clip here is also a recording with events, or a block of one."""

    labels: NDArray[np.str_]  # [classes]
    seeds: NDArray[np.int64]  # [seeds]
    multi_label: bool
    paths: NDArray[np.str_]  # [clips], as are the rest.
    starts: NDArray[np.float64]  # NaN for a whole file.
    ends: NDArray[np.float64]
    digests: NDArray[np.str_]
    folds: NDArray[np.str_]
    groups: NDArray[np.intp]
    truth: NDArray[Any]

    with_intervals: ClassVar[Sequence[str]]

    @classmethod
    def joined(cls, predictions: Sequence[Sequence[Predictions]], **shared: Any) -> Self:
        """From each seed's predictions for each fold. `shared` are the fields above, in that order of the clips."""
        raise NotImplementedError

    @classmethod
    def stored(cls, arrays: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {own.name: arrays[own.name] for own in fields(cls)}
        return cls(multi_label=bool(values.pop("multi_label")), **values)

    def arrays(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def _own_where(self, rows: NDArray[np.intp]) -> dict[str, Any]:
        raise NotImplementedError

    def where(self, chosen: NDArray[Any]) -> Self:
        rows = np.arange(len(self.paths))[chosen]
        shared = {name: getattr(self, name)[rows] for name in ("paths", "starts", "ends", "digests", "folds", "groups")}
        return replace(self, **shared, **self._own_where(rows))

    def same_clips(self, other: "HeldOut") -> bool:
        names = "digests", "folds", "labels", "truth"
        return type(self) is type(other) and all(np.array_equal(getattr(self, n), getattr(other, n)) for n in names)

    @property
    def ranked_by(self) -> str:
        raise NotImplementedError

    @property
    def baseline(self) -> float:
        """That metric for a model that always names the commonest class."""
        raise NotImplementedError

    def weighted_scores(self, seed: int, weights: Floats) -> dict[str, Floats]:
        """Each metric under each column of `weights`, [clips, weightings]. It is NaN where it has no meaning."""
        raise NotImplementedError

    def scores(self, seed: int, extras: Sequence[Extra] = ()) -> Scores:
        values = self.weighted_scores(seed, np.ones((len(self.paths), 1)))
        return {name: None if np.isnan(value) else float(value) for name, [value] in values.items()}

    def score_seeds(self, extras: Sequence[Extra] = ()) -> list[Scores]:
        return [self.scores(seed, extras) for seed in range(len(self.seeds))]

    def least_intervals(self, resampled: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
        """What an interval must cover for the counts alone. With no mistakes to resample, a bootstrap is too sure."""
        raise NotImplementedError

    def credit(self) -> Floats:
        """Each clip's part of the score that ranks combinations."""
        raise NotImplementedError

    def shares(self) -> Floats:
        """Each clip's part of a perfect score."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """Further entries of results.json."""
        return {}

    def tables(self) -> dict[str, CsvRows]:
        """By file name."""
        raise NotImplementedError


def averaged(each: Sequence[Scores]) -> Scores:
    columns: dict[str, Any] = {name: [scores[name] for scores in each] for name in each[0]}
    return {name: None if None in values else float(np.mean(values)) for name, values in columns.items()}
