"""Changes to the waveform.

audiomentations draws from global random state, which threads would race for. So each value is drawn here, and it is
given a range of that one value.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from zoo.audio.sources import Wave
from zoo.augment.pipeline import Augmentation, Share

Rate = Annotated[float, Field(ge=0.25, le=4)]
Semitones = Annotated[float, Field(ge=-24, le=24)]
Decibels = Annotated[float, Field(ge=-100, le=100)]
# The stretcher works on blocks of 0.12 s, and returns silence for much less.
SHORTEST_STRETCHED_S = 0.25


@dataclass(kw_only=True)
class TimeStretch(Augmentation):
    """A rate above 1 is faster. The clip keeps its length: it is cut, or starts again, to fit."""

    min_rate: Rate = 0.9
    max_rate: Rate = 1.2

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        import audiomentations

        if len(wave) < SHORTEST_STRETCHED_S * rate:
            return wave
        speed = rng.uniform(self.min_rate, self.max_rate)
        stretched = audiomentations.TimeStretch(speed, speed, leave_length_unchanged=False, p=1)(wave, rate)
        return np.resize(stretched[rng.integers(max(len(stretched) - len(wave), 0) + 1) :], len(wave))


@dataclass(kw_only=True)
class PitchShift(Augmentation):
    """Without `min_semitones`, the shift goes as far down as up."""

    max_semitones: Semitones = 2.0
    min_semitones: Semitones | None = None

    def __post_init__(self) -> None:
        self.min_semitones = -self.max_semitones if self.min_semitones is None else self.min_semitones
        super().__post_init__()

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        import audiomentations

        if len(wave) < SHORTEST_STRETCHED_S * rate:
            return wave
        semitones = rng.uniform(self.min_semitones or 0, self.max_semitones)
        return audiomentations.PitchShift(semitones, semitones, p=1)(wave, rate)


@dataclass(kw_only=True)
class TimeShift(Augmentation):
    """What leaves at one end comes back at the other."""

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


@dataclass(kw_only=True)
class Noise(Augmentation):
    min_snr_db: Decibels = 10.0
    max_snr_db: Decibels = 40.0

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        level = np.sqrt(np.square(wave).mean()) / 10 ** (rng.uniform(self.min_snr_db, self.max_snr_db) / 20)
        return wave + np.float32(level) * rng.standard_normal(len(wave), np.float32)
