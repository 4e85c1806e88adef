"""The mistakes that a model was surest of, each with a picture and its sound."""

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
class Mistake:
    name: str
    segment: Segment
    truth: str
    said: str
    confidence: float


@dataclass(frozen=True)
class Excerpt:
    picture: str
    sound: str | None
    cut: bool


def surest(held: HeldOut, root: Path, count: int) -> list[Mistake]:
    probabilities, decisions = held.probabilities[0], held.decisions[0]
    wrong = decisions != held.truth
    sureness = np.where(decisions, probabilities, 1 - probabilities if held.multi_label else 0)
    confidence = np.where(wrong, sureness, -1).max(axis=1)
    mistakes = []
    for row in np.argsort(-confidence, kind="stable")[: min(count, wrong.any(axis=1).sum())]:
        start, end = (None if np.isnan(time) else float(time) for time in (held.starts[row], held.ends[row]))
        name = str(held.paths[row]) + (f" from {start:g} s" if start is not None else "")
        names = held.names(held.truth[row]), held.names(decisions[row])
        mistakes.append(Mistake(name, Segment(root / held.paths[row], start, end), *names, float(confidence[row])))
    return mistakes


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def excerpt(segment: Segment, with_sound: bool) -> Excerpt | None:
    """The start of a clip, or None if its file has gone since the run."""
    try:
        wave = opening(segment, RATE, MAX_SECONDS * RATE + 1)
    except AudioError:
        return None
    start, picture, sound = wave[: MAX_SECONDS * RATE], io.BytesIO(), io.BytesIO()
    spectrogram([start], len(start), WIDTH, HEIGHT).save(picture, "JPEG", quality=85)
    if with_sound:
        soundfile.write(sound, start.clip(-1, 1), RATE, format="MP3")
    playable = _address("audio/mpeg", sound) if with_sound else None
    return Excerpt(_address("image/jpeg", picture), playable, len(start) < len(wave))
