"""One look at every clip before training: can it be decoded, how long is it, and what does it hold?"""

import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from zoo.audio import decode
from zoo.audio.sources import SILENCE, Samples, Segment, Source, Wave, peak
from zoo.data.clips import Dataset
from zoo.errors import AudioError, ZooError
from zoo.parallel import chunks, cores
from zoo.progress import progress
from zoo.store.atomic import write_json
from zoo.store.digest import digest, file_digest
from zoo.store.places import cache_dir
from zoo.store.saved import read_json

MAX_CLIP_S = 3600
SCRATCH_BYTES = 2 << 30
SCRATCH_CLIP_SAMPLES = 1 << 22
UNCOMPRESSED = (".wav", ".wave", ".aif", ".aiff")


@dataclass(frozen=True)
class Facts:
    """`digest` is of the decoded samples, so that a copy in another lossless format has the same one."""

    digest: str
    seconds: float
    peak: float
    file: str = ""  # A digest of the whole file's bytes.

    @property
    def silent(self) -> bool:
        return self.peak < SILENCE


class Scratch:
    """Audio that the scan has decoded, kept in a nameless file so that a run decodes a compressed clip only once."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[Segment, tuple[int, int, int]] = {}
        self._size, self._lock = 0, threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process decodes the clips for itself."""
        return Scratch, ()

    def keep(self, segment: Segment, wave: Wave, rate: int) -> None:
        with self._lock, suppress(OSError):  # On a full disk the clip is decoded again.
            if self._size + wave.nbytes <= SCRATCH_BYTES:
                self._file.seek(self._size)
                if self._file.write(wave.data) == wave.nbytes:
                    self._places[segment] = self._size, len(wave), rate
                    self._size += wave.nbytes

    def source(self, segment: Segment) -> Source:
        if segment not in self._places:
            return segment
        offset, length, rate = self._places[segment]
        return Samples(np.asarray(np.memmap(self._file, np.float32, "r", offset, (length,))), rate)


def _listen(segment: Segment, file: str, scratch: Scratch) -> Facts:
    content, kept, length, loudest = xxhash.xxh3_128(), [], 0, 0.0
    for block in decode.blocks(segment):
        content.update(block.wave.data)
        length += len(block.wave)
        if length > MAX_CLIP_S * block.rate:
            raise AudioError(f"{segment}: it is longer than the limit of {MAX_CLIP_S} s. Cut it with start and end")
        loudest = max(loudest, peak(block.wave))
        if length <= SCRATCH_CLIP_SAMPLES:
            kept.append(block.wave)
    if length <= SCRATCH_CLIP_SAMPLES and segment.path.suffix.lower() not in UNCOMPRESSED:
        scratch.keep(segment, kept[0] if len(kept) == 1 else np.concatenate(kept), block.rate)
    return Facts(digest(content.hexdigest(), block.rate), length / block.rate, loudest, file)


class Scan(ExitStack):
    """Starts at once, on other threads, and stops when its `with` block ends.

    Files whose bytes were seen before are not decoded again.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.dataset, self.scratch = dataset, Scratch()
        name = digest(dataset.root.resolve(), dataset.name, [file_digest(Path(f)) for f in (__file__, decode.__file__)])
        self._memo = cache_dir() / "scans" / f"{name}.json"
        self._known: dict[str, Any] = {}
        self._fresh: dict[str, Any] = {}
        with suppress(ZooError):
            self._known = read_json(self._memo)
        self._bytes_of = cache(file_digest)
        pool = ThreadPoolExecutor(min(cores(), 16))
        self.callback(pool.shutdown, cancel_futures=True)
        batches = chunks(map(dataset.segment, dataset.clips), 8)
        self._batches = pool.map(lambda segments: [self._examine(segment) for segment in segments], batches)

    def _examine(self, segment: Segment) -> Facts | str:
        try:
            key = digest(file := self._bytes_of(segment.path), segment.start, segment.end)
            facts = Facts(*self._known[key]) if key in self._known else _listen(segment, file, self.scratch)
        except (OSError, ValueError) as error:
            return getattr(error, "strerror", None) or str(error)
        except AudioError as error:
            return str(error).removeprefix(f"{segment}: ")
        self._fresh[key] = list(astuple(facts))
        return facts

    def results(self) -> list[Facts | str]:
        """Each clip's facts, or why it cannot be used."""
        results: list[Facts | str] = []
        with self, progress("Checking the audio", len(self.dataset.clips)) as advance:
            for batch in self._batches:
                results += batch
                advance(len(batch))
        if self._fresh != self._known:
            with suppress(OSError):
                write_json(self._memo, self._fresh)
        return results
