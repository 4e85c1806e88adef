"""Arrays on disk, under keys made from everything that they depend on."""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

import torch
import xxhash
from safetensors.numpy import load, save
from torch import Tensor

from zoo.errors import ZooError
from zoo.store.atomic import replacing
from zoo.store.places import cache_dir

DEFAULT_LIMIT_GIB = 20
ABANDONED_AFTER_S = 3600
CHECKSUM_BYTES = 8


class DiskCache:
    """An entry is one file. It appears by a rename, and its checksum turns any damage into a miss."""

    def __init__(self) -> None:
        self.folder = cache_dir() / "features"
        try:
            self.limit = float(os.environ.get("ZOO_CACHE_GIB") or DEFAULT_LIMIT_GIB) * 2**30
        except ValueError:
            raise ZooError("ZOO_CACHE_GIB must be a number.") from None

    def _path(self, key: str) -> Path:
        return self.folder / key[0] / key

    def has(self, key: str) -> bool:
        """Also marks the entry as recently used."""
        try:
            os.utime(self._path(key))
        except OSError as error:
            return error.errno in (errno.EROFS, errno.EACCES, errno.EPERM) and os.access(self._path(key), os.R_OK)
        return True

    def get(self, key: str) -> Tensor | None:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if xxhash.xxh3_64_digest(body := content[CHECKSUM_BYTES:]) == content[:CHECKSUM_BYTES]:
                return torch.from_numpy(load(body)["x"])
        return None

    def put(self, key: str, value: Tensor) -> None:
        body = save({"x": value.contiguous().numpy()})
        with replacing(self._path(key)) as draft:
            draft.write_bytes(xxhash.xxh3_64_digest(body) + body)

    def trim(self) -> None:
        """Deletes the entries that were used longest ago, down to the limit, and drafts that a crash left."""
        entries = []
        for path in self.folder.glob("*/*"):
            with suppress(OSError):  # Another run may be trimming too.
                entries.append((path.stat(), path))
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            abandoned = time.time() - status.st_mtime > ABANDONED_AFTER_S
            if abandoned if path.suffix == ".partial" else total > self.limit:
                with suppress(OSError):
                    path.unlink()
