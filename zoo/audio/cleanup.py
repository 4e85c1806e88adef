"""Optional clean-up of a recording. It is saved with a model, and applied wherever that model is used."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from zoo.audio.sources import Wave
from zoo.errors import require
from zoo.registry import Strict

# Each step looks at a whole clip, or at this much of a long recording at a time.
PIECE_S = 30
SILENCE_FRAME_S, SILENCE_BELOW_DB = 0.025, 30


def spectral_gate(wave: Wave) -> Wave:
    """Turns down, by up to 20 dB, whatever stays near the noise floor of its frequency."""
    require("scipy", "This model's spectral gate", "Run: pip install scipy")
    from scipy.ndimage import median_filter, uniform_filter
    from scipy.signal import istft, stft

    spectrum = stft(np.pad(wave, (0, 512)), nperseg=512)[2]
    level = np.abs(spectrum)
    # The median across neighbouring frequencies keeps a steady tone from being taken for the floor.
    floor = median_filter(np.quantile(level, 0.25, axis=1), 31, mode="mirror")[:, None]
    gain = np.maximum(uniform_filter(level, 3) > 3 * floor, np.float32(0.1))
    return istft(spectrum * uniform_filter(gain, (1, 3)), nperseg=512)[1][: len(wave)].astype(np.float32)


def min_max(wave: Wave) -> Wave:
    spread = np.ptp(wave)
    return 2 * (wave - wave.min()) / spread - 1 if spread > 1e-6 else wave


def audible(wave: Wave, rate: int) -> NDArray[np.bool_]:
    """For each sample, whether its frame is within SILENCE_BELOW_DB of the loudest."""
    size = round(SILENCE_FRAME_S * rate)
    power = np.pad(wave, (0, -len(wave) % size), mode="edge").reshape(-1, size).var(axis=1)
    return (power >= power.max() / 10 ** (SILENCE_BELOW_DB / 10)).repeat(size)[: len(wave)]


def _pieces(blocks: Iterable[Wave], size: int) -> Iterator[Wave]:
    """The last piece takes the remainder, so that no scrap is judged on its own."""
    held = np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) >= 2 * size:
            yield held[:size]
            held = held[size:]
    yield held


class Cleanup(Strict):
    """The steps run in this order. A `slow_down` under 1 speeds up. A clip that ends before `start_s` is kept whole."""

    slow_down: float = Field(default=1.0, ge=0.005, le=100)
    spectral_gate: bool = False
    min_max: bool = False
    remove_silence: bool = False
    start_s: float = Field(default=0.0, ge=0, lt=PIECE_S)
    duration_s: Annotated[float, Field(ge=0.01)] | None = None
    normalize: bool = False  # Level and band, in the backbone's front end. A recipe's default is true.

    @field_validator("slow_down")
    @classmethod
    def _in_thousandths(cls, factor: float) -> float:
        """A low input rate that had to be rounded would make times drift."""
        return round(factor, 3) if factor < 1 else factor

    def input_rate(self, rate: int) -> int:
        """Audio that is read at this rate and taken to be at `rate` is slowed down. The other steps follow that."""
        return round(rate * self.slow_down)

    @property
    def changes_samples(self) -> bool:
        """Whether it has steps to run before the audio is cut into windows."""
        return self != Cleanup(slow_down=self.slow_down, normalize=self.normalize)

    @property
    def leaves_windows_apart(self) -> bool:
        """Whether a window of a clip gets what it would get as a clip of its own."""
        return not (self.changes_samples or self.normalize)

    def _cleaned(self, wave: Wave, rate: int) -> Wave:
        wave = spectral_gate(wave) if self.spectral_gate else wave
        wave = min_max(wave) if self.min_max else wave
        return wave[audible(wave, rate)] if self.remove_silence else wave

    def __call__(self, blocks: Iterable[Wave], rate: int) -> Iterator[Wave]:
        skip, room = round(self.start_s * rate), self.duration_s and round(self.duration_s * rate)
        for piece in _pieces(blocks, PIECE_S * rate):
            wave = self._cleaned(piece, rate)
            wave, skip = wave[skip if skip < len(wave) else 0 :][:room], 0
            yield wave
            if room is not None and not (room := room - len(wave)):
                return
