"""Arrays on disk, under keys made from everything that they depend on.

A pack is one file of many arrays, then their index, then the index's checksum and length. It appears by a rename and
never changes, so processes and machines share a cache with no lock. Checksums turn any damage into a miss.
"""

import math
import os
import struct
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from zoo.arrays import Array
from zoo.errors import ZooError
from zoo.store.atomic import replacing
from zoo.store.places import cache_dir

DEFAULT_LIMIT_GIB = 20
ABANDONED_AFTER_S = 3600
PACK_BYTES, PACK_S = 32 << 20, 20  # An interrupted run loses no more work than this.
MAX_AXES = 4
INDEX = np.dtype([("key", "S16"), ("offset", "<i8"), ("checksum", "<u8"), ("shape", "<i4", MAX_AXES)])
FOOTER = struct.Struct("<QQ")


def limit_bytes() -> float:
    try:
        return float(os.environ.get("ZOO_CACHE_GIB") or DEFAULT_LIMIT_GIB) * 2**30
    except ValueError:
        raise ZooError("ZOO_CACHE_GIB must be a number.") from None


def read_index(path: Path) -> Any:
    with suppress(OSError, struct.error, ValueError), path.open("rb") as file:
        size = file.seek(-FOOTER.size, os.SEEK_END)
        checksum, length = FOOTER.unpack(file.read())
        file.seek(size - length)
        if xxhash.xxh3_64_intdigest(content := file.read(length)) == checksum:
            return np.frombuffer(content, INDEX)
    return np.zeros(0, INDEX)


def _read_array(file: BinaryIO, entry: Any) -> Array | None:
    array = np.empty([size for size in entry["shape"].tolist() if size >= 0], np.float32)
    file.seek(entry["offset"])
    file.readinto(array)  # type: ignore[attr-defined]
    return array if xxhash.xxh3_64_intdigest(array.data) == entry["checksum"] else None


class FeatureCache:
    """The packs of one backbone and front end. A key is 16 bytes."""

    def __init__(self, name: str) -> None:
        self.folder = cache_dir() / "features" / name
        self._packs: list[Path] = []
        self._used: set[int] = set()
        self._index, self._owners = np.zeros(0, INDEX), np.zeros(0, int)  # In the order of the keys, the newest first.
        self._keys = self._index["key"]

    def refresh(self) -> None:
        """Takes in what any process has added."""
        if not (new := sorted(set(self.folder.glob("*.pack")).difference(self._packs))):
            return
        indexes, owners = [self._index], [self._owners]
        for path in new:
            indexes.append(read_index(path))
            owners.append(np.full(len(indexes[-1]), len(self._packs)))
            self._packs.append(path)
        index = np.concatenate(indexes[::-1])
        order = np.argsort(index["key"], kind="stable")
        self._index, self._owners = index[order], np.concatenate(owners[::-1])[order]
        self._keys = self._index["key"].copy()

    def _place(self, key: bytes) -> int | None:
        """Also marks the key's pack as recently used."""
        place = int(self._keys.searchsorted(key))
        if place == len(self._keys) or self._keys[place] != key.rstrip(b"\0"):
            return None
        if (owner := int(self._owners[place])) not in self._used:
            self._used.add(owner)
            with suppress(OSError):
                os.utime(self._packs[owner])
        return place

    def has(self, key: bytes) -> bool:
        return self._place(key) is not None

    def read(self, keys: Iterable[bytes]) -> Iterator[Array | None]:
        """None for one that is absent or damaged."""
        with ExitStack() as opened:
            path = None
            for key in keys:
                array = None
                if (place := self._place(key)) is not None:
                    with suppress(OSError):  # Another run may have trimmed it.
                        if (own := self._packs[self._owners[place]]) is not path:
                            opened.close()
                            path = None
                            file, path = opened.enter_context(own.open("rb", buffering=0)), own
                        array = _read_array(file, self._index[place])
                yield array

    def _write_pack(self, arrays: list[tuple[bytes, Array]]) -> None:
        entries = []
        with replacing(self.folder / f"{time.time_ns():x}-{uuid.uuid4().hex[:12]}.pack") as draft:  # noqa: SIM117
            with draft.open("wb") as file:
                for key, array in arrays:
                    shape = [*array.shape, *[-1] * (MAX_AXES - array.ndim)]
                    entries.append((key, file.tell(), xxhash.xxh3_64_intdigest(array.data), shape))
                    file.write(array.data)
                index = np.array(entries, INDEX).tobytes()
                file.write(index + FOOTER.pack(xxhash.xxh3_64_intdigest(index), len(index)))

    def write(self, arrays: Iterable[tuple[bytes, Array]]) -> None:
        """What has arrived is kept even if `arrays` raises."""
        waiting: list[tuple[bytes, Array]] = []
        size, most, due = 0, min(PACK_BYTES, limit_bytes() / 4), math.inf
        try:
            for key, array in arrays:
                waiting.append((key, np.ascontiguousarray(array, np.float32)))
                size, due = size + array.nbytes, min(due, time.monotonic() + PACK_S)
                if size >= most or time.monotonic() > due:
                    full, waiting, size, due = waiting, [], 0, math.inf
                    self._write_pack(full)
        finally:
            if waiting:
                self._write_pack(waiting)
            self.refresh()


def trim_cache() -> None:
    """Deletes the packs that were used longest ago, down to the limit, and drafts that a crash left."""
    entries = []
    for path in (cache_dir() / "features").glob("*/*"):
        with suppress(OSError):  # Another run may be trimming too.
            entries.append((path.stat(), path))
    total, limit = 0, limit_bytes()
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        abandoned = time.time() - status.st_mtime > ABANDONED_AFTER_S
        if abandoned if path.suffix == ".partial" else total > limit:
            with suppress(OSError):
                path.unlink()
