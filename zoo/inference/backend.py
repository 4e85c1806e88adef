"""What runs a model's network, as the rest of inference sees it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.audio.decode import blocks
from zoo.audio.sources import Samples, Source, Wave, peak
from zoo.audio.windows import spans
from zoo.errors import AudioError
from zoo.parallel import paired
from zoo.store.saved import ModelConfig

Vector = NDArray[np.float32]


class Heard(NamedTuple):
    probabilities: Vector
    familiarity: float
    embedding: Vector | None = None


class Window(NamedTuple):
    first: int
    wave: Wave
    heard: Heard | AudioError


class Recording:
    """A source that notes its peak while it is read."""

    def __init__(self, source: Source) -> None:
        self.source, self.peak = source, 0.0

    def waves(self, rate: int) -> Iterator[Wave]:
        for block in blocks(self.source, rate):
            self.peak = max(self.peak, peak(block.wave))
            yield block.wave


class Backend:
    config: ModelConfig
    timeline_hop_s: float

    def hear(self, recordings: Iterable[Recording]) -> Iterator[Heard | AudioError]:
        """One result for each recording, in order, or the reason that there is none."""
        raise NotImplementedError

    def windows(self, waves: Iterable[Wave], size: int, hop: int) -> Iterator[Window]:
        """Each window of a stream, heard as a clip of its own."""
        rate = self.config.sample_rate
        results = paired(
            spans(waves, rate, size, hop), lambda all: self.hear(Recording(Samples(w, rate)) for _, w in all)
        )
        return (Window(*span, heard) for span, heard in results)
