"""Audio from a pipe, as it comes: WAV by its header, or else raw PCM.

libsndfile interprets the header and converts the samples, but is not given the pipe. It would wait to fill each
block, and stop at the length that a recorder makes up, which is a few hours.
"""

import io
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import soundfile

from zoo.audio.channels import Mixer, Wave
from zoo.audio.containers import CHUNKED, TAGS, UNKNOWN_SIZE
from zoo.audio.signatures import SIGNATURE_BYTES, WAV, other_container
from zoo.audio.sources import Samples
from zoo.errors import AudioError

RAW_RATE, RAW_CHANNELS = 16_000, 1
READ_BYTES = 1 << 16
SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
CHUNK_HEADER_BYTES = 8
# What may follow a WAV's samples: a printable name, and a size below 16 MiB.
TRAILING_CHUNK = re.compile(rb"[ -~]{4}(?:...\0|\0...)", re.DOTALL)
CONVERT = "Give the file as --input, or convert it on the way: ffmpeg -i FILE -f wav -"
Order = Literal["little", "big"]


@dataclass(frozen=True)
class SampleFormat:
    """`subtype` is libsndfile's. ALSA's S24_LE is PCM_32 with `unused_bits` at the top."""

    rate: int
    channels: int
    subtype: str = "PCM_16"
    order: Order = "little"
    unused_bits: int = 0

    @property
    def frame_bytes(self) -> int:
        return self.channels * SAMPLE_BYTES[self.subtype]

    def decode(self, data: bytes) -> Wave:
        """Whole frames, as [samples, channels]."""
        if self.unused_bits:
            data = (np.frombuffer(data, "<i4") << self.unused_bits).tobytes()
        with soundfile.SoundFile(
            io.BytesIO(data), "r", self.rate, self.channels, self.subtype, self.order, "RAW"
        ) as sound:
            return sound.read(dtype="float32", always_2d=True)


class _Buffer:
    """The bytes that have come and are not yet used. `io.BufferedReader` cannot wait for more without using them."""

    def __init__(self, pipe: io.RawIOBase) -> None:
        self._pipe, self.held = pipe, b""

    def fill(self) -> bool:
        """Waits for any more bytes. False at the end."""
        data = self._pipe.read(READ_BYTES) or b""
        self.held += data
        return bool(data)

    def peek(self, count: int) -> bytes:
        while len(self.held) < count and self.fill():
            pass
        return self.held[:count]

    def take(self, count: int) -> bytes:
        data = self.peek(count)
        self.held = self.held[count:]
        return data

    def skip(self, count: int) -> None:
        while count and self.peek(1):
            count -= len(self.take(min(count, len(self.held))))

    def at_wav(self) -> bool:
        return bool(WAV.match(self.peek(SIGNATURE_BYTES)))

    def skip_to_wav(self) -> None:
        """Or to the end."""
        while not (found := WAV.search(self.held)):
            self.held = self.held[-SIGNATURE_BYTES:]
            if not self.fill():
                self.held = b""
                return
        self.skip(found.start())


def check_expected(found_rate: int, found_channels: int, rate: int | None, channels: int | None) -> None:
    """Raises if a header contradicts the `rate` or `channels` that the user gave."""
    for option, given, found in (("--rate", rate, found_rate), ("--channels", channels, found_channels)):
        if given not in (None, found):
            raise AudioError(f"{option} is {given}, but its header says {found}. Leave {option} out")


def _sample_format(fmt: bytes, order: Order) -> SampleFormat:
    """From the body of a WAV's fmt chunk."""
    magic, prefix = (b"RIFF", "<") if order == "little" else (b"RIFX", ">")
    chunks = struct.pack(f"{prefix}4s4sI", b"WAVE", b"fmt ", len(fmt)) + fmt + b"data\0\0\0\0"
    try:
        tag, channels, rate, _, frame_bytes, bits = struct.unpack_from(f"{prefix}HHIIHH", fmt)
        if (tag, bits, order) == (1, 24, "little") and frame_bytes == 4 * channels > 0:
            return SampleFormat(rate, channels, "PCM_32", unused_bits=8)
        info = soundfile.info(io.BytesIO(struct.pack(f"{prefix}4sI", magic, len(chunks)) + chunks))
    except (struct.error, soundfile.LibsndfileError):
        raise AudioError(f"its WAV header is damaged, or is of compressed audio. {CONVERT}") from None
    if info.subtype not in SAMPLE_BYTES:
        raise AudioError(f"it is WAV compressed as {info.subtype_info}, which is not read from a pipe. {CONVERT}")
    return SampleFormat(info.samplerate, info.channels, info.subtype, order)


