"""A combination's predictions on clips that it did not learn from: all that scores and reports are made of."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.evaluation.balance import is_unbalanced


@dataclass(frozen=True)
class HeldOut:
    labels: NDArray[np.str_]  # [classes]
    seeds: NDArray[np.int64]  # [seeds]
    multi_label: bool
    paths: NDArray[np.str_]  # [clips], as are the next four.
    starts: NDArray[np.float64]  # NaN for a whole file.
    ends: NDArray[np.float64]
    digests: NDArray[np.str_]
    folds: NDArray[np.str_]
    groups: NDArray[np.intp]
    truth: NDArray[np.bool_]  # [clips, classes]
    probabilities: NDArray[np.float32]  # [seeds, clips, classes]
    decisions: NDArray[np.bool_]  # [seeds, clips, classes]

    def where(self, chosen: NDArray[Any]) -> "HeldOut":
        per_clip = ("paths", "starts", "ends", "digests", "folds", "groups", "truth")
        changes: dict[str, Any] = {name: getattr(self, name)[chosen] for name in per_clip}
        return replace(
            self, **changes, probabilities=self.probabilities[:, chosen], decisions=self.decisions[:, chosen]
        )

    @property
    def ranked_by(self) -> str:
        return "map" if self.multi_label else "uar" if is_unbalanced(self.truth) else "accuracy"

    @property
    def baseline(self) -> float:
        """That metric for a model that always names the commonest class."""
        shares = self.truth.mean(axis=0)[self.truth.any(axis=0)]
        if self.multi_label:
            return float(shares.mean()) if len(shares) else 0.0
        return 1 / len(shares) if self.ranked_by == "uar" else float(shares.max())

    def names(self, row: NDArray[np.bool_]) -> str:
        return "|".join(self.labels[row])

    def same_clips(self, other: "HeldOut") -> bool:
        return all(np.array_equal(getattr(self, n), getattr(other, n)) for n in ("digests", "folds", "labels", "truth"))


def decide(probabilities: NDArray[np.float32], thresholds: list[float] | None) -> NDArray[np.bool_]:
    """The top class, or with thresholds every class that reaches its own."""
    if thresholds is not None:
        return probabilities >= np.array(thresholds)
    return np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
