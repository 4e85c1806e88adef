"""Fitting a linear head to frozen features, with its penalty chosen on inner folds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.evaluation.balance import equal_class_weights
from zoo.evaluation.calibration import fit_temperature
from zoo.models.heads.linear import Linear
from zoo.parallel import chunks
from zoo.training.logistic import Array, Loss, Problems, solve
from zoo.training.probe_rows import ProbeRows

# The inner folds use at most this many clips, so their cost stops growing with the data. The final fit uses all.
MAX_INNER_CLIPS = 3000
ROUGH, FINE = 1e-3, 1e-5
INNER_STEPS = 100  # Shared among the penalties. Each starts from the last one's solution, and gets within about 1%.
SMALL_GAIN = 0.05  # Of the held-out loss.
# The constant feature. A large one leaves the intercept all but unpenalised.
BIAS = 2.0
# Least squares aims at logits of plus and minus this, so that they are of a usual size before calibration.
MARGIN = 5.0


class _Trial(NamedTuple):
    """A penalty, with the logits and the loss of the clips that its inner folds held out."""

    penalty: float
    logits: Array
    loss: float = 0.0
    solutions: Array | None = None


def _levelled_off(losses: Sequence[float]) -> bool:
    """Each weaker penalty takes several times the steps, so the search ends at a gain that is small and shrinking."""
    gains = -np.diff(losses)
    if len(gains) and gains[-1] <= 0:
        return True
    return len(gains) > 1 and gains[-1] < min(SMALL_GAIN * losses[-2], gains[-2] / 2)


def _rotate(x: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
    """`x` on its principal axes, of which there are no more than rows. The penalty does not notice a rotation.

    Also gives each axis's sum of squares, and the way back for coefficients.
    """
    wide = len(x) < x.shape[1]
    energy, axes = (part.numpy() for part in torch.linalg.eigh(torch.from_numpy(x @ x.T if wide else x.T @ x)))
    kept = energy > 1e-7 * energy[-1]
    energy, axes = energy[kept], axes[:, kept]
    if wide:
        return axes * np.sqrt(energy), energy, lambda rotated: (rotated / np.sqrt(energy)) @ axes.T @ x
    return x @ axes, energy, lambda rotated: rotated @ axes.T


def fit_probe(
    head: Linear, rows: ProbeRows, multi_label: bool, balanced: bool, seed: int
) -> tuple[NDArray[np.intp], Array]:
    """Sets the head's weights. Returns the rows that an inner fold held out, with the logits that they got there."""
    width = rows.x.shape[1] - 1
    x, unit = rows.x, np.float32(width**-0.5)
    x[:, :width] -= head.mean.cpu().numpy()
    x[:, :width] *= unit / head.scale.cpu().numpy()
    x[:, width] = BIAS
    every = len(x) <= MAX_INNER_CLIPS
    # Every combination takes the same clips, with any views of them, so that nested selection compares like with like.
    clips = np.unique(rows.clips)
    ranks = np.random.default_rng(seed).random(clips[-1] + 1)[clips]
    inner = np.flatnonzero(np.isin(rows.clips, clips[np.argsort(ranks)[:MAX_INNER_CLIPS]]))
    rotated, energy, unrotate = _rotate(x if every else x[inner[rows.clean[inner]]])
    if len(rotated) < len(inner):  # The views are put on the clean clips' axes. The final fit has them whole.
        axes = unrotate(np.eye(len(energy), dtype=np.float32)).T
        rotated = np.concatenate([x[some] @ axes for some in chunks(inner, MAX_INNER_CLIPS)])
        energy = np.einsum("rf,rf->f", rotated, rotated)
    loss: Loss = "squared" if head.least_squares else "sigmoid" if multi_label else "softmax"
    aims = MARGIN * (2 * rows.targets - 1) if head.least_squares else rows.targets
    parts, weights, targets = rows.parts[inner], rows.weights[inner], np.ascontiguousarray(aims[inner].T)
    penalties = [head.l2] if head.l2 else sorted(head.penalties, reverse=True)
    folds, scored = np.unique(parts[parts >= 0]), np.flatnonzero((parts >= 0) & rows.clean[inner])
    best, tried = _Trial(penalties[len(penalties) // 2], np.zeros((0, len(targets)), np.float32)), list[_Trial]()
    for penalty in penalties if len(scored) else ():
        problems = Problems(rotated, targets, weights * (parts != folds[:, None]), penalty, loss)
        solutions = solve(
            problems, energy, ROUGH, tried[-1].solutions if tried else None, INNER_STEPS // len(penalties)
        )
        logits = problems.logits(solutions)[np.searchsorted(folds, parts[scored]), :, scored]
        truth = rows.targets[inner[scored]] > 0.5
        evenly = equal_class_weights(truth) if balanced and not multi_label else None
        _, held_out_loss = fit_temperature(logits, truth, multi_label, weights=evenly)
        tried.append(_Trial(penalty, logits, held_out_loss, solutions))
        best = min(tried, key=lambda trial: trial.loss)
        if _levelled_off([trial.loss for trial in tried]):
            break
    final = Problems(rotated, targets, weights[None], best.penalty, loss)
    start = None if best.solutions is None else best.solutions.mean(axis=0, keepdims=True)
    coefficients = unrotate(solve(final, energy, FINE, start)[0])
    if not every:
        final = Problems(x, np.ascontiguousarray(aims.T), rows.weights[None], best.penalty, loss)
        coefficients = solve(final, np.einsum("rf,rf->f", x, x), ROUGH / 10, coefficients[None])[0]
    layer = {"weight": coefficients[:, :width] * unit, "bias": coefficients[:, width] * BIAS}
    head.layer.load_state_dict({name: torch.from_numpy(value) for name, value in layer.items()})
    return inner[scored], best.logits
