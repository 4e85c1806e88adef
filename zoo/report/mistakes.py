"""The mistakes that a model was surest of, each with a picture and its sound."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from zoo.audio.decode import blocks
from zoo.audio.sources import Segment, Wave
from zoo.errors import AudioError
from zoo.evaluation.held_out import HeldOut

RATE, MAX_SECONDS = 22_050, 10
WIDTH, HEIGHT, FFT_SIZE = 240, 96, 1024
DARK_TO_BRIGHT = np.array([(10, 12, 35), (70, 25, 110), (185, 55, 100), (248, 145, 50), (252, 245, 180)])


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


def _spectrogram(wave: Wave) -> Image.Image:
    """70 dB of level, on a frequency axis that widens the low end as hearing does."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave, FFT_SIZE // 2), FFT_SIZE)
    chosen = frames[np.linspace(0, len(frames) - 1, WIDTH).astype(int)]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(chosen * np.hanning(FFT_SIZE))) + 1e-6)
    rows = decibels.T[(np.geomspace(FFT_SIZE / 2 + 30, 31, HEIGHT) - 30).astype(int)]
    level = np.clip((rows - max(rows.max(), -40)) / 70 + 1, 0, 1) * (len(DARK_TO_BRIGHT) - 1)
    channels = [np.interp(level, range(len(DARK_TO_BRIGHT)), channel) for channel in DARK_TO_BRIGHT.T]
    return Image.fromarray(np.dstack(channels).astype(np.uint8))


def excerpt(segment: Segment, with_sound: bool) -> Excerpt | None:
    """The start of a clip, or None if its file has gone since the run."""
    wave = np.zeros(0, np.float32)
    try:
        for block in blocks(segment, RATE):
            if len(wave := np.concatenate([wave, block.wave])) > MAX_SECONDS * RATE:
                break
    except AudioError:
        return None
    start, picture, sound = wave[: MAX_SECONDS * RATE], io.BytesIO(), io.BytesIO()
    _spectrogram(start).save(picture, "JPEG", quality=85)
    if with_sound:
        soundfile.write(sound, start.clip(-1, 1), RATE, format="MP3")
    playable = _address("audio/mpeg", sound) if with_sound else None
    return Excerpt(_address("image/jpeg", picture), playable, len(start) < len(wave))
