"""A combination's predictions on audio that it did not learn from: all that scores and reports are made of."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from zoo.evaluation.calibration import Floats
from zoo.evaluation.extras import Extra, Scores

Predictions = Mapping[str, NDArray[Any]]  # Of one seed and fold, with the truth. Each task has its own arrays.
CsvRows = Iterator[Sequence[Any]]


class Suspect(NamedTuple):
    """`row` is its clip's."""

    row: int
    start: float | None
    end: float | None
    label: str
    predicted: str
    score: float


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
    # Each clip's whole file's digest, and its group's name. Both are empty in a run of release 0.2.0.
    files: NDArray[np.str_] = field(default_factory=lambda: np.zeros(0, str))
    group_names: NDArray[np.str_] = field(default_factory=lambda: np.zeros(0, str))

    with_intervals: ClassVar[Sequence[str]]

    @classmethod
    def joined(cls, predictions: Sequence[Sequence[Predictions]], **shared: Any) -> Self:
        """From each seed's predictions for each fold. `shared` are the fields above, in that order of the clips."""
        raise NotImplementedError

    @classmethod
    def stored(cls, arrays: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {
            own.name: arrays[own.name] for own in fields(cls) if own.name in arrays or own.default_factory is MISSING
        }
        return cls(multi_label=bool(values.pop("multi_label")), **values)

    def arrays(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def _own_where(self, rows: NDArray[np.intp]) -> dict[str, Any]:
        raise NotImplementedError

    def where(self, chosen: NDArray[Any]) -> Self:
        rows = np.arange(len(self.paths))[chosen]
        names = "paths", "starts", "ends", "digests", "folds", "groups", "files", "group_names"
        shared = {name: values[rows] for name in names if len(values := getattr(self, name))}
        return replace(self, **shared, **self._own_where(rows))

    def times(self, row: int) -> tuple[float | None, float | None]:
        start, end = (None if np.isnan(time) else float(time) for time in (self.starts[row], self.ends[row]))
        return start, end

    def _true_labels(self) -> list[str]:
        raise NotImplementedError

    def keys(self) -> NDArray[np.str_]:
        """Equal for clips with the same audio and the same truth, whatever other classes a model has."""
        pairs = zip(self.digests.tolist(), self._true_labels(), strict=True)
        return np.array([xxhash.xxh3_64_hexdigest(ascii(pair).encode()) for pair in pairs])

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

    def _of_groups(self, member: NDArray[np.intp]) -> tuple[Floats, dict[str, Floats]]:
        """The most that each group's score could be, and its figures by name."""
        raise NotImplementedError

    def by_group(self) -> list[dict[str, Any]]:
        """The surest to be bad come first, so that one wrong clip does not head the list."""
        names, member = np.unique(self.group_names, return_inverse=True)
        with np.errstate(invalid="ignore", divide="ignore"):
            ceilings, columns = self._of_groups(member)
        listed = {key: [None if math.isnan(x) else x for x in own.tolist()] for key, own in columns.items()}
        listed = {"group": names.tolist()} | listed
        return [{key: own[i] for key, own in listed.items()} for i in np.argsort(ceilings, kind="stable").tolist()]

    def suspects(self) -> list[Suspect]:
        """Labels that the model disagrees with, the likeliest to be wrong first."""
        raise NotImplementedError

    def tables(self) -> dict[str, CsvRows]:
        """By file name."""
        suspects = ([self.paths[row], *rest] for row, *rest in self.suspects())
        groups = self.by_group()
        return {
            "suspects.csv": chain([["path", *Suspect._fields[1:]]], suspects),
            "groups.csv": chain([list(groups[0])], (list(group.values()) for group in groups)),
        }


def averaged(each: Sequence[Scores]) -> Scores:
    columns: dict[str, Any] = {name: [scores[name] for scores in each] for name in each[0]}
    return {name: None if None in values else float(np.mean(values)) for name, values in columns.items()}
