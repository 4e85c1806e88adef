"""What a container's own bytes say of its audio, where that differs from what a decoder would assume.

libsndfile believes a WAV's header, reads a cut file as far as it goes, and stops after an Ogg file's first stream.
"""

import io
import mmap
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Literal

from zoo.errors import AudioError

# A recorder that writes to a pipe cannot go back to fill in the length, and declares one about this large.
UNKNOWN_SIZE = 0x7F000000
SLACK_BYTES = 1024
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MAX_CHUNKS = 10_000
TAGS = b"ID3", b"TAG", b"APET"
OGG_PAGE, OGG_FIRST_PAGE, OGG_LAST_FLAG, OGG_MAX_PAGE = b"OggS\0", b"OggS\0\2", 4, 65_307


@dataclass(frozen=True)
class Span:
    """Bytes that decode on their own. With `raw`, their byte order, they are samples that the header left out."""

    start: int
    stop: int
    raw: Literal["little", "big"] | None = None


WHOLE = Span(0, -1)


@dataclass(frozen=True)
class Layout:
    """The spans for libsndfile to decode in turn. Without any, the file is FFmpeg's to read."""

    spans: tuple[Span, ...] = (WHOLE,)
    warning: str | None = None


def _joined(starts: list[int], data: mmap.mmap) -> Layout:
    """Of files that were put end to end."""
    return Layout(tuple(Span(*ends) for ends in pairwise([*starts, len(data)]))) if len(starts) > 1 else Layout()


def _starts(signature: bytes, data: mmap.mmap, first: int = 0) -> list[int]:
    return [found.start() for found in re.compile(signature, re.DOTALL).finditer(data, first)]


class SpanReader(io.RawIOBase):
    """A span of a file, as a file."""

    def __init__(self, file: BinaryIO, span: Span) -> None:
        self._file, self._span = file, span
        file.seek(span.start)

    def tell(self) -> int:
        return self._file.tell() - self._span.start

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek((self._span.start, self._file.tell(), self._span.stop)[whence] + offset)
        return self.tell()

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(max(0, min(len(buffer), self._span.stop - self._file.tell())))
        buffer[: len(data)] = data
        return len(data)


@dataclass(frozen=True)
class _Chunked:
    """A format made of named chunks. All numbers are bytes."""

    order: Literal["little", "big"]
    first: int
    name: int = 4
    size: int = 4
    align: int = 2
    samples: bytes = b"data"
    preamble: int = 0  # In the chunk of samples, before them.
    counts_header: bool = False

    def chunk(self, data: mmap.mmap, at: int) -> tuple[bytes, int, int]:
        """The name, the start of the body, and its declared size."""
        body = at + self.name + self.size
        size = int.from_bytes(data[at + self.name : body], self.order) - (body - at) * self.counts_header
        return data[at : at + 4], body, max(size, 0)


CHUNKED = {
    b"RIFF": _Chunked("little", 12),
    b"RF64": _Chunked("little", 12),
    b"BW64": _Chunked("little", 12),
    b"RIFX": _Chunked("big", 12),
    b"riff": _Chunked("little", 40, name=16, size=8, align=8, counts_header=True),
    b"FORM": _Chunked("big", 12, samples=b"SSND", preamble=8),
    b"caff": _Chunked("big", 8, size=8, align=1, preamble=4),
}


def _check_whole(declared_end: int, data: mmap.mmap) -> None:
    if declared_end > len(data) + SLACK_BYTES:
        raise AudioError("it is truncated")


def _more_samples(data: mmap.mmap, form: _Chunked, end: int) -> bool:
    """Whether what follows the declared samples is neither another chunk, a tag nor padding."""
    for at in (end, end + -end % form.align):
        name, body, size = form.chunk(data, at)
        is_chunk = re.fullmatch(rb"[ -~]{4}", name) and body + size <= len(data) + form.align
        if is_chunk or name.startswith(TAGS):
            return False
    return len(data) - end > SLACK_BYTES and bool(re.compile(rb"[^\0]").search(data, end))


