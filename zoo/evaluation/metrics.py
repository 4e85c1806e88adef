"""Scores of held-out predictions, as scikit-learn defines them, for many weightings of the clips at once.

An interval needs a thousand weightings, and scikit-learn takes one at a time.
"""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.evaluation.calibration import Floats, Truth

if TYPE_CHECKING:
    from zoo.evaluation.classification import HeldOutClips


def weight_above(scores: Floats, among: Truth, limits: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each of the `limits`, the weight `among` some clips that is scored strictly higher, and at least as high.

    Each is [limits, resamples], from `weights` of [clips, resamples].
    """
    rows = np.flatnonzero(among & (scores >= limits.min(initial=np.inf)))  # Of a good model's negatives, few.
    order = rows[np.argsort(-scores[rows])]
    total = np.concatenate([np.zeros_like(weights[:1]), weights[order].cumsum(axis=0)])
    strictly, at_least = (np.searchsorted(-scores[order], -limits, side) for side in ("left", "right"))
    return total[strictly], total[at_least]


def _of_classes(held: "HeldOutClips", seed: int, weights: Floats) -> dict[str, Floats]:
    """Each is [classes, weightings], and NaN where it has no meaning."""
    truth, said, total = held.truth, held.decisions[seed], weights.sum(axis=0, dtype=float)
    hits, support, calls = ((x.T.astype(np.float32) @ weights).astype(float) for x in (truth & said, truth, said))
    auc, average_precision = np.zeros_like(hits), np.zeros_like(hits)
    for i, (true, scores) in enumerate(zip(truth.T, held.probabilities[seed].T, strict=True)):
        own = weights[true]
        strictly, at_least = weight_above(scores, ~true, scores[true], weights)
        auc[i] = (own * (strictly + at_least)).sum(axis=0) / 2
        if held.multi_label:
            _, peers = weight_above(scores, true, scores[true], weights)
            average_precision[i] = np.nansum(own * peers / (peers + at_least), axis=0)
    with np.errstate(invalid="ignore"):
        return {
            "hits": hits,
            "support": support,
            "calls": calls,
            "auc": 1 - auc / (support * (total - support)),
            "average_precision": average_precision / support,
            "precision": np.where(support + calls, np.nan_to_num(hits / calls), np.nan),
            "recall": hits / support,
            "f1": 2 * hits / (support + calls),
        }


def weighted_scores(held: "HeldOutClips", seed: int, weights: Floats) -> dict[str, Floats]:
    """Each metric under each column of `weights`, [clips, weightings]."""
    classes, total = _of_classes(held, seed, weights), weights.sum(axis=0, dtype=float)
    hits, support, calls = classes["hits"], classes["support"], classes["calls"]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A fold or resample may lack a class.
        if held.multi_label:
            spread = np.sqrt(support * calls * (total - support) * (total - calls))
            each = np.nan_to_num((hits * total - support * calls) / spread)
            mcc = np.nanmean(np.where(support > 0, each, np.nan), axis=0)
        else:
            spread = np.sqrt((total**2 - (calls**2).sum(axis=0)) * (total**2 - (support**2).sum(axis=0)))
            mcc = np.nan_to_num((hits.sum(axis=0) * total - (support * calls).sum(axis=0)) / spread)
        return {
            "accuracy": (held.truth == held.decisions[seed]).all(axis=1).astype(np.float32) @ weights / total,
            **({"map": np.nanmean(classes["average_precision"], axis=0)} if held.multi_label else {}),
            "auc": np.nanmean(classes["auc"], axis=0),
            "mcc": mcc,
            "uar": np.nanmean(classes["recall"], axis=0),
            "precision": np.nanmean(classes["precision"], axis=0),
            "macro_f1": np.nanmean(classes["f1"], axis=0),
            "weighted_f1": np.nansum(classes["f1"] * support, axis=0) / np.maximum(support.sum(axis=0), 1),
            "micro_f1": 2 * hits.sum(axis=0) / np.maximum((support + calls).sum(axis=0), 1),
        }


def _roc(true: Truth, scores: Floats) -> tuple[Floats, Floats]:
    """The false and true positive rates at each threshold."""
    _, place = np.unique(-scores, return_inverse=True)
    false, right = (np.r_[0, np.bincount(place, side).cumsum() / side.sum()] for side in (~true, true))
    return false, right


def per_class(held: "HeldOutClips") -> dict[str, Any]:
    """Arrays over the classes, for the first seed. AUC is NaN for a class without both positive and negative clips."""
    classes = {name: values[:, 0] for name, values in _of_classes(held, 0, np.ones((len(held.truth), 1))).items()}
    columns = zip(held.truth.T, held.probabilities[0].T, strict=True)
    return {
        **{name: np.nan_to_num(classes[name]) for name in ("precision", "recall", "f1")},
        "support": classes["support"].astype(int),
        "auc": classes["auc"],
        "roc": [_roc(true, scores) if 0 < true.sum() < len(true) else None for true, scores in columns],
    }
