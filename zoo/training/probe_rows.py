"""What a linear head learns from: a row of features for each view of each clip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.arrays import Array
from zoo.data.splits import NO_ROWS, Rows, sample
from zoo.models.linear import mean_and_scale
from zoo.training.features import FeatureStore
from zoo.training.ridge import Ridge, in_blocks
from zoo.training.views import DEGRADED, Item

# The inner folds use at most this many clips and rows, so their cost stops growing. The final fit uses all.
MAX_INNER_CLIPS, MAX_INNER_ROWS = 3000, 6000
HELD_VALUES = 1 << 26  # More features than this stay in the cache, and are read a block at a time.
# A degraded view's weight, beside 1 for its clip.
DEGRADED_WEIGHT, RAISED_WEIGHT = 0.3, 3.0


@dataclass
class CachedMatrix:
    """[items, features], of which only the rows that are asked for are in memory."""

    read: Callable[[Sequence[Item]], Array]
    items: Rows
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.items), self.width

    def __getitem__(self, rows: Any) -> Array:
        return self.read(self.items[rows].tolist())


@dataclass
class ProbeRows:
    """A row for each view of each training clip, then the validation clips."""

    clips: Rows
    copies: Rows  # 0 is the clip as it is, which alone is fit to be scored.
    x: Any  # [rows, features]: an array or a `CachedMatrix`.
    targets: Array  # [rows, classes]
    weights: Array  # A clip's copies share its weight. 0 for a validation clip, which is never learnt from.
    parts: Rows  # The inner fold that holds a row out; -1 for none.
    multi_label: bool = False
    balanced: bool = False  # Whether each class is to count equally.

    def ridge(self, gram: Array | None = None) -> Ridge:
        return Ridge(self.x, self.targets, self.weights, self.parts, gram)

    def with_degraded_raised(self) -> "ProbeRows":
        factors = np.where(self.copies == DEGRADED, np.float32(RAISED_WEIGHT / DEGRADED_WEIGHT), 1)
        return replace(self, weights=self.weights * factors)

    def for_inner_folds(self, seed: int) -> "ProbeRows":
        """Every combination takes the same clips, so that nested selection compares like with like."""
        targets = np.zeros((self.clips.max() + 1, self.targets.shape[1]), bool)
        targets[self.clips[self.copies == 0]] = self.targets[self.copies == 0] > 0.5
        clips, copies = sample(np.unique(self.clips), targets, MAX_INNER_CLIPS, seed), self.copies.max() + 1
        kept = min(copies, max(1, MAX_INNER_ROWS // len(clips)))
        rows = np.flatnonzero(np.isin(self.clips, clips) & (self.copies < kept))
        if len(rows) == len(self.clips):
            return self
        fields = {name: getattr(self, name)[rows] for name in ("clips", "copies", "x", "targets", "parts")}
        makeup = np.where(self.copies[rows] == DEGRADED, 1, np.float32(copies / kept))
        return replace(self, **fields, weights=self.weights[rows] * makeup)

    def shrink(self, mean: Array, divisors: Array) -> None:
        """Takes `mean` from each row, and divides it."""

        def shrunk(x: Array) -> Array:
            x -= mean
            x /= divisors
            return x

        if isinstance(self.x, CachedMatrix):
            read = self.x.read
            self.x = replace(self.x, read=lambda items: shrunk(read(items)))
        else:
            shrunk(self.x)

    def statistics(self, clips: Rows) -> tuple[Array, Array]:
        """The mean and spread of each feature, over these clips as they are."""
        rows = np.flatnonzero(np.isin(self.clips, clips) & (self.copies == 0))
        return mean_and_scale(self.x[some] for some in in_blocks(rows))


def gather(
    store: FeatureStore,
    select: Callable[[Array], Array],
    train: Rows,
    parts: Rows,
    validation: Rows = NO_ROWS,
    copies: int = 1,
    degraded: Rows = NO_ROWS,
) -> ProbeRows:
    """Copies after the first are a clip's cached views, if any, blended if the recipe mixes.

    The `degraded` clips have a row for that view too. `select` takes a head's columns.
    """

    def read(items: Sequence[Item]) -> Array:
        return select(np.stack(list(store.each(items, "pooled"))))

    has_degraded, is_mixed = np.isin(train, degraded), store.views.pipeline.mixes and copies > 1
    clips = np.concatenate([np.tile(train, copies), train[has_degraded], validation])
    copy = np.concatenate([np.arange(copies).repeat(len(train)), np.full(has_degraded.sum(), DEGRADED), 0 * validation])
    parts = np.concatenate([np.tile(parts, copies), parts[has_degraded], 0 * validation])
    weights = np.where(copy == DEGRADED, DEGRADED_WEIGHT, 1 / copies).astype(np.float32)
    weights[len(clips) - len(validation) :] = 0
    items = np.column_stack([clips, np.minimum(copy, store.cached_views)])
    cached, dataset = CachedMatrix(read, items, read([(train[0], 0)]).shape[1]), store.corpus.dataset
    x = cached[:] if is_mixed or np.prod(cached.shape) <= HELD_VALUES else cached
    rows = ProbeRows(clips, copy, x, dataset.targets[clips].astype(np.float32), weights, parts, dataset.multi_label)
    rng = np.random.default_rng(store.seed)
    # A blend stays within one inner fold, so that no fold is scored on a clip that it has learnt part of.
    for part in np.unique(parts) if is_mixed else ():
        chosen = np.flatnonzero((parts == part) & (copy > 0))
        rows.x[chosen], rows.targets[chosen] = store.views.pipeline.blended(x[chosen], rows.targets[chosen], rng)
    return rows
