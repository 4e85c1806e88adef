"""Bringing audio to one level, so that a recorder's gain and its offset from zero do not matter.

A clip gets one gain, so that its pauses stay as quiet as they were beside its sounds. A detector, which takes a stream
without end, gives each window its own. The arithmetic serves NumPy and torch, and so becomes part of an exported graph.
"""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from zoo.arrays import namespace
from zoo.audio.sources import Wave
from zoo.audio.windows import whole_frames

LOUDEST_DB, BACKGROUND_DB = -18, -32  # For a clip's loudest frame, and for a window's background.
FRAME_S = 0.02
FLOOR_DB = -90  # One step of 16 bits. What is fainter stays faint, and silence stays silent.
BACKGROUND_RANGE_DB = 30  # A pause counts as at most this far below its window's mean.
DIGITAL_SILENCE = 0.01  # In units of the floor.
HELD_BYTES, BLOCK_BYTES = 4 << 20, 2 << 20


def _power(decibels: float) -> float:
    return float(10 ** (decibels / 10))


def frame_size(rate: int) -> int:
    return round(FRAME_S * rate)


def _frame_powers(waves: Any, rate: int) -> Any:
    """[waves, samples] to [waves, frames], in units of the floor.

    In units of full scale the floor would be so small that ONNX's optimiser drops it as zero.
    """
    size = frame_size(rate)
    count = waves.shape[1] // size
    frames = waves[:, : count * size].reshape(-1, count, size)
    centred = frames - frames.mean(2)[:, :, None]
    return (centred * centred).mean(2) * _power(-FLOOR_DB)


def _clip_gain(loudest: Any) -> Any:
    return (_power(LOUDEST_DB - FLOOR_DB) / (loudest + 1)) ** 0.5


def normalized_clip(wave: Any, rate: int) -> Any:
    """For one that is in memory. Under a frame long, it has no level, and stays as it is."""
    if wave.shape[0] < frame_size(rate):
        return wave
    return (wave - wave.mean()) * _clip_gain(_frame_powers(wave[None], rate).max())


def normalized_stream(blocks: Iterable[Wave], rate: int) -> Iterator[Wave]:
    """`normalized_clip` for any length. Its gain is known only at its end, so a long one waits in a temporary file."""
    total, count, size = 0.0, 0, frame_size(rate)
    with tempfile.SpooledTemporaryFile(HELD_BYTES) as waiting:

        def kept(block: Wave) -> Wave:
            nonlocal total, count
            total, count = total + float(block.sum()), count + len(block)
            waiting.write(np.ascontiguousarray(block, np.float32).data)
            return block

        framed = (wave for wave in whole_frames(map(kept, blocks), size) if len(wave))
        loudest = max((float(_frame_powers(wave[None], rate).max()) for wave in framed), default=None)
        offset, gain = (0.0, 1.0) if loudest is None else (total / count, _clip_gain(loudest))
        waiting.seek(0)
        while content := waiting.read(BLOCK_BYTES):
            yield (np.frombuffer(content, np.float32) - np.float32(offset)) * np.float32(gain)


def normalized_windows(windows: Any, rate: int) -> Any:
    """Takes [windows, samples]. The background is the frames' geometric mean, which events barely move.

    Digital silence is no background: beside it, steady noise would be raised to the level of an event.
    """
    xp, powers = namespace(windows), _frame_powers(windows, rate)
    weights = xp.ones_like(powers) * (powers > DIGITAL_SILENCE) + 1e-4

    def average(values: Any) -> Any:
        return ((values * weights).sum(1) / weights.sum(1))[:, None]

    background = xp.exp(average(xp.log(powers + average(powers) * _power(-BACKGROUND_RANGE_DB) + 1)))
    return (windows - windows.mean(1)[:, None]) * xp.sqrt(_power(BACKGROUND_DB - FLOOR_DB) / background)
