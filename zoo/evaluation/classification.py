"""A classifier's held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from zoo.evaluation.balance import equal_class_weights, is_unbalanced
from zoo.evaluation.calibration import Floats, Truth, calibration_error
from zoo.evaluation.extras import Extra, Scores
from zoo.evaluation.held_out import CsvRows, HeldOut, Predictions, Suspect
from zoo.evaluation.metrics import weight_above, weighted_scores
from zoo.evaluation.uncertainty import wilson


def decide(probabilities: Floats, thresholds: list[float] | None) -> NDArray[np.bool_]:
    """The top class, or with thresholds every class that reaches its own."""
    if thresholds is not None:
        return probabilities >= np.array(thresholds)
    return np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]


@dataclass(frozen=True, kw_only=True)
class HeldOutClips(HeldOut):
    truth: Truth  # [clips, classes]
    probabilities: NDArray[np.float32]  # [seeds, clips, classes]
    decisions: NDArray[np.bool_]  # [seeds, clips, classes]

    with_intervals = "accuracy", "map", "auc", "mcc", "uar", "macro_f1"

    @classmethod
    def joined(cls, predictions: Sequence[Sequence[Predictions]], **shared: Any) -> Self:
        own: dict[str, Any] = {
            name: np.array([np.concatenate([one[name] for one in folds]) for folds in predictions])
            for name in predictions[0][0]
        }
        return cls(**shared, **own | {"truth": own["truth"][0]})

    def _own_where(self, rows: NDArray[np.intp]) -> dict[str, Any]:
        return {
            "truth": self.truth[rows],
            "probabilities": self.probabilities[:, rows],
            "decisions": self.decisions[:, rows],
        }

    @property
    def ranked_by(self) -> str:
        return "map" if self.multi_label else "uar" if is_unbalanced(self.truth) else "accuracy"

    @property
    def baseline(self) -> float:
        shares = self.truth.mean(axis=0)[self.truth.any(axis=0)]
        if self.multi_label:
            return float(shares.mean()) if len(shares) else 0.0
        return 1 / len(shares) if self.ranked_by == "uar" else float(shares.max())

    def names(self, row: NDArray[np.bool_]) -> str:
        return "|".join(self.labels[row])

    def weighted_scores(self, seed: int, weights: Floats) -> dict[str, Floats]:
        return weighted_scores(self, seed, weights)

    def scores(self, seed: int, extras: Sequence[Extra] = ()) -> Scores:
        scores = super().scores(seed)
        scores["ece"] = calibration_error(self.probabilities[seed], self.truth, self.multi_label)
        sides = self.truth, self.decisions[seed]
        true, said = (x.astype(int) if self.multi_label else x.argmax(axis=1) for x in sides)
        for extra in extras:
            scores |= {f"evaluate_{k}" if k in scores else k: value for k, value in extra(true, said).items()}
        return scores

    def _uar_by_count(self) -> tuple[float, float]:
        """Each class's Wilson interval, combined as in Newcombe's method. A rare class shows how little is known."""
        support = self.truth.sum(axis=0)
        recall = (self.truth & self.decisions).sum(axis=1).mean(axis=0)[support > 0] / support[support > 0]
        low, high = (np.linalg.norm(end - recall) / len(recall) for end in wilson(recall, support[support > 0]))
        return recall.mean() - low, recall.mean() + high

    def least_intervals(self, resampled: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
        perfect = wilson(1.0, len(self.truth))[0]
        least = {
            name: (2 * perfect - 1 if name == "mcc" else perfect, 1.0)  # MCC runs from -1.
            for name, (low, _) in resampled.items()
            if low > 1 - 1e-6
        }
        least["accuracy"] = wilson(float((self.truth == self.decisions).all(axis=2).mean()), len(self.truth))
        return least | ({"uar": self._uar_by_count()} if self.ranked_by == "uar" else {})

    def shares(self) -> Floats:
        clips = len(self.truth)
        return equal_class_weights(self.truth) if self.ranked_by == "uar" else np.full(clips, 1 / clips)

    def credit(self) -> Floats:
        if not self.multi_label:
            return (self.truth == self.decisions).all(axis=2).mean(axis=0) * self.shares()
        credit, ones = np.zeros(len(self.truth)), np.ones((len(self.truth), 1))
        for probabilities in self.probabilities:
            for true, scores in zip(self.truth.T, probabilities.T, strict=True):
                peers, negatives = (weight_above(scores, side, scores[true], ones)[1] for side in (true, ~true))
                credit[true] += (peers / (peers + negatives))[:, 0] / max(true.sum(), 1)
        return credit / len(self.seeds) / max(self.truth.any(axis=0).sum(), 1)

    def _true_labels(self) -> list[str]:
        return ["|".join(sorted(self.labels[row])) for row in self.truth]

    def _of_groups(self, member: NDArray[np.intp]) -> tuple[Floats, dict[str, Floats]]:
        clips: Any = np.bincount(member)
        accuracy = np.bincount(member, (self.truth == self.decisions).all(axis=2).mean(axis=0)) / clips
        low, high = wilson(accuracy, clips)
        return high + (accuracy == 1), {
            "clips": clips,
            "accuracy": accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
        }

    def suspects(self) -> list[Suspect]:
        """The score is the probability against the label, over all seeds; for several labels, against the weakest."""
        probabilities = self.probabilities.mean(axis=0, dtype=float)
        said = self.decisions.mean(axis=0) >= 0.5 if self.multi_label else decide(probabilities, None)
        wrong = said != self.truth
        support = np.where(self.truth, probabilities, 1 - probabilities if self.multi_label else 1)
        support = np.where(wrong, support, 1).min(axis=1)
        rows = np.flatnonzero(wrong.any(axis=1))
        return [
            Suspect(
                row, *self.times(row), self.names(self.truth[row]), self.names(said[row]), round(1 - support[row], 4)
            )
            for row in rows[np.argsort(support[rows], kind="stable")].tolist()
        ]

    def _predictions(self) -> CsvRows:
        yield ["path", "start", "end", "seed", "fold", "label", "predicted", *(f"p_{label}" for label in self.labels)]
        for seed, probabilities, decisions in zip(self.seeds, self.probabilities, self.decisions, strict=True):
            for row, fold in enumerate(self.folds):
                names = self.names(self.truth[row]), self.names(decisions[row])
                yield [self.paths[row], *self.times(row), seed, fold, *names, *probabilities[row]]

    def tables(self) -> dict[str, CsvRows]:
        return {"predictions.csv": self._predictions(), **super().tables()}
