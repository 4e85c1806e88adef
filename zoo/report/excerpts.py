"""Short stretches of audio as a picture and a sound that a page can hold."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import soundfile
import xxhash

from zoo.audio.decode import blocks, opening
from zoo.audio.sources import Segment
from zoo.errors import AudioError
from zoo.evaluation.held_out import HeldOut
from zoo.report.entries import Entry
from zoo.report.spectrogram import RATE, spectrogram
from zoo.store.digest import digest

MAX_SECONDS, WIDTH, HEIGHT = 10, 240, 96


@dataclass(frozen=True)
class Passage:
    """What to show: up to `seconds` from the start of a segment, `width` pixels wide.

    `file` is the digest that its file had in the run. Release 0.2.0 kept only `samples`, that of the segment's audio.
    """

    segment: Segment
    file: str
    samples: str
    with_sound: bool
    seconds: float = MAX_SECONDS
    width: int = WIDTH

    def part(self, start: float, seconds: float, width: int) -> "Passage":
        return replace(
            self, segment=replace(self.segment, start=start, end=start + seconds), seconds=seconds, width=width
        )


@dataclass(frozen=True)
class Excerpt:
    picture: str | None = None
    sound: str | None = None
    cut: bool = False
    fault: str = ""


def passage_of(run: Entry, held: HeldOut, row: int) -> Passage:
    segment = Segment(Path(run.data_root, held.paths[row]), *held.times(row), run.channel)
    return Passage(segment, str(held.files[row]) if len(held.files) else "", str(held.digests[row]), bool(run.audio))


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _samples_digest(segment: Segment) -> str:
    content = xxhash.xxh3_128()
    for block in blocks(segment):
        content.update(block.wave.data)
    return digest(content.hexdigest(), block.rate)


def excerpt(passage: Passage, digest_of: Callable[[Path], str]) -> Excerpt:
    samples, segment = round(passage.seconds * RATE), passage.segment
    try:
        if (digest_of(segment.path) != passage.file) if passage.file else _samples_digest(segment) != passage.samples:
            return Excerpt(fault="Its file has changed since the run, so it is not shown.")
        wave = opening(segment, RATE, samples + 1)
    except (AudioError, OSError):
        return Excerpt(fault="Its file cannot be read now.")
    start, picture, sound = wave[:samples], io.BytesIO(), io.BytesIO()
    spectrogram([start], len(start), passage.width, HEIGHT).save(picture, "JPEG", quality=85)
    if passage.with_sound:
        soundfile.write(sound, start.clip(-1, 1), RATE, format="MP3")
    playable = _address("audio/mpeg", sound) if passage.with_sound else None
    return Excerpt(_address("image/jpeg", picture), playable, len(start) < len(wave))
