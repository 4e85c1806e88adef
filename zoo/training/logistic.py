"""L2-penalised logistic or least-squares regressions that share their inputs, solved side by side.

A penalty is judged on several inner folds. Run as one batched L-BFGS they share every matrix product, which is what
makes choosing one affordable inside each fold.
"""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Loss = Literal["softmax", "sigmoid", "squared"]
MEMORY, MAX_STEPS = 6, 200


@dataclass
class Problems:
    """Minimise, for each problem, the weighted sum of losses plus penalty / 2 x the squared coefficients."""

    x: Array  # [rows, features]
    targets: Array  # [classes, rows]
    weights: Array  # [problems, rows]
    penalty: float
    loss: Loss

    def logits(self, coefficients: Array) -> Array:
        """[problems, classes, features] to [problems, classes, rows]."""
        return (coefficients.reshape(-1, self.x.shape[1]) @ self.x.T).reshape(*coefficients.shape[:2], -1)

    def evaluate(self, coefficients: Array, logits: Array) -> tuple[Array, Array]:
        """Each problem's objective, and what it predicts for the targets."""
        if self.loss == "squared":
            losses, probabilities = np.square(logits - self.targets).sum(axis=1) / 2, logits
        elif self.loss == "sigmoid":
            softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
            losses, probabilities = (softplus - self.targets * logits).sum(axis=1), np.exp(logits - softplus)
        else:
            shifted = logits - logits.max(axis=1, keepdims=True)
            probabilities = np.exp(np.maximum(shifted, -40))  # The floor keeps slow denormal numbers away.
            total = probabilities.sum(axis=1)
            probabilities /= total[:, None]
            losses = np.log(total) - np.einsum("pcr,cr->pr", shifted, self.targets)
        penalty = self.penalty / 2 * _dot(coefficients, coefficients).ravel()
        return np.vecdot(losses, self.weights) + penalty, probabilities

    def gradient(self, coefficients: Array, probabilities: Array) -> Array:
        errors = ((probabilities - self.targets) * self.weights[:, None]).reshape(-1, len(self.x))
        return (errors @ self.x).reshape(coefficients.shape) + self.penalty * coefficients


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))[:, None, None]


def solve(
    problems: Problems, energy: Array, tolerance: float, start: Array | None = None, steps: int = MAX_STEPS
) -> Array:
    """The coefficients, [problems, classes, features].

    `energy` is each feature's sum of squares. Where the features are orthogonal it nearly gives the Hessian.
    """
    shape = len(problems.weights), len(problems.targets), problems.x.shape[1]
    coefficients = np.zeros(shape, np.float32) if start is None else start
    logits = problems.logits(coefficients)
    objective, probabilities = problems.evaluate(coefficients, logits)
    gradient = problems.gradient(coefficients, probabilities)
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=MEMORY)
    for _ in range(steps):
        spread = np.ones_like(probabilities) if problems.loss == "squared" else probabilities * (1 - probabilities)
        curvature = np.vecdot(spread.mean(axis=1), problems.weights) / len(problems.x)
        inverse = 1 / (curvature[:, None, None] * energy + problems.penalty)
        direction = _direction(gradient, inverse, history)
        slope, along = _dot(gradient, direction).ravel(), problems.logits(direction)
        settled = -slope <= tolerance * objective
        if settled.all():
            break
        size = (~settled).astype(np.float32)
        for _ in range(20):
            move, moved = size[:, None, None] * direction, logits + size[:, None, None] * along
            reached, probabilities = problems.evaluate(coefficients + move, moved)
            overshot = reached > objective * (1 + 1e-6) + 1e-4 * size * slope
            if not overshot.any():
                break
            size[overshot] *= 0.3
        coefficients, logits, objective = coefficients + move, moved, reached
        previous, gradient = gradient, problems.gradient(coefficients, probabilities)
        change = gradient - previous
        agreement = _dot(move, change)
        history.append((move, change, np.divide(1, agreement, out=np.zeros_like(agreement), where=agreement > 1e-20)))
    return coefficients


def _direction(gradient: Array, inverse: Array, history: deque[tuple[Array, Array, Array]]) -> Array:
    """L-BFGS's two loops, around the diagonal `inverse` of the Hessian."""
    direction, shares = -gradient, []
    for move, change, rho in reversed(history):
        shares.append(rho * _dot(move, direction))
        direction -= shares[-1] * change
    direction *= inverse
    if history:
        _, change, rho = history[-1]
        scale = rho * _dot(change, inverse * change)
        direction /= np.where(scale > 0, scale, 1)
    for (move, change, rho), share in zip(history, reversed(shares), strict=True):
        direction += (share - rho * _dot(change, direction)) * move
    return direction
