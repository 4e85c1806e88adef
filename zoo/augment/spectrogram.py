"""Changes to a spectrogram. Sizes are shares of an axis, so that one setting suits every front end.

A mask takes the window's mean value. torchaudio's masks draw from torch's global state, which threads would race for.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from zoo.augment.pipeline import Augmentation, Share

RIPPLES = 4


def _band(size: int, share: float, rng: Generator) -> slice:
    width = min(int(size * share), size)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)


@dataclass(kw_only=True)
class SpecAugment(Augmentation):
    """The defaults are AST's for ESC-50: up to 24 of 128 bins, and 96 of 512 frames."""

    p: Share = 1.0
    max_freq_share: Share = 0.1875
    max_time_share: Share = 0.1875
    masks: Annotated[int, Field(ge=1, le=100)] = 1

    def spectrogram(self, image: Tensor, rng: Generator) -> Tensor:
        mean, (_, bins, frames) = image.mean(), image.shape
        for _ in range(self.masks):
            image[:, _band(bins, rng.uniform(0, self.max_freq_share), rng)] = mean
            image[:, :, _band(frames, rng.uniform(0, self.max_time_share), rng)] = mean
        return image


@dataclass(kw_only=True)
class RandomErase(Augmentation):
    min_area: Share = 0.02
    max_area: Share = 0.25

    def spectrogram(self, image: Tensor, rng: Generator) -> Tensor:
        side, aspect = rng.uniform(self.min_area, self.max_area) ** 0.5, 2 ** rng.uniform(-0.8, 0.8)
        _, bins, frames = image.shape
        # A waveform has one bin, so there the area is all taken from time.
        height, width = (side * aspect, side / aspect) if bins > 1 else (1, side**2)
        image[:, _band(bins, height, rng), _band(frames, width, rng)] = image.mean()
        return image


def _sampled(image: Tensor, axis: int, places: NDArray[np.float64]) -> Tensor:
    """By linear interpolation. After the last place comes the first again."""
    before, size = torch.from_numpy(np.floor(places).astype(int)), image.shape[axis]
    shares = torch.from_numpy(places % 1).float().reshape(-1, *[1] * (image.ndim - 1 - axis))
    return image.index_select(axis, before % size).lerp_(image.index_select(axis, (before + 1) % size), shares)


@dataclass(kw_only=True)
class Warp(Augmentation):
    """Stretches or squeezes both axes, as another voice or pace would, and rotates the window in time."""

    moves_sounds = True
    p: Share = 1.0
    max_freq_share: Annotated[float, Field(ge=0, le=0.5)] = 0.12
    max_time_share: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    max_shift_share: Share = 0.5

    def spectrogram(self, image: Tensor, rng: Generator) -> Tensor:
        _, bins, frames = image.shape
        freq, time, shift = rng.uniform(-1, 1, 3) * (self.max_freq_share, self.max_time_share, self.max_shift_share)
        image = _sampled(image, 1, np.minimum(np.arange(bins) * (1 + freq), bins - 1))
        return _sampled(image, 2, np.arange(frames) * (1 + time) + frames * shift)


@dataclass(kw_only=True)
class Equaliser(Augmentation):
    """Another level, and a smooth frequency response: cosines over the bands, each of up to `max_ripple_db`."""

    in_decibels = True
    p: Share = 1.0
    max_gain_db: Annotated[float, Field(ge=0, le=60)] = 6.0
    max_ripple_db: Annotated[float, Field(ge=0, le=60)] = 4.0

    def spectrogram(self, image: Tensor, rng: Generator) -> Tensor:
        amplitudes = rng.uniform(-1, 1, 1 + RIPPLES) * [self.max_gain_db, *[self.max_ripple_db] * RIPPLES]
        curve = np.cos(np.outer(np.linspace(0, np.pi, image.shape[1]), np.arange(1 + RIPPLES))) @ amplitudes
        floor = image.min()  # What lies there is silence, which no gain would raise.
        return torch.where(image > floor, (image + torch.from_numpy(curve).float()[:, None]).clamp(min=floor), image)