def _read_header(buffer: _Buffer) -> tuple[SampleFormat, int | None]:
    """Reads up to a WAV's samples. Returns their format, and their size if the writer knew it."""
    order = CHUNKED[buffer.take(SIGNATURE_BYTES)[:4]].order
    fmt, long_size = b"", 0
    while len(header := buffer.take(CHUNK_HEADER_BYTES)) == CHUNK_HEADER_BYTES:
        name, size = header[:4], int.from_bytes(header[4:], order)
        if name == b"data":
            size, unknown = (long_size, UNKNOWN_SIZE << 32) if long_size else (size, UNKNOWN_SIZE)
            return _sample_format(fmt, order), size if 0 < size < unknown else None
        size += size % 2
        if name == b"fmt ":
            fmt = buffer.peek(min(size, READ_BYTES))
        elif name == b"ds64":
            long_size = int.from_bytes(buffer.peek(16)[8:], order)
        buffer.skip(size)
    raise AudioError("it ends within its WAV header")


def _frames(buffer: _Buffer, form: SampleFormat, size: float = math.inf, to_next_wav: bool = False) -> Iterator[Wave]:
    """Each whole frame as soon as it has come, for `size` bytes."""
    while size >= form.frame_bytes and len(buffer.peek(form.frame_bytes)) == form.frame_bytes:
        next_wav = WAV.search(buffer.held) if to_next_wav else None
        ready = int(min(size, next_wav.start() if next_wav else len(buffer.held)))
        data = buffer.take(ready - ready % form.frame_bytes)
        size -= len(data)
        yield form.decode(data)
        if next_wav:
            return


def _wav_frames(buffer: _Buffer, form: SampleFormat, size: int | None) -> Iterator[Wave]:
    """One WAV's samples. They go on past the declared `size`, unless a chunk, a tag or another file follows."""
    if size:
        yield from _frames(buffer, form, size, to_next_wav=True)
        if size % 2 and buffer.peek(1) == b"\0":  # Not every writer pads a chunk to an even size.
            buffer.skip(1)
        following = buffer.peek(SIGNATURE_BYTES)
        if following.startswith(TAGS):
            return
        _refuse_other_container(buffer)
        if TRAILING_CHUNK.match(following):
            return
    yield from _frames(buffer, form, to_next_wav=True)


def _refuse_other_container(buffer: _Buffer) -> None:
    if name := other_container(buffer.peek):
        raise AudioError(f"it is {name}, and a pipe takes only WAV or raw PCM. {CONVERT}")


def read_pipe(pipe: io.RawIOBase, rate: int | None, channels: int | None, channel: int | None) -> Iterator[Samples]:
    """Mono blocks. `rate` and `channels` describe signed 16-bit little-endian PCM, or must agree with a header.

    WAVs may follow each other, as they do from `cat`, or from a recorder that starts anew at the format's size limit.
    """
    buffer, mix = _Buffer(pipe), Mixer(channel)
    if not buffer.at_wav():
        _refuse_other_container(buffer)
        form = SampleFormat(rate or RAW_RATE, channels or RAW_CHANNELS)
        yield from (Samples(mix(frames), form.rate) for frames in _frames(buffer, form))
    while buffer.at_wav():
        form, size = _read_header(buffer)
        check_expected(form.rate, form.channels, rate, channels)
        yield from (Samples(mix(frames), form.rate) for frames in _wav_frames(buffer, form, size))
        buffer.skip_to_wav()
