"""A clip as a worse recorder would have kept it: with a lower sample rate, so much gain that it clips, or a dropout."""

import numpy as np
import soxr
from numpy.random import Generator

from zoo.audio.sources import Wave, peak
from zoo.augment.recording import recorded

RATES = (8000, 16_000, 22_050)
DROPOUT_SHARE, RESAMPLED_SHARE = 0.25, 0.8
MIN_OVERLOAD_DB, MAX_OVERLOAD_DB = 6, 20
Pause = tuple[float, float]  # A stretch without events, from and to a share of the wave's length.


def _with_dropout(wave: Wave, pause: Pause, rng: Generator) -> Wave:
    """A part of the pause is digital silence, often from its start or to its end."""
    first, last = (len(wave) * np.interp(np.sort(rng.uniform(-0.3, 1.3, 2)), (0, 1), pause)).round().astype(int)
    return np.concatenate([wave[:first], np.zeros(last - first, np.float32), wave[last:]])


def degraded(wave: Wave, rate: int, highest_hz: float, rng: Generator, pause: Pause | None = None) -> Wave:
    """`highest_hz` is the top of what the clip holds and the backbone takes in. The level stays as it was.

    A detector's window has a `pause`. It learns there that background which follows silence is no event. It is never
    clipped, which would flatten the onsets that part touching events.
    """
    lower_rates = [lower for lower in RATES if lower / 2 < 0.8 * highest_hz]
    if pause and (not lower_rates or rng.random() < DROPOUT_SHARE):
        return _with_dropout(wave, pause, rng)
    if lower_rates and (pause or rng.random() < RESAMPLED_SHARE):
        lower = int(rng.choice(lower_rates))
        padded = np.pad(wave, (0, rate // lower + 1))  # Each resampling rounds the length.
        narrow = soxr.resample(soxr.resample(padded, rate, lower), lower, rate)
        return narrow[: len(wave)]
    gain = np.float32(10 ** (rng.uniform(MIN_OVERLOAD_DB, MAX_OVERLOAD_DB) / 20) / max(peak(wave), 1e-6))
    return recorded(wave * gain) / gain
