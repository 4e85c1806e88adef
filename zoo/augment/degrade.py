"""A clip as a worse recorder would have kept it: with a lower sample rate, or so much gain that it clips."""

import numpy as np
import soxr
from numpy.random import Generator

from zoo.audio.sources import Wave, peak
from zoo.augment.recording import recorded

RATES = (8000, 16_000, 22_050)
RESAMPLED_SHARE = 0.8
MIN_OVERLOAD_DB, MAX_OVERLOAD_DB = 6, 20


def degraded(wave: Wave, rate: int, highest_hz: float, rng: Generator) -> Wave:
    """`highest_hz` is the top of what the clip holds and the backbone takes in. The level stays as it was."""
    lower_rates = [lower for lower in RATES if lower / 2 < 0.8 * highest_hz]
    if lower_rates and rng.random() < RESAMPLED_SHARE:
        lower = int(rng.choice(lower_rates))
        padded = np.pad(wave, (0, rate // lower + 1))  # Each resampling rounds the length.
        narrow = soxr.resample(soxr.resample(padded, rate, lower), lower, rate)
        return narrow[: len(wave)]
    gain = np.float32(10 ** (rng.uniform(MIN_OVERLOAD_DB, MAX_OVERLOAD_DB) / 20) / max(peak(wave), 1e-6))
    return recorded(wave * gain) / gain
