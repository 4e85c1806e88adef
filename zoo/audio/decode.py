"""A source as a stream of mono blocks, so that a recording of any length takes the same memory."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import groupby
from typing import Any, BinaryIO, Self

import numpy as np
import soundfile
import soxr

from zoo.audio import containers, ffmpeg
from zoo.audio.channels import Mixer
from zoo.audio.meter import Meter
from zoo.audio.sources import Frames, Samples, Segment, Source, Wave, peak
from zoo.errors import AudioError

MIN_RATE, MAX_RATE = 50, 768_000
USUAL_BYTES_PER_S = 16_000
BLOCK = 1 << 19
KEPT_SAMPLES = 4 * BLOCK
MAX_RESAMPLED = 8 * BLOCK  # A block at a very low rate would grow to gigabytes.
# Times in label tables are often rounded, so a segment may end this far past its file.
END_SLACK_S = 0.5
UNKNOWN_LENGTH = 1 << 62  # libsndfile's count of frames for a FLAC stream that was written to a pipe.
UNCOMPRESSED = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
Warn = Callable[[str], None]


def resampled(native: Iterable[Samples], rate: int | None, quality: str = "HQ") -> Iterator[Samples]:
    """A stream's blocks at `rate`, or at that of the first."""
    for own, same in groupby(native, key=lambda block: block.rate):
        if not MIN_RATE <= own <= MAX_RATE:
            raise AudioError(f"its sample rate, {own:,} Hz, is outside {MIN_RATE:,} to {MAX_RATE:,} Hz")
        rate = rate or own
        resampler = soxr.ResampleStream(own, rate, 1, "float32", quality) if rate != own else None
        for block in same:
            if not np.isfinite(block.wave).all():
                raise AudioError("it holds NaN or infinite samples")
            if not resampler:
                yield block
                continue
            pieces = max(1, math.ceil(len(block.wave) * rate / own / MAX_RESAMPLED))
            for piece in np.array_split(np.ascontiguousarray(block.wave), pieces):
                yield Samples(resampler.resample_chunk(piece), rate)
        if resampler:
            yield Samples(resampler.resample_chunk(np.zeros(0, np.float32), last=True), rate)


def blocks(
    source: Source, rate: int | None = None, warn: Warn | None = None, meter: Meter | None = None
) -> Iterator[Samples]:
    """The source's audio at `rate`, or at its own. An AudioError, or a message to `warn`, names the source.

    A `meter` gets the audio before it is resampled.
    """
    return _checked(source, _native(source, _naming(source, warn)), rate, meter)


def _naming(source: Source, warn: Warn | None) -> Warn:
    return lambda text: warn(f"{source}: {text}") if warn else None


def _checked(source: Source, native: Iterator[Samples], rate: int | None, meter: Meter | None) -> Iterator[Samples]:
    count = 0
    try:
        for block in resampled(map(meter.add, native) if meter else native, rate):
            count += len(block.wave)
            yield block
        if not count:
            raise AudioError("it holds no samples")
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{source}: it is damaged or truncated ({error.error_string.rstrip('.')})") from None
    except OSError as error:
        raise AudioError(f"{source}: {error.strerror}") from None
    except AudioError as error:
        raise AudioError(f"{source}: {error}") from None


class Recording:
    """A source that notes its peak while it is read. At its end, `check` gets its name and its measurements."""

    def __init__(
        self, source: Source, warn: Warn | None = None, check: Callable[[str, Meter], None] | None = None
    ) -> None:
        self.source, self.peak, self._warn, self._check = source, 0.0, warn, check
        self._room, self._kept = 0, list[Samples]()

    def for_rereading(self) -> Self:
        """Several backbones will read it, so a short one is to be kept once it has been decoded."""
        self._room = KEPT_SAMPLES
        return self

    def _native(self, warn: Warn) -> Iterator[Samples]:
        if self._kept:
            yield from self._kept
            return
        kept, room = list[Samples](), self._room
        for block in _native(self.source, warn):
            room -= len(block.wave)
            kept = [*kept, block] if room > 0 else []
            yield block
        self._kept = kept

    def waves(self, rate: int) -> Iterator[Wave]:
        meter = Meter() if self._check else None
        for block in _checked(self.source, self._native(_naming(self.source, self._warn)), rate, meter):
            self.peak = max(self.peak, peak(block.wave))
            yield block.wave
        if self._check and meter:
            self._check(str(self.source), meter)


def declared_seconds(source: Source) -> float:
    """For showing progress: what its header says, or else a guess from its size."""
    if isinstance(source, Samples):
        return len(source.wave) / max(source.rate, 1)
    with suppress(OSError, ValueError):
        with suppress(soundfile.LibsndfileError):
            if (
                source.path.suffix.lower() != ".mp3"
                and (info := soundfile.info(bytes(source.path))).frames < UNKNOWN_LENGTH
            ):
                return info.duration
        return source.path.stat().st_size / USUAL_BYTES_PER_S
    return 0.0


