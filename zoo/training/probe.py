"""A linear head on frozen features: ridge regression, whose scores become logits in the way that inner folds prefer.

Least squares treats every class as equally far from every other. Linear discriminant analysis of its scores does not,
which helps where a few classes are much alike, as emotions are. Both are linear, so the head is still one layer.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.arrays import Array
from zoo.data.splits import Rows
from zoo.evaluation.balance import balancing_weights
from zoo.evaluation.calibration import fit_temperature, log_loss
from zoo.models.device import across_cores
from zoo.models.linear import Linear
from zoo.training.probe_rows import ProbeRows
from zoo.training.ridge import Ridge
from zoo.training.views import DEGRADED

PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)  # For features of unit length on average, so they suit any width.
FIRST_PENALTY = 2
LOGIT_SCALE = 10.0  # Gives logits of a usual size before calibration.
# Degraded views weigh more if the inner folds lose over this much accuracy on them, as they do where classes differ
# mainly in the band that is taken away.
TOLERATED_LOSS = 0.1
THREADS_FROM_ROWS = 600  # With fewer, an inner fold is solved before a thread has started.
SHRINKAGE = 0.3  # Of the scores' covariance within a class, towards a sphere.


class Scaling(NamedTuple):
    """`units` further divide the standardised features, so that each backbone has one share of a unit length."""

    mean: Array
    scale: Array
    units: Array


def standardise(rows: ProbeRows, clips: Rows, widths: list[int]) -> Scaling:
    """Scales the `rows` by the statistics of some `clips`. `widths` are each backbone's number of features."""
    mean, scale = rows.statistics(clips)
    units = np.repeat(np.sqrt(np.float32(len(widths)) * np.array(widths, np.float32)), widths)
    rows.shrink(mean, scale * units)
    return Scaling(mean, scale, units)


class Layer(NamedTuple):
    matrix: Array
    shift: Any

    def __call__(self, scores: Array) -> Array:
        return scores @ self.matrix + self.shift


class Link(NamedTuple):
    """How scores become logits. `discriminant` is the share that LDA has in them.

    A multi-label class is even at the score `offset`. Otherwise that much of a class's share of the clips is taken from
    its score, since the score of a new clip shrinks towards that share.
    """

    discriminant: float
    offset: float

    def layer(self, lda: Layer | None, shares: Array) -> Layer:
        matrix, shift = np.eye(len(shares), dtype=np.float32), -self.offset * shares
        if lda and self.discriminant:
            matrix, shift = matrix + self.discriminant * (lda.matrix - matrix), shift + self.discriminant * lda.shift
        return Layer(LOGIT_SCALE * matrix, LOGIT_SCALE * shift)


def _discriminant(*learnt: Array) -> Layer:
    """LDA of the training rows' scores, targets and weights, scaled to the spread that the scores have."""
    scores, targets, weights = (own.astype(np.float64) for own in learnt)
    weights /= weights.sum()
    priors, classes = weights @ targets, targets.shape[1]
    means = (targets.T * weights) @ scores / priors.clip(min=1e-12)[:, None]
    residuals = scores - targets @ means
    within = (residuals.T * weights) @ residuals
    within += (SHRINKAGE * within.trace() / classes + 1e-9) * np.eye(classes)
    matrix = np.linalg.solve(within, means.T)
    shift = np.log(priors.clip(min=1e-12)) - (means * matrix.T).sum(axis=1) / 2
    present = priors > 0
    matrix, shift = matrix - matrix[:, present].mean(axis=1, keepdims=True), shift - shift[present].mean()
    before, after = (own[:, present].std(axis=1).mean() for own in (scores, scores @ matrix + shift))
    gain = before / max(after, 1e-12)
    return Layer((gain * matrix * present).astype(np.float32), np.where(present, gain * shift, -1).astype(np.float32))


def _layers(rows: ProbeRows, learnt: Rows, scores: Array, links: list[Link]) -> list[Layer]:
    targets, is_needed = rows.targets[learnt], any(link.discriminant for link in links)
    lda = _discriminant(scores[learnt], targets, rows.weights[learnt]) if is_needed else None
    shares = np.ones(targets.shape[1], np.float32) if rows.multi_label else targets.mean(axis=0)
    return [link.layer(lda, shares) for link in links]


