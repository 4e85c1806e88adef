"""A source as a stream of mono blocks, so that a recording of any length takes the same memory."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from zoo.audio.sources import Samples, Segment, Source, Wave, mix_down, peak
from zoo.errors import AudioError, require

MIN_RATE, MAX_RATE = 1_000, 768_000
BLOCK = 1 << 19
# Times in label tables are often rounded, so a segment may end this far past its file.
END_SLACK_S = 0.5
# A recorder that writes to a pipe cannot go back to fill in the length, and declares one about this large.
UNKNOWN_SIZE = 0x7F000000
SNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS", b"FORM", b"caff", b".snd", b"NIST")
# FFmpeg also opens playlists, which name other files and addresses: it gets audio containers alone.
FFMPEG_FORMATS = "mp3,mov,mp4,m4a,aac,matroska,webm,flac,asf,amr"


def resampled(native: Iterable[Samples], rate: int | None) -> Iterator[Samples]:
    """A stream's blocks at `rate`, or at their own."""
    resampler = None
    for block in native:
        if not MIN_RATE <= block.rate <= MAX_RATE:
            raise AudioError(f"its sample rate, {block.rate:,} Hz, is outside {MIN_RATE:,} to {MAX_RATE:,} Hz")
        if not np.isfinite(block.wave).all():
            raise AudioError("it holds NaN or infinite samples")
        if rate and rate != block.rate:
            resampler = resampler or soxr.ResampleStream(block.rate, rate, 1, dtype="float32")
            block = Samples(resampler.resample_chunk(np.ascontiguousarray(block.wave)), rate)
        yield block
    if resampler and rate:
        yield Samples(resampler.resample_chunk(np.zeros(0, np.float32), last=True), rate)


def blocks(source: Source, rate: int | None = None) -> Iterator[Samples]:
    """The source's audio at `rate`, or at its own. Raises an AudioError that names the source."""
    count = 0
    try:
        for block in resampled(_native(source), rate):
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
    """A source that notes its peak while it is read."""

    def __init__(self, source: Source) -> None:
        self.source, self.peak = source, 0.0

    def waves(self, rate: int) -> Iterator[Wave]:
        for block in blocks(self.source, rate):
            self.peak = max(self.peak, peak(block.wave))
            yield block.wave


def read(source: Source, rate: int) -> Wave:
    return np.concatenate([block.wave for block in blocks(source, rate)])


def opening(source: Source, rate: int, samples: int) -> Wave:
    """Up to the first `samples`, without decoding the rest."""
    wave = np.zeros(0, np.float32)
    for block in blocks(source, rate):
        if len(wave := np.concatenate([wave, block.wave])) >= samples:
            break
    return wave[:samples]


def _native(source: Source) -> Iterator[Samples]:
    if isinstance(source, Samples):
        if source.fault:
            raise AudioError(source.fault)
        for first in range(0, len(source.wave), BLOCK):
            yield Samples(source.wave[first : first + BLOCK], source.rate)
        return
    with source.path.open("rb") as file:
        head = file.read(4)
        if not head:
            raise AudioError("the file is empty")
        # libsndfile reads MP3 too, but stops at an estimated length and clicks at each block's edge.
        yield from _sndfile(source) if head in SNDFILE_MAGIC else _ffmpeg(source, file)


def _bounds(segment: Segment, rate: int, length: float) -> tuple[int, float]:
    first = round((segment.start or 0) * rate)
    if (first and first >= length) or (segment.end or 0) > length / rate + END_SLACK_S:
        asked = f"{segment.start or 0:g} s to {'the end' if segment.end is None else f'{segment.end:g} s'}"
        raise AudioError(f"the segment from {asked} lies past its end, at {length / rate:.2f} s")
    return first, length if segment.end is None else min(length, round(segment.end * rate))


def _sndfile(segment: Segment) -> Iterator[Samples]:
    with soundfile.SoundFile(segment.path) as file:
        log = file.extra_info
        sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", log)
        if (sizes and int(sizes[2]) + 1024 < int(sizes[1]) < UNKNOWN_SIZE) or "Junk after the last page" in log:
            raise AudioError("it is truncated")
        position, stop = _bounds(segment, file.samplerate, file.frames)
        if position:
            file.seek(position)
        while position < stop:
            frames = file.read(int(min(BLOCK, stop - position)), dtype="float32", always_2d=True)
            if not len(frames):
                raise AudioError("it is truncated")
            position += len(frames)
            yield Samples(mix_down(frames), file.samplerate)


def _ffmpeg(segment: Segment, file: BinaryIO) -> Iterator[Samples]:
    require("av", f"{segment} is not WAV, FLAC or Ogg, and reading it", "Run: pip install av")
    import av

    file.seek(0)
    opening = file.read(1 << 16)
    file.seek(0)
    try:
        with av.open(file, "r", options={"format_whitelist": FFMPEG_FORMATS}, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise AudioError("it has no audio track")
            track = container.streams.audio[0]
            rate, tick = track.rate, float(track.time_base or 0)
            # Without these headers an MP3's or AAC stream's duration is only a guess from its first frames.
            declared = track.duration and any(mark in opening for mark in (b"Xing", b"Info", b"ftyp"))
            length = (track.duration or 0) * tick * rate if declared else math.inf
            first, stop = _bounds(segment, rate, length)
            origin = track.start_time or 0
            seeking = first > rate and declared
            if seeking:  # A second early, for the decoder to settle.
                container.seek(origin + int((first / rate - 1) / tick), stream=track)
            planar = av.AudioResampler(format="fltp")
            position, parts, held = 0, [], 0
            for frame in (converted for raw in container.decode(track) for converted in planar.resample(raw)):
                if seeking:
                    position, seeking = round(((frame.time or 0) - origin * tick) * rate), False
                wave = mix_down(np.asarray(frame.to_ndarray(), np.float32).T)
                parts.append(wave[max(first - position, 0) : int(min(stop - position, len(wave)))])
                position, held = position + len(wave), held + len(parts[-1])
                if position >= stop:
                    break
                if held >= BLOCK:
                    yield Samples(np.concatenate(parts), rate)
                    parts, held = [], 0
            else:
                if declared and position < length - 0.2 * rate:
                    raise AudioError("it is truncated")
                _bounds(segment, rate, position)
            if parts:
                yield Samples(np.concatenate(parts), rate)
    except (av.FFmpegError, ValueError):
        raise AudioError("it is damaged, or is not WAV, FLAC, Ogg, MP3, M4A or other common audio") from None
