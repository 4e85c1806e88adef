"""Every clip examined before training, on all cores, and remembered for the next time."""

import json
import mmap
import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.audio.fingerprint import Fingerprint
from zoo.audio.sources import Samples, Segment, Source, Wave
from zoo.data.audit.probe import AudioInfo, AudioProbe, ProbeResult
from zoo.data.audit.workers import in_processes
from zoo.data.clips import Dataset
from zoo.parallel import chunks, cores
from zoo.progress import progress
from zoo.store.atomic import DAMAGED_ARRAYS, write_arrays
from zoo.store.digest import digest, package_digest
from zoo.store.places import cache_dir

SCRATCH_BYTES = 2 << 30
MAX_WORKERS = 16
# New clips. Threads wait for each other on short ones, though two seldom do, and processes take a while to start.
PROCESSES_FROM, TWO_PROCESSES_FROM = 500, 1500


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
        # np.memmap would move the file's position, and makes several calls to the system.
        skip = offset % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._file.fileno(), skip + 4 * length, access=mmap.ACCESS_READ, offset=offset - skip)
        return Samples(np.frombuffer(mapped, np.float32, offset=skip), rate, name=str(segment))


class _Memo(NamedTuple):
    """What a scan has learnt: each clip's info, and each large file's digest, by their keys."""

    clips: dict[str, AudioInfo]
    large_files: dict[str, str]


def _read_memo(path: Path) -> _Memo:
    with suppress(*DAMAGED_ARRAYS), path.open("rb") as file, np.load(file) as stored:
        plain, spectra = json.loads(stored["plain"].tobytes()), stored["spectra"]
        prints = map(Fingerprint, spectra, np.split(stored["peaks"], stored["counts"].cumsum()))
        clips = {key: AudioInfo(**values, fingerprint=next(prints, None)) for key, values in plain.items()}
        return _Memo(clips, dict(stored["large_files"].tolist()))
    return _Memo({}, {})


def _write_memo(path: Path, memo: _Memo) -> None:
    known = memo.clips
    plain = {
        key: {k: v for k, v in vars(info).items() if k not in ("fingerprint", "stamp")} for key, info in known.items()
    }
    prints = [info.fingerprint for info in known.values() if info.fingerprint]
    arrays = {
        "plain": np.frombuffer(json.dumps(plain).encode(), np.uint8),
        "spectra": np.array([one.spectrum for one in prints]),
        "peaks": np.concatenate([np.zeros(0, np.int32), *(one.peaks for one in prints)]),
        "large_files": np.array(list(memo.large_files.items()), str),
        "counts": np.array([len(one.peaks) for one in prints], int),
    }
    with suppress(OSError):
        write_arrays(path, arrays)


class Scan(ExitStack):
    """Starts at once, in the background, and stops when its `with` block ends.

    Files whose bytes were seen before are not decoded again.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.dataset, self.scratch = dataset, Scratch()
        code = package_digest("audio", "data/audit/scan.py", "data/audit/probe.py")
        settings = dataset.searched, dataset.curated, dataset.channel, dataset.task
        name = digest(dataset.root.resolve(), dataset.name, settings, code)
        self._memo = cache_dir() / "scans" / f"{name}.npz"
        self._known, self._fresh = _read_memo(self._memo), _Memo({}, {})
        seen = frozenset(self._known.clips)
        examine = AudioProbe(dataset.task == "detect", dataset.searched, dataset.curated, seen, self._known.large_files)
        count, workers = len(dataset.clips), min(cores(), MAX_WORKERS)
        is_large = count - len(seen) >= (PROCESSES_FROM if workers > 2 else TWO_PROCESSES_FROM)
        processes = workers if is_large else 1
        pool = ThreadPoolExecutor(max(workers, 2 * processes))  # Each process has a batch waiting.
        self.callback(pool.shutdown, cancel_futures=True)
        examined = self.enter_context(in_processes(examine, processes))
        batches = chunks(map(dataset.segment, dataset.clips), min(16, count // 100 + 1))
        self._batches = pool.map(lambda segments: list(map(self._facts, segments, examined(segments))), batches)

    def _facts(self, segment: Segment, found: ProbeResult | str) -> AudioInfo | str:
        if isinstance(found, str):
            return found
        info = self._fresh.clips[found.key] = found.audio_info or self._known.clips[found.key]
        if found.file_key:
            self._fresh.large_files[found.file_key] = info.file
        if found.wave is not None:
            self.scratch.keep(segment, found.wave, info.rate)
        return replace(info, stamp=found.stamp)

    def results(self) -> list[AudioInfo | str]:
        """Each clip's info, or why it cannot be used."""
        results: list[AudioInfo | str] = []
        with self, progress("Checking the audio", len(self.dataset.clips)) as advance:
            for batch in self._batches:
                results += batch
                advance(len(batch))
        fresh, known = self._fresh, self._known
        if fresh.clips.keys() != known.clips.keys() or fresh.large_files != known.large_files:
            _write_memo(self._memo, fresh)
        return results
