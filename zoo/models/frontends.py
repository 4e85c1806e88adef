"""From a waveform to a backbone's input.

A front end is not a torch module, so it stays on the CPU and in float32 wherever the network goes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from zoo.audio.cleanup import Cleanup
from zoo.audio.normalize import normalized_stream, normalized_windows
from zoo.audio.sources import Wave
from zoo.audio.windows import TAIL_S, Fill, count_windows, filled, spans
from zoo.models.staged_fft import band_energies, frames_of


class FrontEnd:
    """Cuts audio into windows of `size` samples. This one passes them on as they are, for waveform networks.

    Without `window_s` the window is taken from the training clips, between `shortest_s` and `longest_s`.
    """

    shortest_s, longest_s = 1.0, 10.0
    shortest: int | None = None  # If given, a clip of at least that many samples is not filled up to the window.
    cleanup = Cleanup()
    windows_alone = False  # Whether `cleanup.normalize` gives each window its own gain, and not the clip one.
    cutoff_hz: float | None = None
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

    def set_window(self, seconds: float) -> None:
        self.size = self.hop = round(seconds * self.rate)

    def fix_window(self, seconds: float) -> None:
        """Every window is then this long, and a shorter clip is repeated to fill it."""
        self._fixed_s, self.shortest, self.fill = seconds, None, "repeat"
        self.set_window(seconds)

    @property
    def filterbanks(self) -> list["Filterbank"]:
        return [value for value in vars(self).values() if isinstance(value, Filterbank)]

    def set_cutoff(self, hertz: float | None) -> None:
        """Its filterbanks then leave out whatever is higher."""
        self.cutoff_hz = hertz
        for bank in self.filterbanks:
            bank.set_cutoff(2 * hertz / self.rate if hertz else 1)

    def window_for(self, clip_seconds: NDArray[np.float64]) -> float:
        """Long enough for nine clips in ten. Half-second steps let most folds agree, and share their features."""
        fitting = math.ceil(2 * (np.quantile(clip_seconds, 0.9) * self.cleanup.slow_down - TAIL_S)) / 2
        return self._fixed_s or min(max(fitting, self.shortest_s), self.longest_s)

    def windows_in(self, seconds: float) -> float:
        return sum(count_windows(round(seconds * self.input_rate), self.size, self.hop, self.rate))

    @property
    def normalizes_clips(self) -> bool:
        return self.cleanup.normalize and not self.windows_alone

    @property
    def least(self) -> int:
        """A clip of fewer samples is filled up to this many."""
        return self.shortest or self.size

    def transform(self, windows: Tensor) -> Tensor:
        """[windows, samples] to [windows, channels, bins, frames]."""
        return windows[:, None, None]

    def of_windows(self, windows: Tensor) -> Tensor:
        """`transform`, after a detector's level has been set."""
        is_normalized = self.cleanup.normalize and self.windows_alone
        return self.transform(normalized_windows(windows, self.rate) if is_normalized else windows)

    def __call__(self, wave: Tensor) -> Tensor:
        return self.of_windows(wave.unfold(0, min(self.size, len(wave)), self.hop))

    def inputs(self, blocks: Iterable[Wave], most: int) -> Iterator[Tensor]:
        """A recording as the network's input, at most `most` windows at a time."""
        blocks = self.cleanup(blocks, self.rate) if self.cleanup.changes_samples else blocks
        blocks = normalized_stream(blocks, self.rate) if self.normalizes_clips else blocks
        for _, wave in spans(blocks, self.rate, self.size, self.hop, most):
            yield self(torch.from_numpy(filled(wave, self.least, self.fill)))


class RealLength(FrontEnd):
    """For networks that take any length: a clip up to `window_s` is taken as it is, with nothing added."""

    def __init__(self, rate: int, window_s: float, least_s: float) -> None:
        super().__init__(rate, window_s)
        self.shortest = round(least_s * rate)

    def windows_in(self, seconds: float) -> float:
        return super().windows_in(seconds) * min(1, seconds * self.input_rate / self.size)


@dataclass
class Filterbank:
    """Band energies of whole frames. `bank` is [FFT bins, bands]; `shaping` is any linear filter of a frame."""

    window: Tensor
    hop: int
    bank: Tensor
    magnitude: bool = False
    shaping: Callable[[Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        self._whole = self.bank
        self.set_cutoff(1)

    def set_cutoff(self, share: float) -> None:
        """As a share of the Nyquist frequency."""
        self.bank = self._whole * (torch.linspace(0, 1, len(self._whole)) <= share)[:, None]
        self._triangles = self.bank.numpy()  # While a model is being exported, tensors have no values to read.

    def _shaped(self, frames: Tensor) -> Tensor:
        return self.shaping(frames) if self.shaping else frames

    def __call__(self, waves: Tensor) -> Tensor:
        """[waves, samples] to [waves, bands, frames]."""
        if torch.compiler.is_exporting():
            frames = self._shaped(frames_of(waves, len(self.window), self.hop).mT).mT
            return band_energies(frames * self.window[:, None], self._triangles, self.magnitude)
        frames = self._shaped(waves.unfold(-1, len(self.window), self.hop))
        spectrum = torch.fft.rfft(frames * self.window, n=2 * (len(self.bank) - 1))
        power = spectrum.real.square() + spectrum.imag.square()
        return ((power.sqrt_() if self.magnitude else power) @ self.bank).mT


def htk_triangles(bands: int, low_hz: float, high_hz: float, rate: int, fft_size: int) -> Tensor:
    """[FFT bins, bands] of triangles that are straight on the mel scale, as in TensorFlow and Kaldi."""
    low, high = 1127 * np.log1p(np.array([low_hz, high_hz]) / 700)
    mels = 1127 * np.log1p(np.fft.rfftfreq(fft_size, 1 / rate) / 700)
    centres, width = np.linspace(low, high, bands + 2, retstep=True)
    return torch.tensor(np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / width), dtype=torch.float32)


def slaney_triangles(bands: int, rate: int, fft_size: int) -> Tensor:
    """[FFT bins, bands], as in librosa."""
    from torchaudio.functional import melscale_fbanks

    return melscale_fbanks(fft_size // 2 + 1, 0, rate / 2, bands, rate, norm="slaney", mel_scale="slaney")


class LogMel(FrontEnd):
    """An image of 128 bands and 50 frames a second, with a channel for each frame length.

    It spans the 80 dB below its loudest point, scaled to [-2, 2], so a recording's level does not matter.
    """

    shortest_s = 1.5  # Inception needs 75 frames.

    def __init__(self, window_s: float | None = None, frames_ms: Sequence[int] = (50,), rate: int = 32_000) -> None:
        super().__init__(rate, window_s)
        self.banks: list[Filterbank] = []
        for length in (rate * ms // 1000 for ms in frames_ms):
            triangles = htk_triangles(128, 20, rate / 2, rate, max(2048, 1 << (length - 1).bit_length()))
            self.banks.append(Filterbank(torch.hann_window(length), rate // 50, triangles / length**2))

    @property
    def filterbanks(self) -> list[Filterbank]:
        return self.banks

    def transform(self, windows: Tensor) -> Tensor:
        # Padding centres the frames, so that channels of different frame lengths line up.
        power = [bank(functional.pad(windows, [(len(bank.window) - bank.hop) // 2] * 2)) for bank in self.banks]
        decibels = 10 * torch.stack(power, dim=1).clamp(min=1e-14).log10()
        top = decibels.amax(dim=(1, 2, 3), keepdim=True).clamp(min=-80)
        return (decibels - top).clamp(min=-80) / 20 + 2
