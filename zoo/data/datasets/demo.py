"""Synthetic urban-like sounds, for trying the zoo without a download."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field

from zoo.data.clips import Clip, Dataset
from zoo.errors import Finding
from zoo.store.atomic import replacing
from zoo.store.digest import file_digest
from zoo.store.places import cache_dir

RATE, SECONDS, FOLDS = 16_000, 2, 5
Signal = NDArray[np.float64]


def _tone(hertz: Signal, harmonics: int) -> Signal:
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return np.sum([np.sin(k * phase) / k for k in range(1, harmonics + 1)], axis=0)


def _siren(t: Signal, rng: Generator) -> Signal:
    sweep = np.sin(2 * np.pi * (rng.uniform(0.3, 3) * t + rng.random()))
    return _tone(rng.uniform(600, 1100) * (1 + rng.uniform(0.05, 0.35) * sweep), 3)


def _horn(t: Signal, rng: Generator) -> Signal:
    pitch, onset = np.full_like(t, rng.uniform(300, 600)), rng.uniform(0, 1)
    return (_tone(pitch, 8) + _tone(1.25 * pitch, 8)) * ((t > onset) & (t < onset + rng.uniform(0.2, 1)))


def _engine(t: Signal, rng: Generator) -> Signal:
    return _tone(rng.uniform(25, 70) * (1 + rng.uniform(-0.05, 0.1) * t), 14) * (1 + 0.3 * rng.normal(size=len(t)))


def _jackhammer(t: Signal, rng: Generator) -> Signal:
    return rng.normal(size=len(t)) * np.exp(-rng.uniform(3, 9) * (rng.uniform(9, 28) * t % 1))


def _bird(t: Signal, rng: Generator) -> Signal:
    cycle = (rng.uniform(2, 7) * t + rng.random()) % 1
    return _tone(rng.uniform(2200, 4200) * (1 + rng.uniform(-0.6, 0.9) * cycle), 1) * (cycle < rng.uniform(0.2, 0.5))


SOUNDS: dict[str, Callable[[Signal, Generator], Signal]] = {
    "bird": _bird,
    "car_horn": _horn,
    "engine": _engine,
    "jackhammer": _jackhammer,
    "siren": _siren,
}


def _scene(label: str, take: int) -> Signal:
    """The sound, a quieter one of another class, and a street's hiss."""
    rng = np.random.default_rng([list(SOUNDS).index(label), take])
    t = np.arange(RATE * SECONDS) / RATE
    other = rng.choice([name for name in SOUNDS if name != label])
    layers = SOUNDS[label](t, rng), SOUNDS[other](t, rng), rng.normal(size=len(t))
    levels_db = 0, rng.uniform(-40, -12), rng.uniform(-30, -3)
    scene = np.sum([x / x.std() * 10 ** (db / 20) for x, db in zip(layers, levels_db, strict=True)], axis=0)
    return scene / np.abs(scene).max() * rng.uniform(0.1, 0.9)


def demo(*, clips_per_class: Annotated[int, Field(ge=FOLDS, le=10_000)] = 40) -> Dataset:
    root = cache_dir() / "datasets" / f"demo-{file_digest(Path(__file__))[:8]}"
    clips = []
    for label in SOUNDS:
        for take in range(clips_per_class):
            clips.append(Clip(f"{label}/{take}.wav", (label,), fold=str(take % FOLDS + 1)))
            if not (file := root / clips[-1].path).exists():
                with replacing(file) as draft:
                    soundfile.write(draft, _scene(label, take), RATE, format="WAV")
    warning = Finding("The demo sounds are synthetic. Scores on them say nothing about real recordings.")
    return Dataset("demo", root, clips, "Apache-2.0", "{}-fold", [warning], synthetic=True, curated=True)
