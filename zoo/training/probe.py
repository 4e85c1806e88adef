"""A linear head on frozen features: ridge regression, whose scores become logits in the way that inner folds prefer.

Least squares treats every class as equally far from every other. Linear discriminant analysis of its scores does not,
which helps where a few classes are much alike, as emotions are. Both are linear, so the head is still one layer.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.data.splits import Rows, sample
from zoo.evaluation.balance import balancing_weights
from zoo.evaluation.calibration import fit_temperature, log_loss
from zoo.models.head import Head
from zoo.models.heads.linear import Linear
from zoo.training.features import DEGRADED, FeatureStore
from zoo.training.ridge import Ridge

Array = NDArray[np.float32]
# The inner folds use at most this many clips and rows, so their cost stops growing. The final fit uses all.
MAX_INNER_CLIPS, MAX_INNER_ROWS = 3000, 6000
PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)  # For features of unit length on average, so they suit any width.
FIRST_PENALTY = 2
LOGIT_SCALE = 10.0  # Gives logits of a usual size before calibration.
# A degraded view's weight, beside 1 for its clip. It is the higher one if the inner folds lose over this much accuracy
# on those views, as they do where classes differ mainly in the band that is taken away.
DEGRADED_WEIGHT, RAISED_WEIGHT, TOLERATED_LOSS = 0.3, 3.0, 0.1
SHRINKAGE = 0.3  # Of the scores' covariance within a class, towards a sphere.


@dataclass
class ProbeRows:
    """A row for each view of each training clip, then the validation clips."""

    clips: Rows
    copies: Rows  # 0 is the clip as it is, which alone is fit to be scored.
    x: Tensor  # [rows, features]
    targets: Tensor  # [rows, classes]
    weights: Tensor  # A clip's copies share its weight. 0 for a validation clip, which is never learnt from.
    parts: Rows  # The inner fold that holds a row out; -1 for none.
    multi_label: bool = False
    balanced: bool = False  # Whether each class is to count equally.

    def ridge(self, gram: Tensor | None = None) -> Ridge:
        return Ridge(self.x, self.targets, self.weights, torch.from_numpy(self.parts), gram)

    def with_degraded_raised(self) -> "ProbeRows":
        factors = torch.where(torch.from_numpy(self.copies == DEGRADED), RAISED_WEIGHT / DEGRADED_WEIGHT, 1.0)
        return replace(self, weights=self.weights * factors)

    def for_inner_folds(self, seed: int) -> "ProbeRows":
        """Every combination takes the same clips, so that nested selection compares like with like."""
        targets = np.zeros((self.clips.max() + 1, self.targets.shape[1]), bool)
        targets[self.clips[self.copies == 0]] = self.targets[self.copies == 0].numpy() > 0.5
        clips, copies = sample(np.unique(self.clips), targets, MAX_INNER_CLIPS, seed), self.copies.max() + 1
        kept = min(copies, max(1, MAX_INNER_ROWS // len(clips)))
        rows = np.flatnonzero(np.isin(self.clips, clips) & (self.copies < kept))
        if len(rows) == len(self.clips):
            return self
        fields = {name: getattr(self, name)[rows] for name in ("clips", "copies", "x", "targets", "parts")}
        makeup = torch.where(torch.from_numpy(self.copies[rows] == DEGRADED), 1.0, float(copies / kept))
        return replace(self, **fields, weights=self.weights[rows] * makeup)


def gather(
    store: FeatureStore,
    head: Head,
    train: Rows,
    parts: Rows,
    validation: Rows,
    copies: int,
    degraded: Collection[int] = (),
) -> ProbeRows:
    """Copies after the first are a clip's cached views, if any, blended if the recipe mixes.

    The `degraded` clips have a row for that view too.
    """
    has_degraded = np.isin(train, list(degraded))
    clips = np.concatenate([np.tile(train, copies), train[has_degraded], validation])
    copy = np.concatenate([np.arange(copies).repeat(len(train)), np.full(has_degraded.sum(), DEGRADED), 0 * validation])
    parts = np.concatenate([np.tile(parts, copies), parts[has_degraded], 0 * validation])
    x = torch.empty(len(clips), len(head.mean))
    for row, item in enumerate(zip(clips.tolist(), np.minimum(copy, store.views).tolist(), strict=True)):
        x[row] = head.select(store.get(item, "pooled")[None])
    weights = torch.where(torch.from_numpy(copy == DEGRADED), DEGRADED_WEIGHT, 1 / copies)
    weights[len(clips) - len(validation) :] = 0
    dataset = store.corpus.dataset
    rows = ProbeRows(
        clips, copy, x, torch.from_numpy(dataset.targets[clips]).float(), weights, parts, dataset.multi_label
    )
    rng = np.random.default_rng(store.seed)
    # A blend stays within one inner fold, so that no fold is scored on a clip that it has learnt part of.
    for part in np.unique(parts) if store.pipeline.mixes else ():
        chosen = np.flatnonzero((parts == part) & (copy > 0))
        examples = [{"x": x[i].clone(), "target": rows.targets[i].clone()} for i in chosen]
        for i, blend in zip(chosen, store.pipeline.batch(examples, rng), strict=True):
            x[i], rows.targets[i] = blend["x"], blend["target"]
    return rows


def standardise(x: Tensor, head: Head, widths: list[int]) -> Tensor:
    """In place, so that each backbone's `widths` features have one share of a unit length. Returns the divisors."""
    units = torch.cat([torch.full([width], float(width * len(widths)) ** 0.5) for width in widths])
    x.sub_(head.mean.cpu()).div_(head.scale.cpu() * units)
    return units


