"""One look at a clip: can it be decoded, how long is it, and what does it hold?"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from zoo.audio import decode, fingerprint
from zoo.audio.fingerprint import Fingerprint
from zoo.audio.meter import Meter
from zoo.audio.sources import SILENCE, Samples, Segment, Wave
from zoo.audio.spectrum import loudest_spectrum, low_spectrum, prominent_hz, prominent_low_hz
from zoo.errors import AudioError
from zoo.store.digest import Stamp, digest, file_digest, sampled_digest, stamp_of
from zoo.store.training_clips import NO_PEAKS, Identity

MAX_CLIP_S = 3600
SEARCHED_S = 600  # Relatives of a recording with events are looked for in about this much of it.
SCRATCH_CLIP_SAMPLES = 1 << 22
LARGE_FILE_BYTES = 2 << 20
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
    prominent_low_hz: float = 0.0
    bandwidth_hz: float = 0.0

    @property
    def silent(self) -> bool:
        return self.peak < SILENCE

    @property
    def identity(self) -> Identity:
        """Silence is the same everywhere, and is no evidence of a common source."""
        return Identity(
            "" if self.silent else self.digest, self.file, self.fingerprint.peaks if self.fingerprint else NO_PEAKS
        )


class ProbeResult(NamedTuple):
    """A clip that was seen before has no `audio_info`. A short compressed one comes with its `wave`."""

    key: str
    stamp: Stamp
    file_key: str | None
    audio_info: AudioInfo | None = None
    wave: Wave | None = None


@dataclass
class AudioProbe:
    """`recordings` have events. `searched` and `curated` are the dataset's, and `seen` has the keys of known clips.

    `large_files` has the digests of known files, by a key that takes less reading: their place, stamp and a few parts.
    """

    recordings: bool
    searched: bool
    curated: bool
    seen: frozenset[str]
    large_files: dict[str, str] = field(default_factory=dict)
    _files: dict[Path, tuple[Stamp, str | None, str]] = field(default_factory=dict)

    def _identified(self, path: Path) -> tuple[Stamp, str | None, str]:
        """The file's stamp, its key if it is large, and its digest."""
        if path not in self._files:
            size, *_ = stamp = stamp_of(path)
            key = digest(path, stamp, sampled_digest(path)) if size >= LARGE_FILE_BYTES else None
            self._files[path] = stamp, key, self.large_files.get(key or "") or file_digest(path)
        return self._files[path]

    def _decoded(self, segment: Segment, file: str) -> tuple[AudioInfo, Wave | None]:
        content, kept, warnings, spectra = xxhash.xxh3_128(), list[Wave](), list[str](), []
        length, rate, encoding, meter, low_spectra = 0, 0, "", Meter(), []

        def noted() -> Iterator[Samples]:
            nonlocal length, rate, encoding
            for block in decode.blocks(segment, warn=warnings.append, meter=meter):
                content.update(block.wave.data)
                length, rate, encoding = length + len(block.wave), block.rate, encoding or block.encoding
                if length > MAX_CLIP_S * rate and not self.recordings:
                    raise AudioError(f"it is longer than the limit of {MAX_CLIP_S} s. Cut it with start and end")
                kept.extend([block.wave] * (length <= SCRATCH_CLIP_SAMPLES))
                if not self.curated:
                    spectra.append(loudest_spectrum(block.wave))
                    low_spectra.append(low_spectrum(block.wave, rate))
                yield block

        own, blocks = None, noted()
        if self.searched:
            opening = takewhile(lambda one: not self.recordings or length - len(one.wave) < SEARCHED_S * rate, blocks)
            own = fingerprint.fingerprint(block.wave for block in decode.resampled(opening, fingerprint.RATE, "LQ"))
        deque(blocks, maxlen=0)
        hertz = low_hertz = 0.0
        if spectra:
            spectrum = np.max(spectra, axis=0)
            hertz = prominent_hz(spectrum, rate)
            low_hertz = prominent_low_hz(np.max(low_spectra, axis=0), spectrum, rate)
        warning = "; ".join(one.removeprefix(f"{segment}: ") for one in warnings)
        info = AudioInfo(
            digest=digest(content.hexdigest(), rate),
            seconds=length / rate,
            peak=meter.peak,
            file=file,
            rate=rate,
            encoding=encoding,
            prominent_hz=hertz,
            warning=warning,
            fingerprint=own,
            prominent_low_hz=low_hertz,
            bandwidth_hz=meter.bandwidth_hz,
        )
        worth_keeping = length <= SCRATCH_CLIP_SAMPLES and segment.path.suffix.lower() not in UNCOMPRESSED
        return info, np.concatenate(kept) if worth_keeping else None

    def __call__(self, segment: Segment) -> ProbeResult | str:
        """Or why the clip cannot be used."""
        try:
            stamp, file_key, file = self._identified(segment.path)
            key = digest(file, segment.start, segment.end)
            found = ProbeResult(key, stamp, file_key, *(() if key in self.seen else self._decoded(segment, file)))
            return found if stamp_of(segment.path) == stamp else CHANGED
        except (OSError, ValueError) as error:
            return getattr(error, "strerror", None) or str(error)
        except AudioError as error:
            return str(error).removeprefix(f"{segment}: ")
