"""Features on disk, under keys made from everything that they depend on."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.store.atomic import DAMAGED_ARRAYS, write_arrays
from zoo.store.places import cache_dir

DEFAULT_LIMIT_GIB = 20
ABANDONED_AFTER_S = 3600


class FeatureCache:
    """An entry is one .npz file. It appears by a rename, and its checksums turn any damage into a miss."""

    def __init__(self) -> None:
        self.folder = cache_dir() / "features"
        try:
            self.limit = float(os.environ.get("ZOO_CACHE_GIB") or DEFAULT_LIMIT_GIB) * 2**30
        except ValueError:
            raise ZooError("ZOO_CACHE_GIB must be a number.") from None

    def _path(self, key: str) -> Path:
        return self.folder / key[0] / f"{key}.npz"

    def has(self, key: str) -> bool:
        """Also marks the entry as recently used."""
        with suppress(OSError):
            os.utime(self._path(key))
        return self._path(key).exists()

    def get(self, key: str, name: str) -> Tensor | None:
        try:
            with self._path(key).open("rb") as file, np.load(file) as entry:
                return torch.from_numpy(entry[name])
        except DAMAGED_ARRAYS:
            return None

    def put(self, key: str, features: Mapping[str, Tensor]) -> None:
        write_arrays(self._path(key), {name: value.contiguous().numpy() for name, value in features.items()})

    def trim(self) -> None:
        """Deletes the entries that were used longest ago, down to the limit, and drafts that a crash left."""
        entries = []
        for path in self.folder.glob("*/*"):
            with suppress(OSError):  # Another run may be trimming too.
                entries.append((path.stat(), path))
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            abandoned = path.suffix == ".partial" and time.time() - status.st_mtime > ABANDONED_AFTER_S
            if abandoned or (total > self.limit and path.suffix == ".npz"):
                path.unlink(missing_ok=True)
