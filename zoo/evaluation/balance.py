"""Data with rare classes, where accuracy flatters a model that ignores them."""

import numpy as np

from zoo.evaluation.calibration import Floats, Truth

RATIO, MAJORITY = 4, 2 / 3


def is_unbalanced(truth: Truth) -> bool:
    """Whether the commonest class has RATIO times the clips of the rarest that is present, or over a MAJORITY."""
    counts = truth.sum(axis=0)
    return bool(counts.max() >= RATIO * counts[counts > 0].min() or counts.max() > MAJORITY * len(truth))


def equal_class_weights(truth: Truth) -> Floats:
    """For single-label clips, weights that sum to 1 and give each class the same share."""
    counts = truth.sum(axis=0)
    return 1 / counts[truth.argmax(axis=1)] / np.count_nonzero(counts)


def balancing_weights(truth: Truth) -> Floats:
    """The same with a mean of 1, to multiply clips' losses by."""
    return equal_class_weights(truth) * len(truth)
