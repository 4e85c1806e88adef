"""Scores of held-out predictions, from scikit-learn."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics as sk

from zoo.errors import ZooError
from zoo.evaluation.calibration import calibration_error
from zoo.evaluation.held_out import HeldOut

Scores = dict[str, float | None]
Extra = Callable[[Any, Any], Scores]


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) and None not in list(values) else None


def _as_sklearn(held: HeldOut, seed: int) -> tuple[Any, Any]:
    truth, decisions = held.truth, held.decisions[seed]
    return (truth.astype(int), decisions.astype(int)) if held.multi_label else (truth.argmax(1), decisions.argmax(1))


def per_class(held: HeldOut, seed: int = 0) -> dict[str, Any]:
    """Arrays over the classes. AUC is NaN for a class without both positive and negative clips."""
    true, said = _as_sklearn(held, seed)
    # scikit-learn takes a single column for two classes, of which the second is the one that is present.
    classes = [1] if held.truth.shape[1] == 1 else range(len(held.labels))
    precision, recall, f1, support = sk.precision_recall_fscore_support(true, said, labels=classes, zero_division=0)
    columns = zip(held.truth.T, held.probabilities[seed].T, strict=True)
    curves = [sk.roc_curve(t, p)[:2] if 0 < t.sum() < len(t) else None for t, p in columns]
    auc = np.array([sk.auc(*curve) if curve else np.nan for curve in curves])
    return {"precision": precision, "recall": recall, "f1": f1, "support": support, "auc": auc, "roc": curves}


def _one_seed(held: HeldOut, seed: int, extras: Sequence[Extra]) -> Scores:
    true, said = _as_sklearn(held, seed)
    classes, probabilities = per_class(held, seed), held.probabilities[seed]
    present = classes["support"] > 0
    involved = present | held.decisions[seed].any(axis=0)
    scores: Scores = {"accuracy": float(sk.accuracy_score(true, said))}
    if held.multi_label:
        columns = np.flatnonzero(present)
        scores["map"] = _mean([sk.average_precision_score(true[:, i], probabilities[:, i]) for i in columns])
        mcc = _mean([sk.matthews_corrcoef(true[:, i], said[:, i]) for i in columns])
        micro_f1 = float(sk.f1_score(true.ravel(), said.ravel(), zero_division=0))
    else:
        mcc, micro_f1 = float(sk.matthews_corrcoef(true, said)), scores["accuracy"] or 0.0
    scores |= {
        "auc": _mean(classes["auc"][~np.isnan(classes["auc"])]),
        "mcc": mcc,
        "uar": _mean(classes["recall"][present]),
        "precision": _mean(classes["precision"][involved]),
        "macro_f1": _mean(classes["f1"][involved]),
        "weighted_f1": float(classes["f1"] @ classes["support"] / max(classes["support"].sum(), 1)),
        "micro_f1": micro_f1,
        "ece": calibration_error(probabilities, held.truth, held.multi_label),
    }
    for extra in extras:
        scores |= {f"evaluate_{k}" if k in scores else k: value for k, value in extra(true, said).items()}
    return scores


def score_seeds(held: HeldOut, extras: Sequence[Extra] = ()) -> list[Scores]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A fold may hold a single class.
        return [_one_seed(held, seed, extras) for seed in range(len(held.seeds))]


def averaged(each: Sequence[Scores]) -> Scores:
    return {name: _mean([scores[name] for scores in each]) for name in each[0]}


def load_extra(spec: dict[str, Any]) -> Extra:
    """A metric of the evaluate library, by name or local script. Its other keys go to `compute`."""
    try:
        import evaluate
    except ImportError:
        raise ZooError("A recipe's metrics need the evaluate extra: install sound-zoo with [evaluate].") from None
    options = dict(spec)
    name = options.pop("name")
    try:
        metric = evaluate.load(name, options.pop("config", None), keep_in_memory=True)
    except Exception as error:  # It fetches and imports a script, which can fail in any way.
        raise ZooError(f"The metric '{name}' could not be loaded: {error}") from None

    def extra(true: Any, said: Any) -> Scores:
        try:
            values = metric.compute(references=true.tolist(), predictions=said.tolist(), **options)
        except Exception as error:
            raise ZooError(f"The metric '{Path(name).stem}' failed: {error}") from None
        numbers = {key: float(value) for key, value in values.items() if isinstance(value, int | float | np.number)}
        return {key: value if np.isfinite(value) else None for key, value in numbers.items()}

    return extra
