"""Synthetic sounds. This needs no torch, so the audio tests also run beside sound-zoo-edge."""

from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000


def tone(hertz=440, seconds=1.0, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def noisy(hertz=440, seconds=1.0, seed=0):
    wave = tone(hertz, seconds)
    return wave + np.random.default_rng([seed, int(hertz)]).normal(0, 0.02, len(wave)).astype(np.float32)


def pitch(wave, rate=RATE):
    return np.abs(np.fft.rfft(wave)).argmax() * rate / len(wave)


def write(path, wave, rate=RATE, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate, **options)
    return path
