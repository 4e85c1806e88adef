"""Making probabilities mean what they say, from clips that a model did not learn from."""

import math

import numpy as np
from numpy.typing import NDArray

from zoo.store.saved import NEVER

Floats = NDArray[np.floating]
Truth = NDArray[np.bool_]
MIN_POSITIVES = 5
BINS = 10
MAX_TEMPERATURE = 150.0


def _hedged(truth: Floats | Truth, multi_label: bool, doubt: float = 0) -> Floats:
    """As in Platt's method, targets that allow for one more mistake, so that a few clips do not license certainty."""
    doubt = doubt or 1 / (len(truth) + 2)
    return (truth * (1 - doubt) + (truth.mean() if multi_label else 1 / truth.shape[1]) * doubt).astype(np.float32)


def log_loss(logits: Floats, targets: Floats | Truth, multi_label: bool, hedged: bool = False) -> Floats:
    """Each clip's cross-entropy, in nats."""
    targets = _hedged(targets, multi_label) if hedged else targets
    if multi_label:
        return (np.logaddexp(0, logits) - targets * logits).mean(axis=1)
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=1)) - (targets * shifted).sum(axis=1)


def fit_temperature(
    logits: Floats, truth: Truth, multi_label: bool, doubt: float = 0, weights: Floats | None = None
) -> tuple[float, float]:
    """The divisor of the logits with the least cross-entropy, and that cross-entropy.

    `doubt` is a share of each target to spread over the classes, as label smoothing does.
    """
    targets, inverse = _hedged(truth, multi_label, doubt), 1.0
    shares = np.full(len(truth), 1 / len(truth)) if weights is None else weights / weights.sum()
    centred = logits if multi_label else logits - logits.max(axis=1, keepdims=True)
    expected, low, high = (targets * centred).sum(axis=1), 1 / MAX_TEMPERATURE, MAX_TEMPERATURE
    for _ in range(30):  # The loss is convex in the inverse, so Newton's method finds it, within a shrinking bracket.
        if multi_label:
            p = 1 / (1 + np.exp(np.minimum(-inverse * centred, 60)))
            mean, variance = (p * centred).sum(axis=1), (p * (1 - p) * centred**2).sum(axis=1)
        else:
            p = np.exp(np.maximum(inverse * centred, -60))
            moments = np.stack([p.sum(axis=1), (p := p * centred).sum(axis=1), (p * centred).sum(axis=1)])
            mean, variance = moments[1] / moments[0], moments[2] / moments[0] - (moments[1] / moments[0]) ** 2
        slope = float(shares @ (mean - expected))
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        before, inverse = inverse, inverse - slope / max(float(shares @ variance), 1e-12)
        inverse = inverse if low <= inverse <= high else math.sqrt(low * high)
        if abs(inverse / before - 1) < 3e-3:
            break
    return 1 / inverse, float(shares @ log_loss(logits * inverse, targets, multi_label))


def _best_threshold(scores: Floats, true: Truth) -> float:
    """The threshold of best F1 among those with a precision over a half, or NEVER if there is none.

    The precision must exceed a half by a standard error, or a lucky clip at the top would do.
    """
    order = np.argsort(-scores)
    ranked = np.append(scores[order], 0)
    predicted, right = np.arange(1, len(order) + 1), np.cumsum(true[order])
    allowed = (ranked[:-1] > ranked[1:]) & (right / predicted > 0.5 + 0.5 / np.sqrt(predicted))
    if not allowed.any():
        return NEVER
    f1 = 2 * right / (predicted + true.sum())
    cut = np.where(allowed, f1, -1).argmax()
    return float(ranked[cut : cut + 2].mean())


def fit_thresholds(probabilities: Floats, truth: Truth) -> list[float]:
    """Each class's threshold, which is NEVER for a class that would usually be wrong.

    A class with few positives takes the threshold that is best over all classes, unless that is seen to fail it.
    """
    shared = _best_threshold(probabilities.ravel(), truth.ravel()) if truth.any() else 0.5
    thresholds = []
    for scores, true in zip(probabilities.T, truth.T, strict=True):
        predicted = scores >= shared
        shared_serves = shared != NEVER and 2 * true[predicted].sum() >= predicted.sum()
        thresholds.append(shared if true.sum() < MIN_POSITIVES and shared_serves else _best_threshold(scores, true))
    return thresholds


def reliability(probabilities: Floats, truth: Truth, multi_label: bool) -> tuple[Floats, Floats, Floats]:
    """In each of ten bins that is not empty: the mean confidence, the share that was right, and the share of all.

    Confidence is in the top class, or for multi-label data in every class.
    """
    top = np.arange(len(truth)), probabilities.argmax(axis=1)
    confidence, right = (probabilities.ravel(), truth.ravel()) if multi_label else (probabilities[top], truth[top])
    _, bins, counts = np.unique(
        (confidence * BINS).astype(int).clip(max=BINS - 1), return_inverse=True, return_counts=True
    )
    return np.bincount(bins, confidence) / counts, np.bincount(bins, right) / counts, counts / len(bins)


def calibration_error(probabilities: Floats, truth: Truth, multi_label: bool) -> float:
    confidence, right, shares = reliability(probabilities, truth, multi_label)
    return float(np.abs(confidence - right) @ shares)
