"""The level and bandwidth of a recording, measured alike in training and in inference."""

import math
from dataclasses import dataclass

import numpy as np

from zoo.audio.sources import Samples, peak

FFT_SIZE, FRAMES_A_BLOCK = 256, 128
# A band is missing where everything from there up is this far below the average of the spectrum beneath it.
MISSING_DB = 30
FIRST_BIN = 16  # Lower down, the skirt of one low tone would pass for the whole spectrum.


@dataclass
class Meter:
    """It is given a recording's blocks at their own rate. `rate` is the first block's, and 0 until then."""

    peak: float = 0.0
    rate: int = 0
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self._power = np.zeros(FFT_SIZE // 2 + 1)

    def add(self, block: Samples) -> Samples:
        """Returns the block, so that a stream can pass through."""
        loudest = peak(block.wave)
        if not len(block.wave) or not math.isfinite(loudest) or block.rate <= 0:  # The decoder refuses these.
            return block
        self.peak, self.rate = max(self.peak, loudest), self.rate or block.rate
        self.seconds += len(block.wave) / block.rate
        count = len(block.wave) // FFT_SIZE
        if count and block.rate == self.rate:
            frames = block.wave[: count * FFT_SIZE].reshape(count, FFT_SIZE)[:: math.ceil(count / FRAMES_A_BLOCK)]
            spectra = np.fft.rfft(frames * np.hanning(FFT_SIZE))
            self._power += np.square(np.abs(spectra)).sum(axis=0)
        return block

    @property
    def bandwidth_hz(self) -> float:
        """Where its sound ends: half its rate, or less if it was filtered or resampled from a lower rate."""
        decibels = 10 * np.log10(self._power + 1e-30)
        mean_below = decibels.cumsum() / np.arange(1, len(decibels) + 1)
        highest_above = np.maximum.accumulate(decibels[::-1])[::-1]
        missing = np.flatnonzero((mean_below - highest_above)[FIRST_BIN:] > MISSING_DB)
        return float(FIRST_BIN + missing[0]) * self.rate / FFT_SIZE if len(missing) else self.rate / 2
