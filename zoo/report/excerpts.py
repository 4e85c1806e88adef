"""Short stretches of audio as a picture and a sound that a page can hold."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from zoo.audio.decode import opening
from zoo.audio.sources import Segment
from zoo.errors import AudioError
from zoo.evaluation.held_out import HeldOut
from zoo.report.spectrogram import RATE, spectrogram

MAX_SECONDS, WIDTH, HEIGHT = 10, 240, 96


@dataclass(frozen=True)
class Passage:
    """What to show: up to `seconds` from the start of a segment, `width` pixels wide."""

    segment: Segment
    seconds: float = MAX_SECONDS
    width: int = WIDTH


@dataclass(frozen=True)
class Excerpt:
    picture: str
    sound: str | None
    cut: bool


def segment_of(held: HeldOut, root: Path, row: int) -> Segment:
    start, end = (None if np.isnan(time) else float(time) for time in (held.starts[row], held.ends[row]))
    return Segment(root / held.paths[row], start, end)


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def excerpt(passage: Passage, with_sound: bool) -> Excerpt | None:
    """None if its file has gone since the run."""
    samples = round(passage.seconds * RATE)
    try:
        wave = opening(passage.segment, RATE, samples + 1)
    except AudioError:
        return None
    start, picture, sound = wave[:samples], io.BytesIO(), io.BytesIO()
    spectrogram([start], len(start), passage.width, HEIGHT).save(picture, "JPEG", quality=85)
    if with_sound:
        soundfile.write(sound, start.clip(-1, 1), RATE, format="MP3")
    playable = _address("audio/mpeg", sound) if with_sound else None
    return Excerpt(_address("image/jpeg", picture), playable, len(start) < len(wave))
