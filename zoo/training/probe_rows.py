"""The matrix that a linear head is fitted to: a row for each view of each training clip, then the validation clips."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.data.splits import Rows
from zoo.models.head import Head
from zoo.training.features import FeatureStore
from zoo.training.logistic import Array


@dataclass
class ProbeRows:
    clips: Rows
    x: Array  # [rows, features + 1], which the fit overwrites. The spare column is for the intercept.
    targets: Array  # [rows, classes]
    weights: Array  # A clip's copies share its weight. 0 for a validation clip, which is never learnt from.
    parts: Rows  # The inner fold that holds a row out; -1 for none.
    clean: NDArray[np.bool_]  # Not augmented, so fit to be scored.


def gather(
    store: FeatureStore, head: Head, train: Rows, parts: Rows, validation: Rows, copies: int, views: int
) -> ProbeRows:
    """Copy 0 is the clip itself. The others are its cached `views`, if any, blended if the recipe mixes."""

    def then_validation(values: NDArray[Any]) -> NDArray[Any]:
        return np.pad(values, (0, len(validation)))

    clips = np.concatenate([np.tile(train, copies), validation])
    copy = then_validation(np.arange(copies).repeat(len(train)))
    x = np.empty((len(clips), len(head.mean) + 1), np.float32)
    for row, clip, view in zip(x, clips.tolist(), np.minimum(copy, views).tolist(), strict=True):
        row[:-1] = head.select(store.get((clip, view), "pooled")[None]).numpy()
    weights = then_validation(np.full(copies * len(train), 1 / copies, np.float32))
    targets = store.corpus.dataset.targets[clips].astype(np.float32)
    rows = ProbeRows(clips, x, targets, weights, then_validation(np.tile(parts, copies)), copy == 0)
    if store.pipeline.mixes:
        _blend(rows, store)
    return rows


def _blend(rows: ProbeRows, store: FeatureStore) -> None:
    """A blend stays within one inner fold, so that no fold is scored on a clip that it has learnt part of."""
    rng = np.random.default_rng(store.seed)
    rows.x[:, -1] = 0
    for part in np.unique(rows.parts):
        chosen = np.flatnonzero((rows.parts == part) & ~rows.clean)
        examples = [{"x": torch.tensor(rows.x[i]), "target": torch.tensor(rows.targets[i])} for i in chosen]
        for i, blend in zip(chosen, store.pipeline.batch(examples, rng), strict=True):
            rows.x[i], rows.targets[i] = blend["x"].numpy(), blend["target"].numpy()
