"""How loud a sound is to the ear: its A-weighted level, as IEC 61672 defines the curve."""

import math
from functools import lru_cache

import numpy as np

from zoo.audio.sources import Wave

POLES_HZ = np.array([20.6, 20.6, 107.7, 737.9, 12194.0, 12194.0])
FLOOR_DB = -120.0
FADE_S = 0.02  # An abrupt edge would spread a low hum over the frequencies that count most.


def _gain(hertz: Wave) -> Wave:
    """Of power, before it is scaled to 1 at 1 kHz."""
    return hertz**8 / np.prod(hertz**2 + POLES_HZ[:, None] ** 2, axis=0)


@lru_cache(maxsize=4)
def _weights(length: int, rate: int) -> tuple[Wave, Wave]:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 1
    fade = np.sin(np.pi / 2 * np.minimum(from_edge / (FADE_S * rate), 1)) ** 2
    # A transform of an awkward length would take longer than the model does.
    size = min(odd << max(((length - 1) // odd).bit_length(), 1) for odd in (1, 3, 5, 25, 125, 625))
    gain = _gain(np.fft.rfftfreq(size, 1 / rate)) / _gain(np.array([1000.0]))
    return fade.astype(np.float32), (4 * gain / (size * np.square(fade).sum())).astype(np.float32)


def a_weighted_power(wave: Wave, rate: int) -> float:
    """1 for a full-scale sine at 1 kHz, which is how microphones' data sheets count 0 dBFS."""
    fade, weights = _weights(len(wave), rate)
    spectrum = np.fft.rfft(wave * fade, 2 * (len(weights) - 1))
    return float((spectrum.real**2 + spectrum.imag**2) @ weights)


def decibels(power: float) -> float:
    return 10 * math.log10(max(power, 10 ** (FLOOR_DB / 10)))
