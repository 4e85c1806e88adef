"""What the training loop is fed: cached features, or windows made afresh for each epoch."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from zoo.arrays import Array
from zoo.augment.pipeline import Example
from zoo.data.splits import Rows
from zoo.training.features import FeatureStore
from zoo.training.lost_events import without_lost_events
from zoo.training.settings import MAX_STEP_S
from zoo.training.views import DEGRADED, Item

KEPT_BYTES = 512 << 20  # Of spectrograms that every epoch would compute again.


@dataclass
class TrainingData(Dataset[Example]):
    """Indexed by (row, epoch). Epoch 0 is the clip as it is, for validation.

    `feeds` names the cached features to serve, "hidden" for the cached prefix, or "windows" for the network's input.
    """

    store: FeatureStore
    feeds: str
    target: Callable[[int], torch.Tensor]
    segments: int = 0  # Of a window, if the head takes those.
    _spectrograms: dict[Item, list[Array]] = field(default_factory=dict)
    _kept_bytes: int = 0

    def _cached(self, item: Item, kind: str) -> torch.Tensor:
        return torch.from_numpy(self.store.get(item, kind))

    def _view(self, row: int, epoch: int) -> int:
        """A clip's views take turns. A degraded one gets one turn in four, about the weight that it has in ridge."""
        views = list(range(self.store.cached_views + 1))
        views = 3 * views + [DEGRADED] * len(views) if row in self.store.degraded else views
        return views[(row + epoch) % len(views)] if epoch else 0

    def _target(self, row: int, view: int) -> torch.Tensor:
        if view != DEGRADED or not self.store.shape.depths:
            return self.target(row)
        steps, width = self.store.shape.depths[0]  # A detector's first depth is the spectrogram, if there is one.
        clean, degraded = (self._cached((row, own), "pooled")[: steps * width] for own in (0, DEGRADED))
        return without_lost_events(self.target(row), clean.view(steps, width), degraded.view(steps, width))

    def _summary(self, item: Item) -> torch.Tensor:
        summary = self._cached(item, "summary")
        if not self.segments:
            return summary
        windows, rows, width = summary.shape
        return self._cached(item, "segments").view(windows, self.segments, rows, -1)[..., :width]

    def _unaugmented(self, item: Item) -> list[Array]:
        if item in self._spectrograms:
            return self._spectrograms[item]
        audio = self.store.views.audio(item, self.store.highest_hz)
        stretches = list(self.store.extractors[0].spectrograms(audio))
        if self._kept_bytes < KEPT_BYTES:
            self._spectrograms[item] = stretches
            self._kept_bytes += sum(stretch.nbytes for stretch in stretches)
        return stretches

    def _windows(self, item: Item, epoch: int) -> list[Array]:
        (row, view), views, extractor = item, self.store.views, self.store.extractors[0]
        if not epoch or view == DEGRADED:
            return self._unaugmented(item)
        audio = views.augmented(row, (0, epoch))
        if views.pipeline.changes_waveform:
            return list(extractor.spectrograms(audio))
        return [audio.augment(x, number, extractor.front) for number, x in enumerate(self._unaugmented(item))]

    def __getitem__(self, index: tuple[int, int]) -> Example:
        (row, epoch), store = index, self.store
        view = self._view(row, epoch)
        item = row, view
        if self.feeds == "hidden":
            example = {"x": self._cached(item, "hidden"), "summary": self._summary(item)}
        elif self.feeds == "windows":
            example = {"x": torch.from_numpy(np.concatenate(self._windows(item, epoch)))}
        else:
            example = {"x": self._cached(item, self.feeds)}
        most = max(1, MAX_STEP_S * store.fronts[0].rate // store.fronts[0].hop)
        if self.feeds in ("hidden", "windows") and (spare := len(example["x"]) - most) > 0:
            first = np.random.default_rng([store.seed, row, epoch]).integers(spare + 1)
            example = {name: value[first : first + most] for name, value in example.items()}
        return example | {"target": self._target(row, view)}

    def batches(self, batches: Iterable[Rows], epoch: int, workers: int) -> Iterator[list[Example]]:
        # Workers inherit the decoded audio's open file, so they must be forked.
        workers *= "fork" in multiprocessing.get_all_start_methods()
        loader = DataLoader(
            self,
            batch_sampler=[[(int(row), epoch) for row in rows] for rows in batches],
            # Arrays come back through a pipe. Tensors would take files and shared memory, which containers ration.
            collate_fn=lambda batch: [{name: x.numpy() for name, x in example.items()} for example in batch],
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),
        )
        for batch in loader:
            yield [{name: torch.from_numpy(x) for name, x in example.items()} for example in batch]