class Link(NamedTuple):
    """How scores become logits. `discriminant` is the share that LDA has in them.

    A multi-label class is even at the score `offset`. Otherwise that much of a class's share of the clips is taken from
    its score, since the score of a new clip shrinks towards that share.
    """

    discriminant: float
    offset: float

    def layer(self, lda: tuple[Tensor, Tensor] | None, shares: Tensor | float) -> tuple[Tensor | float, Tensor | float]:
        if not (lda and self.discriminant):
            return LOGIT_SCALE, -LOGIT_SCALE * self.offset * shares
        matrix = torch.eye(len(lda[1])).lerp(lda[0], self.discriminant)
        return LOGIT_SCALE * matrix, LOGIT_SCALE * (self.discriminant * lda[1] - self.offset * shares)


def _apply(layer: tuple[Tensor | float, Tensor | float], scores: Tensor, shifted: bool = True) -> Tensor:
    matrix, shift = layer
    return (scores @ matrix if isinstance(matrix, Tensor) else scores * matrix) + shift * shifted


def _discriminant(scores: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """LDA of the training rows' scores as a matrix and a shift, scaled to the spread that the scores have."""
    scores, targets, weights = scores.double(), targets.double(), weights.double() / weights.sum()
    priors, classes = weights @ targets, targets.shape[1]
    means = (targets.T * weights) @ scores / priors.clamp(min=1e-12)[:, None]
    residuals = scores - targets @ means
    within = (residuals.T * weights) @ residuals
    within += (SHRINKAGE * within.trace() / classes + 1e-9) * torch.eye(classes)
    matrix = torch.linalg.solve(within, means.T)
    shift = priors.clamp(min=1e-12).log() - (means * matrix.T).sum(dim=1) / 2
    present = priors > 0
    matrix, shift = matrix - matrix[:, present].mean(dim=1, keepdim=True), shift - shift[present].mean()
    spreads = [own[:, present].std(dim=1, correction=0).mean() for own in (scores, scores @ matrix + shift)]
    gain = spreads[0] / spreads[1].clamp(min=1e-12)
    return (gain * matrix * present).float(), torch.where(present, gain * shift, -1).float()


def _layers(rows: ProbeRows, ridge: Ridge, scores: Tensor, without: int | None, links: list[Link]) -> list[tuple]:
    learnt = ridge.learnt(without)
    needed = any(link.discriminant for link in links)
    lda = _discriminant(scores[learnt], rows.targets[learnt], rows.weights[learnt]) if needed else None
    return [link.layer(lda, 1.0 if rows.multi_label else rows.targets[learnt].mean(dim=0)) for link in links]


@dataclass
class Trial:
    """A penalty and link, with the logits and the calibrated loss of each clip that an inner fold held out."""

    penalty: float
    link: Link
    clips: Rows
    logits: Array
    losses: Array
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
    logits, truth = torch.zeros(len(links), len(scored), rows.targets.shape[1]), rows.targets[scored].numpy() > 0.5
    top = np.zeros(len(rows.clips), int)
    for part in np.unique(rows.parts[scored]).tolist():
        scores, own = ridge.scores(penalty, part), rows.parts[scored] == part
        top[rows.parts == part] = scores.argmax(dim=1).numpy()[rows.parts == part]
        logits[:, own] = torch.stack(
            [_apply(one, scores[scored[own]]) for one in _layers(rows, ridge, scores, part, links)]
        )
    weights = balancing_weights(truth) if rows.balanced and not rows.multi_label else np.ones(len(truth))
    fits = [fit_temperature(own, truth, rows.multi_label, weights=weights) for own in logits.numpy()]
    best = int(np.argmin([loss for _, loss in fits]))
    weights = weights * (truth.shape[1] if rows.multi_label else 1)  # A mean over many rare labels hides any gap.
    losses = weights * log_loss(logits[best].numpy() / fits[best][0], truth, rows.multi_label, hedged=True)
    lost = _degraded_loss(rows, rows.targets.numpy()[np.arange(len(top)), top] > 0.5)
    return Trial(penalty, links[best], rows.clips[scored], logits[best].numpy(), losses.astype(np.float32), lost)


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


def fit_probe(head: Linear, rows: ProbeRows, widths: list[int], seed: int) -> Trial:
    """Sets the head's weights. `rows.x` is overwritten."""
    units = standardise(rows.x, head, widths)
    inner = rows.for_inner_folds(seed)
    ridge = inner.ridge()
    best = search(inner, ridge, head.l2, head.discriminant)
    is_sampled = inner is not rows
    if best.degraded_loss > TOLERATED_LOSS:
        rows, inner = rows.with_degraded_raised(), inner.with_degraded_raised()
        ridge = inner.ridge(ridge.gram)
        best = search(inner, ridge, head.l2, head.discriminant)
    if is_sampled:
        ridge = replace(rows, parts=np.zeros_like(rows.parts)).ridge()
    slopes, intercepts = ridge.coefficients(best.penalty)
    [layer] = _layers(rows, ridge, rows.x @ slopes + intercepts, None, [best.link])
    weights = {"weight": _apply(layer, slopes / units[:, None], shifted=False).T, "bias": _apply(layer, intercepts)}
    head.layer.load_state_dict(weights)
    return best