def _chunked(data: mmap.mmap, form: _Chunked) -> Layout:
    at, long_size = form.first, None
    for _ in range(MAX_CHUNKS):
        name, body, size = form.chunk(data, at)
        if body > len(data):
            break
        if name == b"ds64":
            long_size = int.from_bytes(data[body + 8 : body + 16], "little")
        if name == form.samples:
            unknown = not long_size and size >= UNKNOWN_SIZE << 8 * (form.size - 4)
            size = size if long_size is None else long_size
            if not unknown:
                _check_whole(body + size, data)
            end = body + max(size, form.preamble)
            if others := _starts(data[:4] + b"...." + re.escape(data[8:12]), data, min(end, len(data))):
                return _joined([0, *others], data)
            rest = Span(body + form.preamble, len(data), form.order)
            return Layout((rest,)) if _more_samples(data, form, end) else Layout()
        at = body + size + -size % form.align
    return Layout()


def _ogg(data: mmap.mmap) -> Layout:
    last, warning = data.rfind(OGG_PAGE, max(0, len(data) - 2 * OGG_MAX_PAGE)), None
    if last >= 0:
        header = data[last : last + 27]
        if last + 27 + header[-1] + sum(data[last + 27 : last + 27 + header[-1]]) > len(data):
            raise AudioError("it is truncated")
        if not header[5] & OGG_LAST_FLAG:  # As are the pieces that FFmpeg's segmenter writes.
            warning = "it has no end mark, and so may be truncated"
    starts = _starts(OGG_FIRST_PAGE, data)
    # Streams that play together, such as a film's, start on adjacent pages. Chained ones have pages between.
    links = [start for before, start in pairwise(starts) if data.find(OGG_PAGE, before + 1) < start]
    return Layout(_joined([0, *links], data).spans, warning)


def _flac(data: mmap.mmap) -> Layout:
    at, last = 4, False
    while not last and at + 4 < len(data):
        last, at = data[at] >= 0x80, at + 4 + int.from_bytes(data[at + 1 : at + 4], "big")
    if data[at + 4 : at + 5] != b"\0":  # Its first frame has a later number, so it was cut from a longer stream.
        return Layout(())
    return _joined(_starts(b"fLaC[\0\x80]\0\0\x22", data), data)


def _nist(data: mmap.mmap) -> None:
    fields = {key: int(value) for key, value in re.findall(rb"(\w+) -\w+ (\d+)", data[:1024])}
    if b"embedded" not in data[:1024]:  # A compressed one is shorter.
        frame = fields.get(b"sample_n_bytes", 1) * fields.get(b"channel_count", 1)
        _check_whole(fields.get(b"sample_count", 0) * frame, data)


@lru_cache(maxsize=64)  # A table may cut thousands of clips from one file.
def _layout(path: Path, _version: tuple[int, int]) -> Layout:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        magic = data[:4]
        if magic in CHUNKED:
            return _chunked(data, CHUNKED[magic])
        if magic in (b"OggS", b"fLaC"):
            return _ogg(data) if magic == b"OggS" else _flac(data)
        if magic == b".snd" and (size := int.from_bytes(data[8:12], "big")) < UNKNOWN_SIZE:
            _check_whole(size, data)
            return _joined([0, *_starts(rb"\.snd\0\0", data, size)], data)
        if magic == b"NIST":
            _nist(data)
        # ASF gives its size among its properties, unless their first flag says that it was streamed.
        if (at := data.find(ASF_PROPERTIES, 0, 1 << 16)) > 0 and not data[at + 88 : at + 89].strip(b"\2"):
            _check_whole(int.from_bytes(data[at + 40 : at + 48], "little"), data)
        # libsndfile reads MP3 too, but stops at an estimated length and clicks at each block's edge.
        return Layout() if magic in (b".snd", b"NIST") else Layout(())


def layout(path: Path) -> Layout:
    """Raises if the file is cut short."""
    status = path.stat()
    if not status.st_size:
        raise AudioError("the file is empty")
    return _layout(path.absolute(), (status.st_size, status.st_mtime_ns))


def check_mp3(file: BinaryIO, first_frame: int) -> None:
    """An encoder's summary stands in the frame before the first, and gives the stream's size. Not all write one."""
    position, end = file.tell(), file.seek(0, io.SEEK_END)
    start = file.seek(max(0, first_frame - 1500))
    summary = re.search(rb"(?:(?:Xing|Info)\0\0\0[\3\7\13\17]....|VBRI......)(....)", file.read(1500), re.DOTALL)
    file.seek(position)
    if summary and start + int.from_bytes(summary[1], "big") > end + SLACK_BYTES:
        raise AudioError("it is truncated")
