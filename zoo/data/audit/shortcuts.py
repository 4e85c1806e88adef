"""Properties of the files that give a clip's class away, so that a model need not learn the sound."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from zoo.data.audit.probe import AudioInfo
from zoo.data.clips import Dataset
from zoo.errors import Finding

Mask = NDArray[np.bool_]
LEAST_CORRELATION = 0.55
LEAST_CHI_SQUARED = 15.0  # p is 0.0001, which allows for trying many classes and values.
MIN_CLIPS = 3


def _tells(chosen: Mask, truth: Mask) -> bool:
    if chosen.all() or not chosen.any() or truth.all() or truth.sum() < MIN_CLIPS:
        return False
    correlation = np.corrcoef(chosen, truth)[0, 1]
    return bool(correlation > LEAST_CORRELATION and len(truth) * correlation**2 > LEAST_CHI_SQUARED)


def _by_value(values: Sequence[str], dataset: Dataset) -> list[str]:
    names, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    found = []
    for label, truth in zip(dataset.labels, dataset.targets.T, strict=True):
        own = np.bincount(numbers[truth], minlength=len(names))
        typical = (own >= MIN_CLIPS) & (own / counts > truth.mean())
        if _tells(typical[numbers], truth):
            found.append(f"{label} is {' or '.join(names[typical])}")
    return found


def _by_length(seconds: NDArray[np.float64], dataset: Dataset) -> list[str]:
    found = []
    for label, truth in zip(dataset.labels, dataset.targets.T, strict=True):
        low, high = np.quantile(seconds[truth], [0.05, 0.95], method="nearest")
        span = f"{low:g} s" if low == high else f"{low:g} to {high:g} s"
        if _tells((low <= seconds) & (seconds <= high), truth):
            found.append(f"{label} is {span}")
    return found


def shortcuts(dataset: Dataset, info: Sequence[AudioInfo]) -> list[Finding]:
    """A warning for each such property."""
    suffixes = (PurePosixPath(clip.path).suffix.lower() for clip in dataset.clips)
    formats = [f"{suffix} {one.encoding}".strip() for suffix, one in zip(suffixes, info, strict=True)]
    found = {
        "sample rate": _by_value([f"{one.rate:,} Hz" for one in info], dataset),
        "format": _by_value(formats, dataset),
        "length": _by_length(np.round([one.seconds for one in info], 1), dataset),
    }
    summary = "The label can be read off the files' {}, so a model may learn that in place of the sound: {}."
    return [Finding(summary.format(name, "; ".join(classes[:5]))) for name, classes in found.items() if classes]
