"""Changes to the waveform.

Stretching and shifting have two methods: our fast overlap-add, and audiomentations' Signalsmith stretcher, which is
cleaner on chords and clicks. audiomentations draws from global random state, which threads would race for, so each
value is drawn here and it is given a range of that one value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import soxr
from numpy.random import Generator
from pydantic import Field

from zoo.audio.sources import Wave
from zoo.augment.overlap_add import stretched
from zoo.augment.pipeline import Augmentation, Share
from zoo.errors import require

Rate = Annotated[float, Field(ge=0.25, le=4)]
Semitones = Annotated[float, Field(ge=-24, le=24)]
Decibels = Annotated[float, Field(ge=-100, le=100)]
Method = Literal["overlap_add", "signalsmith"]
# Both methods need several of their own blocks to work on.
SHORTEST_STRETCHED_S = 0.25


def _signalsmith(transform: str, amount: float, wave: Wave, rate: int, **options: bool) -> Wave:
    require("audiomentations", "method: signalsmith", "Run: pip install audiomentations. On Arm it needs a compiler.")
    import audiomentations

    # The stretcher reads an array's memory in order, whatever its strides.
    changed = getattr(audiomentations, transform)(amount, amount, p=1, **options)(np.ascontiguousarray(wave), rate)
    return np.ascontiguousarray(changed)


@dataclass(kw_only=True)
class TimeStretch(Augmentation):
    """A rate above 1 is faster. The clip keeps its length: it is cut, or starts again, to fit."""

    moves_sounds = True
    min_rate: Rate = 0.9
    max_rate: Rate = 1.2
    method: Method = "overlap_add"

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        if len(wave) < SHORTEST_STRETCHED_S * rate:
            return wave
        speed = rng.uniform(self.min_rate, self.max_rate)
        if self.method == "signalsmith":
            changed = _signalsmith("TimeStretch", speed, wave, rate, leave_length_unchanged=False)
        else:
            changed = stretched(wave, rate, round(len(wave) / speed))
        return np.resize(changed[rng.integers(max(len(changed) - len(wave), 0) + 1) :], len(wave))


@dataclass(kw_only=True)
class PitchShift(Augmentation):
    """Without `min_semitones`, the shift goes as far down as up."""

    max_semitones: Semitones = 2.0
    min_semitones: Semitones | None = None
    method: Method = "overlap_add"

    def __post_init__(self) -> None:
        self.min_semitones = -self.max_semitones if self.min_semitones is None else self.min_semitones
        super().__post_init__()

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        if len(wave) < SHORTEST_STRETCHED_S * rate:
            return wave
        semitones = rng.uniform(self.min_semitones or 0, self.max_semitones)
        if self.method == "signalsmith":
            return _signalsmith("PitchShift", semitones, wave, rate)
        longer = stretched(wave, rate, round(len(wave) * 2 ** (semitones / 12)))
        return np.resize(soxr.resample(longer, len(longer), len(wave), "MQ"), len(wave))


@dataclass(kw_only=True)
class TimeShift(Augmentation):
    """What leaves at one end comes back at the other."""

    moves_sounds = True
    p: Share = 1.0
    max_share: Share = 0.5

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        return np.roll(wave, round(len(wave) * rng.uniform(-self.max_share, self.max_share)))


@dataclass(kw_only=True)
class Gain(Augmentation):
    min_gain_db: Decibels = -12.0
    max_gain_db: Decibels = 12.0

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        return wave * np.float32(10 ** (rng.uniform(self.min_gain_db, self.max_gain_db) / 20))


def rms(wave: Wave) -> float:
    return float(np.sqrt(np.square(wave).mean())) if len(wave) else 0.0


def mixed(wave: Wave, noise: Wave, snr_db: float) -> Wave:
    return wave + noise * np.float32(rms(wave) / max(rms(noise), 1e-9) / 10 ** (snr_db / 20))


def filtered(wave: Wave, rate: int, gain: Callable[[Wave], Any]) -> Wave:
    """With a `gain` for each frequency in hertz, and no delay."""
    from scipy import fft

    size = fft.next_fast_len(len(wave) + rate // 20, real=True)
    return fft.irfft(fft.rfft(wave, size) * gain(fft.rfftfreq(size, 1 / rate).astype(np.float32)), size)[: len(wave)]


@dataclass(kw_only=True)
class Noise(Augmentation):
    """Above 100 Hz it falls by up to `max_slope_db` an octave: 0 is white, 3 pink and 6 brown."""

    min_snr_db: Decibels = 10.0
    max_snr_db: Decibels = 40.0
    max_slope_db: Annotated[float, Field(ge=0, le=24)] = 0.0

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        snr_db, noise = rng.uniform(self.min_snr_db, self.max_snr_db), rng.standard_normal(len(wave), np.float32)
        if self.max_slope_db:
            power = -rng.uniform(0, self.max_slope_db) / 6.02
            noise = filtered(noise, rate, lambda hertz: np.maximum(hertz / 100, 1) ** power)
        return mixed(wave, noise, snr_db)
