"""Where in frequency a recording's sound lies."""

from functools import cache

import numpy as np

from zoo.arrays import framed
from zoo.audio.sources import Wave
from zoo.audio.windows import filled

PITCH_FFT_SIZE = 256
LOW_HZ = 100  # Below this a backbone has a band or two at most.
LOW_RATE = 1000  # At about this rate the bins are 4 Hz apart.


@cache
def hann(length: int, periodic: bool = True) -> Wave:
    return np.hanning(length + periodic)[:length].astype(np.float32)


def magnitude_spectra(frames: Wave, window: Wave, size: int, bins: int | None = None) -> Wave:
    """The first `bins` of the last axis, under the `window`, and padded to `size`."""
    windowed = np.zeros((*frames.shape[:-1], size), np.float32)
    np.multiply(frames, window * np.float32(size), out=windowed[..., : len(window)])
    # NumPy keeps to float32, at twice the speed, only where it has to divide by the size.
    return np.abs(np.fft.rfft(windowed, norm="forward")[..., :bins])


def power_spectrogram(wave: Wave, size: int, hop: int) -> Wave:
    """[frames, bins]"""
    whole = wave if len(wave) >= size else filled(wave, size, "zeros")
    frames = framed(whole, size, hop)
    return np.square(magnitude_spectra(frames, hann(size, periodic=False), size))


def loudest_spectrum(wave: Wave) -> Wave:
    """[2, bins]: each frequency's highest and its mean power, up to half the wave's own rate."""
    power = power_spectrogram(wave, PITCH_FFT_SIZE, PITCH_FFT_SIZE)
    return np.stack([power.max(axis=0), power.mean(axis=0)])


def prominent_hz(spectrum: Wave, rate: int) -> float:
    """The strongest frequency above the rumble of wind and traffic, or 0 if none stands out of the noise there."""
    (loudest, mean), hertz = spectrum, np.fft.rfftfreq(PITCH_FFT_SIZE, 1 / rate)
    top = np.where(hertz > max(1000, 2 * hertz[1]), loudest, 0).argmax()
    return float(hertz[top]) if loudest[top] > max(100 * np.median(mean), 1e-3 * loudest.max()) else 0.0


def low_rate(rate: int) -> float:
    return rate / max(rate // LOW_RATE, 1)


def low_spectrum(wave: Wave, rate: int) -> Wave:
    """`loudest_spectrum` at `low_rate`, which is reached by averaging runs of samples."""
    run = max(rate // LOW_RATE, 1)
    whole = filled(wave, run, "zeros") if len(wave) < run else wave[: len(wave) // run * run]
    means = np.einsum("ij->i", whole.reshape(-1, run)) / np.float32(run)
    return loudest_spectrum(means - means.mean())


def prominent_low_hz(low: Wave, spectrum: Wave, rate: int) -> float:
    """The frequency of a sound under LOW_HZ that is 10 dB over all else, or 0 if there is none.

    Hum is steady, and rumble is as strong an octave lower, so neither counts.
    """
    (loudest, mean), hertz = low, np.fft.rfftfreq(PITCH_FFT_SIZE, 1 / low_rate(rate))
    top = int(loudest.argmax())
    if top < 3 or hertz[top] >= LOW_HZ or loudest[top] < 2 * mean[top]:
        return 0.0
    beyond = np.fft.rfftfreq(PITCH_FFT_SIZE, 1 / rate) > max(hertz[-1] / 2, LOW_HZ, 2 * rate / PITCH_FFT_SIZE)
    higher = max(loudest[hertz > LOW_HZ].max(initial=0), spectrum[0, beyond].max(initial=0))
    lower = loudest[: top // 2 + 1].min()
    return float(hertz[top]) if loudest[top] > 10 * max(higher, lower) else 0.0
