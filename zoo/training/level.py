"""Noticing when level is the signal, which a model that normalizes it cannot use."""

import numpy as np
from numpy.typing import NDArray

LEAST_GAP = 0.1
LEVEL_MATTERS = (
    "The clips' level alone tells the classes apart better than the model, which ignores level. If that is part of "
    "the sound and not of the recorder, set cleanup.normalize=false."
)


def level_beats_model(levels_db: NDArray[np.floating], truth: NDArray[np.intp], predicted: NDArray[np.intp]) -> bool:
    """Whether naming the class of the nearest median level is clearly more accurate than the `predicted` classes."""
    classes = np.unique(truth)
    medians = np.array([np.median(levels_db[truth == one]) for one in classes])
    by_level = classes[np.abs(levels_db[:, None] - medians).argmin(axis=1)]
    gap = np.mean(by_level == truth) - np.mean(predicted == truth)
    by_chance = np.sqrt(len(classes) / len(truth))  # The medians are fitted to these very clips.
    return bool(gap > max(LEAST_GAP, by_chance))
