"""What runs a model's network, as the rest of inference sees it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.audio.decode import Recording
from zoo.audio.postprocessing import FrameScores
from zoo.audio.sources import Samples, Wave
from zoo.audio.windows import spans
from zoo.errors import AudioError, ZooError
from zoo.parallel import Item, Result, paired
from zoo.store.saved import ModelConfig

Vector = NDArray[np.float32]
WHOLE_S = 30  # A network takes about this much audio in one call.


class Output(NamedTuple):
    probabilities: Vector
    familiarity: float
    embedding: Vector | None = None


class WindowOutput(NamedTuple):
    """A detector's."""

    scores: FrameScores
    embedding: Vector


class Window(NamedTuple):
    first: int
    wave: Wave
    output: Output | AudioError


def stretches(waves: Iterable[Wave], rate: int, size: int, hop: int) -> Iterator[tuple[int, Wave]]:
    return spans(waves, rate, size, hop, max(1, WHOLE_S * rate // size))


class Backend:
    config: ModelConfig
    timeline_hop_s: float
    device = "cpu"
    accelerator: Any = None  # torch.cuda or torch.mps.
    # The size and hop of the backbone's own windows, if it can score many of those at once, from one spectrogram.
    own_windows: tuple[int, int] | None = None

    def across_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`map(work, items)`, where `work` runs the network."""
        raise NotImplementedError

    def module(self) -> Any:
        raise ZooError("An .onnx file has no torch module. Load the model that it was exported from.")

    def window(self, wave: Wave) -> WindowOutput:
        """A detector's outputs for one window. A shorter wave is repeated to fill it."""
        raise NotImplementedError

    def infer(self, recordings: Iterable[Recording]) -> Iterator[Output | AudioError]:
        """One result for each recording, in order, or the reason that there is none."""
        raise NotImplementedError

    def each_window(self, waves: Iterable[Wave]) -> Iterator[list[Output]]:
        """For each stretch of its own windows, in order, their results."""
        raise NotImplementedError

    def windows(self, waves: Iterable[Wave], size: int, hop: int) -> Iterator[Window]:
        """Each window of a stream, scored as a clip of its own."""
        given = self.config.sample_rate
        rate = round(given / self.config.cleaning.slow_down)
        if (size, hop) != self.own_windows:
            alone = paired(
                spans(waves, rate, size, hop), lambda cut: self.infer(Recording(Samples(w, given)) for _, w in cut)
            )
            return (Window(*span, output) for span, output in alone)
        together = paired(stretches(waves, rate, size, hop), lambda cut: self.each_window(w for _, w in cut))
        return (
            Window(first + i * hop, wave[i * hop :][:size], output)
            for (first, wave), results in together
            for i, output in enumerate(results)
        )
