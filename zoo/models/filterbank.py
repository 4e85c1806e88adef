"""From waveforms to the energies of frequency bands."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.arrays import Array, framed, like, namespace
from zoo.audio.spectrum import magnitude_spectra

NEPERS_PER_DB = math.log(10) / 20  # What a decibel adds to the natural logarithm of a magnitude.
BANDS_AT_ONCE = 16  # So few neighbouring bands cover few bins, and their product skips the rest.


@dataclass
class Filterbank:
    """Band energies of whole frames. `bank` is [FFT bins, bands]; `shaping` is any linear filter of a frame."""

    window: Any
    hop: int
    bank: Any
    magnitude: bool = False
    shaping: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        self.window, self._whole = np.asarray(self.window, np.float32), np.asarray(self.bank, np.float32)
        self._size = 2 * (len(self._whole) - 1)
        self.set_cutoff(1)

    def set_cutoff(self, share: float) -> None:
        """As a share of the Nyquist frequency."""
        self.bank = self._whole.copy()
        self.bank[math.floor(share * self._size / 2 + 1e-6) + 1 :] = 0
        self._blocks = []
        for first in range(0, self.bank.shape[1], BANDS_AT_ONCE):
            block = self.bank[:, first : first + BANDS_AT_ONCE]
            used = np.flatnonzero(block.any(axis=1))
            bins = slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(1)
            self._blocks.append((bins, np.ascontiguousarray(block[bins].T)))

    def _shaped(self, frames: Any) -> Any:
        return self.shaping(frames) if self.shaping else frames

    def _energies_of_array(self, waves: Array) -> Array:
        frames = self._shaped(framed(waves, len(self.window), self.hop))
        spectra = magnitude_spectra(frames, self.window, self._size, max(bins.stop for bins, _ in self._blocks))
        return (spectra if self.magnitude else np.square(spectra, out=spectra)).mT

    def _energies_of_tensor(self, waves: Any) -> Any:
        from zoo.models.networks.staged_fft import frames_of, power_spectra

        frames = self._shaped(frames_of(waves, len(self.window), self.hop).mT).mT
        power = power_spectra(frames * like(self.window, frames)[:, None], self._size)
        return power.sqrt() if self.magnitude else power

    def __call__(self, waves: Any) -> Any:
        """[waves, samples] to [waves, bands, frames], as an array or as a tensor."""
        energies = self._energies_of_array(waves) if isinstance(waves, np.ndarray) else self._energies_of_tensor(waves)
        return namespace(waves).concatenate([like(block, waves) @ energies[:, bins] for bins, block in self._blocks], 1)


def decibels(power: Any, floor: float) -> Any:
    return 10 * namespace(power).log10(power.clip(min=floor))


def within_range(levels: Any, below_top: float) -> Any:
    """[waves, bands, frames], raised to at most `below_top` under each wave's highest level."""
    xp = namespace(levels)
    return xp.maximum(levels, xp.amax(levels, (1, 2), keepdims=True) - below_top)


def htk_mels(hertz: Any) -> Any:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


def htk_triangles(bands: int, low_hz: float, high_hz: float, rate: int, fft_size: int) -> Array:
    """[FFT bins, bands] of triangles that are straight on the mel scale, as in TensorFlow and Kaldi."""
    mels = htk_mels(np.fft.rfftfreq(fft_size, 1 / rate))
    centres, width = np.linspace(htk_mels(low_hz), htk_mels(high_hz), bands + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / width).astype(np.float32)


def triangles(corners_hz: Any, rate: int, fft_size: int) -> Array:
    """[FFT bins, bands] of triangles that are straight in hertz, each over three neighbouring corners."""
    distances, widths = np.fft.rfftfreq(fft_size, 1 / rate)[:, None] - corners_hz, np.diff(corners_hz)
    rising, falling = distances[:, :-2] / widths[:-1], -distances[:, 2:] / widths[1:]
    return np.minimum(rising, falling).clip(min=0).astype(np.float32)


def slaney_triangles(bands: int, rate: int, fft_size: int) -> Array:
    """[FFT bins, bands], as in librosa: of equal area, on a scale that is linear up to 15 mels at 1 kHz."""
    step = math.log(6.4) / 27
    mels = np.linspace(0, 15 + math.log(rate / 2000) / step, bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    return (triangles(corners, rate, fft_size) * 2 / (corners[2:] - corners[:-2])).astype(np.float32)
