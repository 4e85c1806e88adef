"""Another room, and another microphone.

audiomentations' room simulator takes longer than a backbone does, and its filters draw from global random state.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from zoo.audio.sources import Wave
from zoo.augment.pipeline import Augmentation, Share
from zoo.augment.waveform import Decibels, Gain, Noise, filtered, rms

Seconds = Annotated[float, Field(ge=0.05, le=10)]
Hertz = Annotated[float, Field(ge=1, le=1_000_000)]
Order = Annotated[int, Field(ge=1, le=16)]
RIPPLE_HZ = np.geomspace(50, 16_000, 12)


def recorded(wave: Wave) -> Wave:
    """As a recorder of 16 bits keeps it."""
    return np.round(wave.clip(-1, 1) * 32768) / 32768


@dataclass(kw_only=True)
class Reverb(Augmentation):
    """The direct sound keeps its time, and the clip its level. `direct_db` is its energy over that of the room."""

    min_rt60_s: Seconds = 0.2
    max_rt60_s: Seconds = 1.2
    min_direct_db: Decibels = -10.0
    max_direct_db: Decibels = 10.0

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        from scipy import fft

        length = round(rate * rng.uniform(self.min_rt60_s, self.max_rt60_s))
        response = rng.standard_normal(length, np.float32) * np.logspace(0, -3, length, dtype=np.float32)
        response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(self.min_direct_db, self.max_direct_db) / 20)
        size = fft.next_fast_len(len(wave) + length, real=True)
        wet = fft.irfft(fft.rfft(wave, size) * fft.rfft(response, size), size)[: len(wave)]
        return wet * np.float32(rms(wave) / max(rms(wet), 1e-9))


@dataclass(kw_only=True)
class Filter(Augmentation):
    """A Butterworth band, with a response that strays by up to `max_ripple_db` within it."""

    min_highpass_hz: Hertz = 20.0
    max_highpass_hz: Hertz = 600.0
    min_lowpass_hz: Hertz = 2500.0
    max_lowpass_hz: Hertz = 16_000.0
    min_order: Order = 1
    max_order: Order = 8
    max_ripple_db: Annotated[float, Field(ge=0, le=60)] = 9.0

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        ranges = np.log([[self.min_highpass_hz, self.min_lowpass_hz], [self.max_highpass_hz, self.max_lowpass_hz]])
        (low, high), orders = np.exp(rng.uniform(*ranges)), rng.integers(self.min_order, self.max_order + 1, 2)
        ripple, grid = rng.uniform(-1, 1, len(RIPPLE_HZ)) * self.max_ripple_db, np.geomspace(1, rate / 2, 500)
        gains = 10 ** (np.interp(np.log(grid), np.log(RIPPLE_HZ), ripple) / 20)
        gains /= np.hypot(1, (low / grid) ** orders[0]) * np.hypot(1, (grid / high) ** orders[1])
        return filtered(wave, rate, lambda hertz: np.interp(hertz, grid, gains).astype(np.float32))


@dataclass(kw_only=True)
class Robust(Augmentation):
    """A sound's way through a room and its noise, a microphone and a recorder."""

    p: Share = 1.0

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        noise = Noise(p=0.6, min_snr_db=0, max_snr_db=30, max_slope_db=9)
        for step in (Reverb(), noise, Filter(p=0.7), Gain(p=0.7, min_gain_db=-30, max_gain_db=12)):
            wave = step.waveform(wave, rate, rng) if rng.random() < step.p else wave
        return recorded(wave)