def read(source: Source, rate: int) -> Wave:
    return np.concatenate([block.wave for block in blocks(source, rate)])


def opening(source: Source, rate: int, samples: int) -> Wave:
    """Up to the first `samples`, without decoding the rest."""
    wave = np.zeros(0, np.float32)
    for block in blocks(source, rate):
        if len(wave := np.concatenate([wave, block.wave])) >= samples:
            break
    return wave[:samples]


def _native(source: Source, warn: Warn) -> Iterator[Samples]:
    if isinstance(source, Samples):
        if source.fault:
            raise AudioError(source.fault)
        for first in range(0, len(source.wave), BLOCK):
            yield Samples(source.wave[first : first + BLOCK], source.rate)
        return
    mix, start, end, reached = Mixer(source.channel), source.start or 0, source.end, 0.0
    with source.path.open("rb") as file:
        for at, frames, rate, encoding in _frames(source, file, warn):
            position, reached = round(at * rate), at + len(frames) / rate
            stop = math.inf if end is None else round(end * rate) - position
            if len(wanted := frames[max(round(start * rate) - position, 0) : int(max(min(stop, len(frames)), 0))]):
                channels = {1: "mono", 2: "stereo"}.get(frames.shape[1], f"in {frames.shape[1]} channels")
                yield Samples(mix(wanted), rate, encoding=f"{encoding} {channels}")
            if stop <= len(frames):
                return
    if (start and start >= reached) or (end or 0) > reached + END_SLACK_S:
        asked = f"{start:g} s to {'the end' if end is None else f'{end:g} s'}"
        raise AudioError(f"the segment from {asked} lies past its end, at {reached:.2f} s")


def _frames(segment: Segment, file: BinaryIO, warn: Warn) -> Iterator[Frames]:
    """The file's audio, from the segment's start or earlier."""
    layout, start, at = containers.layout(segment.path), segment.start or 0, 0.0
    if layout.warning:
        warn(layout.warning)
    done = 0.0  # FFmpeg takes over from here, wherever libsndfile gives up.
    with suppress(soundfile.LibsndfileError):
        for span in layout.spans:
            if not (sound := _open(segment, file, span)):
                break
            with sound:
                for frames in _sndfile(sound, segment, at):
                    yield frames
                    done = frames.at + len(frames.samples) / frames.rate
                at += sound.frames / sound.samplerate
        else:
            if layout.spans:
                return
    if not find_spec("av"):
        raise AudioError("it is damaged, or is not plain WAV, FLAC or Ogg. For other formats, run: pip install av")
    length = math.inf if segment.end is None else segment.end - start + 1
    for frames in ffmpeg.frames(file, max(start, done), int(min(BLOCK, 16_000 * length)), warn):
        old = min(max(round((done - frames.at) * frames.rate), 0), len(frames.samples))
        yield frames._replace(at=frames.at + old / frames.rate, samples=frames.samples[old:])


def _open(segment: Segment, file: BinaryIO, span: containers.Span) -> soundfile.SoundFile | None:
    """None if it is FFmpeg's to read."""
    with suppress(soundfile.LibsndfileError):
        if span != containers.WHOLE and not span.raw:
            return soundfile.SoundFile(containers.SpanReader(file, span))
        sound = soundfile.SoundFile(bytes(segment.path) if os.name == "posix" else segment.path)
        if span.raw and sound.subtype.startswith(UNCOMPRESSED):
            order = span.raw if sound.endian == "FILE" else sound.endian
            form: Any = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
            sound.close()
            return soundfile.SoundFile(containers.SpanReader(file, span), format="RAW", endian=order, **form)
        if not (span.raw or sound.subtype.startswith(("MPEG", "ALAC")) or sound.frames > UNKNOWN_LENGTH):
            return sound
        sound.close()
    return None


def _sndfile(sound: soundfile.SoundFile, segment: Segment, at: float) -> Iterator[Frames]:
    """`at` is where `sound` starts in the segment's file. The last block is empty if it only marks the end."""
    rate = sound.samplerate
    position, stop = (
        int(np.clip(np.round((time - at) * rate), 0, sound.frames))
        for time in (segment.start or 0, segment.end or math.inf)
    )
    if 0 < position < stop:
        sound.seek(position) if sound.seekable() else sound.read(position, dtype="int16")
    while position < stop:
        frames = sound.read(min(BLOCK, stop - position), dtype="float32", always_2d=True)
        if not len(frames):
            raise AudioError("it is truncated")
        yield Frames(at + position / rate, frames, rate, sound.subtype)
        position += len(frames)
    yield Frames(at + position / rate, np.zeros((0, 1), np.float32), rate, sound.subtype)