@dataclass
class Trial:
    """A penalty and link, with the logits and the calibrated loss of each clip that an inner fold held out."""

    penalty: float
    link: Link
    clips: Rows
    logits: Array
    losses: Array
    accuracy: float = 0.0  # How often such a clip's top class is right.
    degraded_loss: float = 0.0  # The accuracy that degraded views lose against their clips.

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def _degraded_loss(rows: ProbeRows, is_right: NDArray[np.bool_]) -> float:
    views = (rows.copies == DEGRADED) & (rows.parts >= 0)
    clips = (rows.copies == 0) & np.isin(rows.clips, rows.clips[views])
    return float(is_right[clips].mean() - is_right[views].mean()) if views.any() else 0.0


def _try(rows: ProbeRows, ridge: Ridge, penalty: float, links: list[Link]) -> Trial:
    scored = np.flatnonzero((rows.parts >= 0) & (rows.copies == 0))
    truth, top = rows.targets[scored] > 0.5, np.zeros(len(rows.clips), int)
    logits = np.zeros((len(links), *truth.shape), np.float32)

    def hold_out(part: int) -> None:
        scores, own = ridge.scores(penalty, part), rows.parts[scored] == part
        top[rows.parts == part] = scores[rows.parts == part].argmax(axis=1)
        logits[:, own] = [layer(scores[scored[own]]) for layer in _layers(rows, ridge.learnt(part), scores, links)]

    threads = None if len(rows.clips) > THREADS_FROM_ROWS else 1
    list(across_cores(hold_out, np.unique(rows.parts[scored]).tolist(), threads=threads))
    weights = balancing_weights(truth) if rows.balanced and not rows.multi_label else np.ones(len(truth))
    fits = [fit_temperature(own, truth, rows.multi_label, weights=weights) for own in logits]
    best = int(np.argmin([loss for _, loss in fits]))
    weights = weights * (truth.shape[1] if rows.multi_label else 1)  # A mean over many rare labels hides any gap.
    losses = weights * log_loss(logits[best] / fits[best][0], truth, rows.multi_label, hedged=True)
    is_right = rows.targets[np.arange(len(top)), top] > 0.5
    accuracy, lost = float(is_right[scored].mean()), _degraded_loss(rows, is_right)
    return Trial(penalty, links[best], rows.clips[scored], logits[best], losses.astype(np.float32), accuracy, lost)


def search(rows: ProbeRows, ridge: Ridge, penalty: float | None = None, discriminant: bool = True) -> Trial:
    """The best link and, unless it is given, the best penalty, by walking downhill from a usual one."""
    offsets = (0.4, 0.2, 0.3, 0.5) if rows.multi_label else (0.0, 0.3, 0.6) if rows.balanced else (0.0,)
    shares = (0.5, 0.0, 1.0) if discriminant and not rows.multi_label else (0.0,)
    links = [Link(*pair) for pair in product(shares, offsets)]
    if not (rows.parts >= 0).any():
        nothing = np.zeros((0, rows.targets.shape[1]), np.float32)
        return Trial(penalty or PENALTIES[FIRST_PENALTY], links[0], rows.clips[:0], nothing, nothing[:, 0])
    best = first = _try(rows, ridge, penalty or PENALTIES[FIRST_PENALTY], links)
    for direction in () if penalty else (PENALTIES[FIRST_PENALTY + 1 :], PENALTIES[FIRST_PENALTY - 1 :: -1]):
        for other in direction if best is first else ():
            if (trial := _try(rows, ridge, other, links)).loss >= best.loss:
                break
            best = trial
    return best


def fit_probe(
    head: Linear, rows: ProbeRows, train: Rows, widths: list[int], seed: int, chosen: tuple[float, Link] | None = None
) -> Trial:
    """Sets the head's weights. `rows.x` is overwritten. A penalty and link that are `chosen` are not searched for."""
    head.mean, head.scale, units = standardise(rows, train, widths)
    inner = rows.for_inner_folds(seed)
    ridge = inner.ridge()
    best = search(inner, ridge, head.l2, head.discriminant)
    if chosen:
        best.penalty, best.link = chosen
    is_sampled = inner is not rows
    if best.degraded_loss > TOLERATED_LOSS:
        rows, inner = rows.with_degraded_raised(), inner.with_degraded_raised()
        ridge = inner.ridge(ridge.gram)
        best = search(inner, ridge, head.l2, head.discriminant)
    if is_sampled:
        ridge = replace(rows, parts=np.zeros_like(rows.parts)).ridge()
    slopes, intercepts = ridge.coefficients(best.penalty)
    [layer] = _layers(rows, ridge.learnt(None), ridge.predictions(slopes, intercepts), [best.link])
    head.weight, head.bias = np.ascontiguousarray((slopes / units[:, None] @ layer.matrix).T), layer(intercepts)
    return best
