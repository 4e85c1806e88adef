"""One look at every clip before training: can it be decoded, how long is it, and what does it hold?"""

import json
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np
import xxhash

from zoo.audio import decode, fingerprint
from zoo.audio.fingerprint import Fingerprint
from zoo.audio.sources import SILENCE, Samples, Segment, Source, Wave, peak
from zoo.data.clips import Dataset
from zoo.errors import AudioError
from zoo.parallel import chunks, cores
from zoo.progress import progress
from zoo.store.atomic import DAMAGED_ARRAYS, write_arrays
from zoo.store.digest import Stamp, digest, file_digest, package_digest, stamp_of
from zoo.store.places import cache_dir
from zoo.store.training_clips import NO_PEAKS, Identity

MAX_CLIP_S = 3600
SEARCHED_S = 600  # Relatives of a recording with events are looked for in about this much of it.
SCRATCH_BYTES = 2 << 30
SCRATCH_CLIP_SAMPLES = 1 << 22
UNCOMPRESSED = (".wav", ".wave", ".aif", ".aiff")
CHANGED = "it changed while the run was reading it. Run again"


@dataclass(frozen=True)
class AudioInfo:
    """`digest` is of the decoded samples, so that a copy in another lossless format has the same one."""

    digest: str
    seconds: float
    peak: float
    file: str = ""  # A digest of the whole file's bytes.
    rate: int = 0
    encoding: str = ""
    prominent_hz: float = 0.0
    warning: str = ""
    fingerprint: Fingerprint | None = None
    stamp: Stamp | None = None

    @property
    def silent(self) -> bool:
        return self.peak < SILENCE

    @property
    def identity(self) -> Identity:
        """Silence is the same everywhere, and is no evidence of a common source."""
        return Identity(
            "" if self.silent else self.digest, self.file, self.fingerprint.peaks if self.fingerprint else NO_PEAKS
        )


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


def _examine(segment: Segment, file: str, scratch: Scratch, dataset: Dataset) -> AudioInfo:
    content, kept, warnings, spectra = xxhash.xxh3_128(), list[Wave](), list[str](), []
    length, loudest, rate, encoding, recordings = 0, 0.0, 0, "", dataset.task == "detect"

    def noted() -> Iterator[Samples]:
        nonlocal length, loudest, rate, encoding
        for block in decode.blocks(segment, warn=warnings.append):
            content.update(block.wave.data)
            length, rate, encoding = length + len(block.wave), block.rate, encoding or block.encoding
            if length > MAX_CLIP_S * rate and not recordings:
                raise AudioError(f"it is longer than the limit of {MAX_CLIP_S} s. Cut it with start and end")
            loudest = max(loudest, peak(block.wave))
            kept.extend([block.wave] * (length <= SCRATCH_CLIP_SAMPLES))
            if rate > fingerprint.RATE and not dataset.curated:
                spectra.append(fingerprint.loudest_spectrum(block.wave))
            yield block

    own, blocks = None, noted()
    if dataset.searched:
        opening = takewhile(lambda block: not recordings or length - len(block.wave) < SEARCHED_S * rate, blocks)
        own = fingerprint.fingerprint(block.wave for block in decode.resampled(opening, fingerprint.RATE, "LQ"))
    deque(blocks, maxlen=0)
    if length <= SCRATCH_CLIP_SAMPLES and segment.path.suffix.lower() not in UNCOMPRESSED:
        scratch.keep(segment, kept[0] if len(kept) == 1 else np.concatenate(kept), rate)
    hertz = fingerprint.prominent_hz(np.max(spectra, axis=0), rate) if spectra else 0.0
    warning = "; ".join(one.removeprefix(f"{segment}: ") for one in warnings)
    return AudioInfo(
        digest(content.hexdigest(), rate), length / rate, loudest, file, rate, encoding, hertz, warning, own
    )


def _read_memo(path: Path) -> dict[str, AudioInfo]:
    with suppress(*DAMAGED_ARRAYS), path.open("rb") as file, np.load(file) as stored:
        plain, spectra = json.loads(stored["plain"].tobytes()), stored["spectra"]
        prints = map(Fingerprint, spectra, np.split(stored["peaks"], stored["counts"].cumsum()))
        return {key: AudioInfo(**values, fingerprint=next(prints, None)) for key, values in plain.items()}
    return {}


def _write_memo(path: Path, known: dict[str, AudioInfo]) -> None:
    plain = {
        key: {k: v for k, v in vars(facts).items() if k not in ("fingerprint", "stamp")} for key, facts in known.items()
    }
    prints = [facts.fingerprint for facts in known.values() if facts.fingerprint]
    arrays = {
        "plain": np.frombuffer(json.dumps(plain).encode(), np.uint8),
        "spectra": np.array([one.spectrum for one in prints]),
        "peaks": np.concatenate([np.zeros(0, np.int32), *(one.peaks for one in prints)]),
        "counts": np.array([len(one.peaks) for one in prints], int),
    }
    with suppress(OSError):
        write_arrays(path, arrays)


class Scan(ExitStack):
    """Starts at once, on other threads, and stops when its `with` block ends.

    Files whose bytes were seen before are not decoded again.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.dataset, self.scratch = dataset, Scratch()
        code = package_digest("audio", "data/scan.py")
        settings = dataset.searched, dataset.curated, dataset.channel, dataset.task
        name = digest(dataset.root.resolve(), dataset.name, settings, code)
        self._memo = cache_dir() / "scans" / f"{name}.npz"
        self._known, self._fresh = _read_memo(self._memo), dict[str, AudioInfo]()
        self._bytes_of = cache(lambda path: (stamp_of(path), file_digest(path)))
        pool = ThreadPoolExecutor(min(cores(), 16))
        self.callback(pool.shutdown, cancel_futures=True)
        batches = chunks(map(dataset.segment, dataset.clips), min(8, len(dataset.clips) // 100 + 1))
        self._batches = pool.map(lambda segments: [self._facts(segment) for segment in segments], batches)

    def _facts(self, segment: Segment) -> AudioInfo | str:
        try:
            stamp, file = self._bytes_of(segment.path)
            key = digest(file, segment.start, segment.end)
            facts = self._known.get(key) or _examine(segment, file, self.scratch, self.dataset)
            if stamp_of(segment.path) != stamp:
                return CHANGED
        except (OSError, ValueError) as error:
            return getattr(error, "strerror", None) or str(error)
        except AudioError as error:
            return str(error).removeprefix(f"{segment}: ")
        self._fresh[key] = facts
        return replace(facts, stamp=stamp)

    def results(self) -> list[AudioInfo | str]:
        """Each clip's facts, or why it cannot be used."""
        results: list[AudioInfo | str] = []
        with self, progress("Checking the audio", len(self.dataset.clips)) as advance:
            for batch in self._batches:
                results += batch
                advance(len(batch))
        if self._fresh.keys() != self._known.keys():
            _write_memo(self._memo, self._fresh)
        return results
