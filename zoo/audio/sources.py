"""Where a recording comes from: a file, a part of one, or samples in memory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.errors import AudioError, ZooError

Wave = NDArray[np.float32]

_SUFFIXES = "wav wave w64 flac ogg oga opus mp3 m4a mp4 aac aif aiff aifc au caf sph webm wma amr 3gp"
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
# Floats may pass full scale, but 40 dB above it they are integers that were never divided.
MAX_FLOAT_PEAK = 100
MAX_CHANNELS = 64
SILENCE = 1e-4  # A peak below -80 dBFS: dither at most.


@dataclass(frozen=True)
class Segment:
    """A file, from `start` to `end` seconds."""

    path: Path
    start: float | None = None
    end: float | None = None

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True, eq=False)
class Samples:
    """Mono audio in memory, with full scale at 1. `fault` is why an array gave none, to be raised in its turn."""

    wave: Wave
    rate: int
    fault: str | None = None

    def __str__(self) -> str:
        return "the array"


Source = Segment | Samples


def as_source(audio: Any, sample_rate: int | None = None) -> Source:
    """A path, or a NumPy or torch array of one or two axes, as a source."""
    if isinstance(audio, Segment | Samples):
        return audio
    if isinstance(audio, str | os.PathLike):
        return Segment(Path(audio))
    if not hasattr(audio, "shape"):
        raise ZooError(f"Audio is a path, a NumPy array or a torch tensor, not {type(audio).__name__}.")
    if sample_rate is None:
        raise ZooError("An array does not carry its sample rate: pass sample_rate=.")
    if hasattr(audio, "detach"):
        audio = (audio.float() if audio.is_floating_point() else audio).detach().cpu()
    try:
        return Samples(mono(np.asarray(audio)), int(sample_rate))
    except AudioError as error:
        return Samples(np.zeros(0, np.float32), int(sample_rate), str(error))


def mono(array: NDArray[Any]) -> Wave:
    """One float channel. The scale follows the type, never the peak; of two axes, the shorter holds the channels."""
    if array.ndim not in (1, 2) or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise AudioError(f"An array of shape {array.shape} is not one recording. Pass several as a list.")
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
    return mix_down(wave.T if wave.shape[0] < wave.shape[1] else wave) if wave.ndim == 2 and wave.size else wave.ravel()


def mix_down(frames: Wave) -> Wave:
    """[samples, channels] to [samples]."""
    # Adding whole columns is many times faster than a mean over a short last axis.
    channels = frames.shape[1]
    return np.ascontiguousarray(sum(frames.T[1:], frames[:, 0]) / channels if channels > 1 else frames[:, 0])


def peak(wave: Wave) -> float:
    return max(float(wave.max(initial=0)), -float(wave.min(initial=0)))


def is_litter(name: str) -> bool:
    """What operating systems and archivers leave among a user's files."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def audio_files(folder: Path) -> list[Path]:
    """Every audio file below `folder`, sorted. Linked folders are followed, unless they lead back up."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {p.resolve() for p in (here, *here.parents)}
        folders[:] = [name for name in folders if not is_litter(name) and (here / name).resolve() not in above]
        found += [here / name for name in files if not is_litter(name) and Path(name).suffix.lower() in AUDIO_SUFFIXES]
    return sorted(found)
