"""Sounds from the user's own folder, added to a clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from zoo.audio.decode import read
from zoo.audio.sources import Segment, Wave
from zoo.augment.pipeline import Augmentation
from zoo.augment.waveform import Decibels, mixed


@dataclass(kw_only=True)
class Background(Augmentation):
    """A stretch of one of the recordings below `path`, repeated if it is shorter than the clip."""

    path: str
    min_snr_db: Decibels = 3.0
    max_snr_db: Decibels = 25.0

    def use(self, recordings: Sequence[tuple[Path, float]], slow_down: float = 1) -> None:
        """The files that the split allows, each with its length in seconds."""
        self._recordings, self._slow_down = recordings, slow_down

    def waveform(self, wave: Wave, rate: int, rng: Generator) -> Wave:
        (path, seconds), rate = (
            self._recordings[int(rng.integers(len(self._recordings)))],
            round(rate * self._slow_down),
        )
        length = min(max(len(wave) / rate, 0.1), seconds)
        start = rng.uniform(0, seconds - length)
        noise = np.resize(read(Segment(path, start, start + length), rate), len(wave))
        return mixed(wave, noise, rng.uniform(self.min_snr_db, self.max_snr_db))
