"""Masks on a spectrogram. Sizes are shares of an axis, so that one setting suits every front end.

A mask takes the window's mean value. torchaudio's masks draw from torch's global state, which threads would race for.
"""

from dataclasses import dataclass
from typing import Annotated

from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from zoo.augment.pipeline import Augmentation, Share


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
