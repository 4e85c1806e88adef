"""Where in frequency a recording's sound lies."""

from functools import cache

import numpy as np

from zoo.audio.sources import Wave
from zoo.audio.windows import filled

PITCH_FFT_SIZE = 256


@cache
def _hann(size: int) -> Wave:
    return np.hanning(size).astype(np.float32)


def power_spectrogram(wave: Wave, size: int, hop: int) -> Wave:
    """[frames, bins]"""
    from scipy.fft import rfft

    whole = wave if len(wave) >= size else filled(wave, size, "zeros")
    frames = np.lib.stride_tricks.sliding_window_view(whole, size)[::hop]
    return np.square(np.abs(rfft(frames * _hann(size), overwrite_x=True)))


def loudest_spectrum(wave: Wave) -> Wave:
    """[2, bins]: each frequency's highest and its mean power, up to half the wave's own rate."""
    power = power_spectrogram(wave, PITCH_FFT_SIZE, PITCH_FFT_SIZE)
    return np.stack([power.max(axis=0), power.mean(axis=0)])


def prominent_hz(spectrum: Wave, rate: int) -> float:
    """The strongest frequency above the rumble of wind and traffic, or 0 if none stands out of the noise there."""
    (loudest, mean), hertz = spectrum, np.fft.rfftfreq(PITCH_FFT_SIZE, 1 / rate)
    top = np.where(hertz > max(1000, 2 * hertz[1]), loudest, 0).argmax()
    return float(hertz[top]) if loudest[top] > max(100 * np.median(mean), 1e-3 * loudest.max()) else 0.0
