"""What the training loop is fed: cached features, or windows made afresh for each epoch."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from zoo.augment.pipeline import Example
from zoo.data.splits import Rows
from zoo.training.features import FeatureStore

# While the backbone trains, a longer clip gives a different stretch of up to this length in each epoch.
MAX_STEP_S = 30


@dataclass
class TrainingData(Dataset[Example]):
    """Indexed by (row, epoch). Epoch 0 is the clip as it is, for validation.

    `feeds` names the cached features to serve, "hidden" for the cached prefix, or "windows" for the network's input.
    """

    store: FeatureStore
    feeds: str
    target: Callable[[int], torch.Tensor]

    def __getitem__(self, index: tuple[int, int]) -> Example:
        (row, epoch), store = index, self.store
        item = row, (row + epoch) % (store.views + 1) if epoch else 0
        if self.feeds == "hidden":
            example = {"x": store.get(item, "hidden"), "summary": store.get(item, "summary")}
        elif self.feeds == "windows":
            example = {"x": torch.cat(list(store.inputs(row, (0, epoch) if epoch else ())(store.backbone)))}
        else:
            example = {"x": store.get(item, self.feeds)}
        most = max(1, MAX_STEP_S * store.backbone.front.rate // store.backbone.front.hop)
        if self.feeds in ("hidden", "windows") and (spare := len(example["x"]) - most) > 0:
            first = np.random.default_rng([store.seed, row, epoch]).integers(spare + 1)
            example = {name: value[first : first + most] for name, value in example.items()}
        return example | {"target": self.target(row)}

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
