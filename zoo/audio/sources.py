"""Where a recording comes from: a file, a part of one, or samples in memory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.audio.channels import Mixer, Wave
from zoo.errors import AudioError, ZooError

# Floats may pass full scale, but 40 dB above it they are integers that were never divided.
MAX_FLOAT_PEAK = 100
MAX_CHANNELS = 64
SILENCE = 1e-4  # A peak below -80 dBFS: dither at most.


@dataclass(frozen=True)
class Segment:
    """A file, from `start` to `end` seconds. `channel` counts from 1; without it the channels are mixed."""

    path: Path
    start: float | None = None
    end: float | None = None
    channel: int | None = None

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True, eq=False)
class Samples:
    """Mono audio in memory, with full scale at 1. `fault` is why an array gave none, to be raised in its turn."""

    wave: Wave
    rate: int
    fault: str | None = None
    encoding: str = ""  # How its file stores it, such as "PCM_16 stereo".
    name: str = "the array"

    def __str__(self) -> str:
        return self.name


class Frames(NamedTuple):
    """A decoder's output, [samples, channels], which starts `at` seconds into its file."""

    at: float
    samples: Wave
    rate: int
    encoding: str


Source = Segment | Samples


def as_source(audio: Any, sample_rate: int | None = None, channel: int | None = None) -> Source:
    """A path, or a NumPy or torch array of one or two axes, as a source."""
    if channel is not None and not (isinstance(channel, int | np.integer) and channel >= 1):
        raise ZooError(f"Channels are counted from 1, so there is no channel {channel!r}.")
    if isinstance(audio, Segment | Samples):
        return audio
    if isinstance(audio, str | os.PathLike):
        return Segment(Path(audio), channel=channel)
    if not hasattr(audio, "shape"):
        raise ZooError(f"Audio is a path, a NumPy array or a torch tensor, not {type(audio).__name__}.")
    if sample_rate is None:
        raise ZooError("An array does not carry its sample rate: pass sample_rate=.")
    if hasattr(audio, "detach"):
        audio = (audio.float() if audio.is_floating_point() else audio).detach().cpu()
    try:
        return Samples(mono(np.asarray(audio), channel), int(sample_rate))
    except AudioError as error:
        return Samples(np.zeros(0, np.float32), int(sample_rate), str(error))


def mono(array: NDArray[Any], channel: int | None = None) -> Wave:
    """One float channel. The scale follows the type, never the peak; of two axes, the shorter holds the channels."""
    if array.ndim not in (1, 2) or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise AudioError(f"An array of shape {array.shape} is not one recording. Pass several as a list.")
    if array.ndim == 2 and 2 < array.shape[0] < array.shape[1] and not channel:
        raise AudioError(
            f"An array of shape {array.shape} could be {len(array)} clips or {len(array)} channels. Pass clips as "
            "list(array), and channels as array.T."
        )
    if array.dtype.kind == "f":
        wave = array.astype(np.float32, copy=False)
        if MAX_FLOAT_PEAK < wave.max(initial=0) < np.inf:
            raise AudioError(
                f"Float samples have full scale at 1, and these reach {wave.max():,.0f}. Divide them first."
            )
    elif array.dtype in (np.int8, np.uint8, np.int16, np.int32):
        limits = np.iinfo(array.dtype)
        half = (limits.max - limits.min + 1) / 2
        wave = (array.astype(np.float32) - (limits.min + half)) / half
    else:
        raise AudioError(f"Samples of type {array.dtype} have no agreed full scale. Use floats, int16 or int32.")
    if wave.ndim == 1 or not wave.size:
        return wave.ravel()
    return Mixer(channel)(wave.T if wave.shape[0] < wave.shape[1] else wave)


def peak(wave: Wave) -> float:
    """The furthest from the mean, since an offset from zero is no sound."""
    if not len(wave):
        return 0.0
    with np.errstate(invalid="ignore"):
        mean = float(wave.mean())
    return max(float(wave.max()) - mean, mean - float(wave.min()), 0.0)
