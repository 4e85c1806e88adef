"""From a waveform to a backbone's input, on the CPU and in float32 wherever the network goes.

The built-in front ends take NumPy arrays. For `model.module()` and for an export they also take torch's tensors.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.arrays import framed, namespace, padded
from zoo.audio.cleanup import Cleanup
from zoo.audio.frames import WINDOW_S
from zoo.audio.normalize import normalized_stream, normalized_windows
from zoo.audio.sources import Wave
from zoo.audio.spectrum import hann
from zoo.audio.windows import TAIL_S, Fill, count_windows, filled, spans
from zoo.models.filterbank import Filterbank, decibels, htk_triangles, slaney_triangles

__all__ = ["Filterbank", "FrontEnd", "LogMel", "RealLength", "htk_triangles", "slaney_triangles"]


class FrontEnd:
    """Cuts audio into windows of `size` samples. This one passes them on as they are, for waveform networks.

    Without `window_s` the window is taken from the training clips, between `shortest_s` and `longest_s`.
    """

    shortest_s, longest_s = 1.0, 10.0
    shortest: int | None = None  # If given, a clip of at least that many samples is not filled up to the window.
    cleanup = Cleanup()
    keeps_time = False  # For a detector: windows have one length, each has its own gain, and none is pooled over time.
    cutoff_hz: float | None = None
    decibel: float | None = None  # What one adds to its output, if that is a log spectrogram.
    handcrafted: dict[str, Any] | None = None  # The options of librosa's features, if it computes those.

    def __init__(self, rate: int = 16_000, window_s: float | None = None, fill: Fill = "repeat") -> None:
        self.rate, self._fixed_s, self.fill = rate, window_s, fill
        self.set_window(window_s or self.longest_s)

    @property
    def input_rate(self) -> int:
        return self.cleanup.input_rate(self.rate)

    @property
    def window_s(self) -> float:
        return self.size / self.rate

    @property
    def least(self) -> int:
        """A clip of fewer samples is filled up to this many."""
        return self.shortest or self.size

    @property
    def normalizes_clips(self) -> bool:
        return self.cleanup.normalize and not self.keeps_time

    @property
    def filterbanks(self) -> list[Filterbank]:
        return [value for value in vars(self).values() if isinstance(value, Filterbank)]

    def set_window(self, seconds: float) -> None:
        self.size = self.hop = round(seconds * self.rate)

    def set_cutoff(self, hertz: float | None) -> None:
        """Its filterbanks then leave out whatever is higher."""
        self.cutoff_hz = hertz
        for bank in self.filterbanks:
            bank.set_cutoff(2 * hertz / self.rate if hertz else 1)

    def for_detector(self) -> "FrontEnd":
        self._fixed_s, self.shortest, self.fill, self.keeps_time = WINDOW_S, None, "repeat", True
        self.set_window(WINDOW_S)
        return self

    def window_for(self, clip_seconds: NDArray[np.float64]) -> float:
        """Long enough for nine clips in ten. Half-second steps let most folds agree, and share their features."""
        fitting = math.ceil(2 * (np.quantile(clip_seconds, 0.9) * self.cleanup.slow_down - TAIL_S)) / 2
        return self._fixed_s or min(max(fitting, self.shortest_s), self.longest_s)

    def windows_in(self, seconds: float) -> float:
        return sum(count_windows(round(seconds * self.input_rate), self.size, self.hop, self.rate))

    def cleaned(self, blocks: Iterable[Wave]) -> Iterable[Wave]:
        return self.cleanup(blocks, self.rate) if self.cleanup.changes_samples else blocks

    def stretches(self, blocks: Iterable[Wave], most: int) -> Iterator[Wave]:
        """A recording at `input_rate`, cleaned and cut into runs of at most `most` whole windows."""
        blocks = self.cleaned(blocks)
        blocks = normalized_stream(blocks, self.rate) if self.normalizes_clips else blocks
        for _, wave in spans(blocks, self.rate, self.size, self.hop, most):
            yield filled(wave, self.least, self.fill) if len(wave) < self.least else wave

    def transform(self, windows: Any) -> Any:
        """[windows, samples] to [windows, channels, bins, frames]. One of your own is always given a tensor."""
        return windows[:, None, None]

    def of_windows(self, windows: Any) -> Any:
        """`transform`, after a detector's level has been set."""
        if self.cleanup.normalize and self.keeps_time:
            windows = normalized_windows(windows, self.rate)
        if isinstance(windows, np.ndarray) and not self.transform.__module__.startswith("zoo."):
            import torch

            return self.transform(torch.tensor(windows)).numpy()
        return self.transform(windows)

    def __call__(self, stretch: Any) -> Any:
        return self.of_windows(framed(stretch, min(self.size, len(stretch)), self.hop))


class RealLength(FrontEnd):
    """For networks that take any length: a clip up to `window_s` is taken as it is, with nothing added."""

    def __init__(self, rate: int, window_s: float, least_s: float) -> None:
        super().__init__(rate, window_s)
        self.shortest = round(least_s * rate)

    def windows_in(self, seconds: float) -> float:
        return super().windows_in(seconds) * min(1, seconds * self.input_rate / self.size)


class LogMel(FrontEnd):
    """An image of 128 bands and 50 frames a second, with a channel for each frame length.

    It spans the 80 dB below its loudest point, scaled to [-2, 2], so a recording's level does not matter.
    """

    shortest_s = 1.5  # Inception needs 75 frames.
    decibel = 1 / 20

    def __init__(self, window_s: float | None = None, frames_ms: Sequence[int] = (50,), rate: int = 32_000) -> None:
        super().__init__(rate, window_s)
        self.banks: list[Filterbank] = []
        for length in (rate * ms // 1000 for ms in frames_ms):
            triangles = htk_triangles(128, 20, rate / 2, rate, max(2048, 1 << (length - 1).bit_length()))
            self.banks.append(Filterbank(hann(length), rate // 50, triangles / length**2))

    @property
    def filterbanks(self) -> list[Filterbank]:
        return self.banks

    def transform(self, windows: Any) -> Any:
        xp, channels = namespace(windows), []
        for bank in self.banks:
            margin = (len(bank.window) - bank.hop) // 2  # It centres the frames, so that the channels line up.
            channels.append(bank(padded(windows, margin, margin)))
        levels = decibels(xp.stack(channels, 1), 1e-14)
        top = xp.amax(levels, (1, 2, 3), keepdims=True).clip(min=-80)
        return (levels - top).clip(min=-80) / 20 + 2
