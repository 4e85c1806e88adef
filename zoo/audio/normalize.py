"""Bringing each window to one level, so that a recorder's gain does not matter.

It is plain arithmetic on NumPy arrays or torch tensors, whichever `xp` is, and so becomes part of an exported graph.
"""

from typing import Any, Literal

import numpy as np

# What is brought to a fixed level: a window's loudest frame, or its background.
Reference = Literal["loudest", "background"]
TARGET_DB = {"loudest": -18, "background": -32}
FRAME_S = 0.02
FLOOR_DB = -90  # One step of 16 bits. What is fainter stays faint, and silence stays silent.
BACKGROUND_RANGE_DB = 30  # Digital silence between sounds counts as this far below the window's mean.


def _power(decibels: float) -> float:
    return float(10 ** (decibels / 10))


def frame_powers(waves: Any, rate: int) -> Any:
    """[waves, samples] to [waves, frames], in units of the floor. An offset from zero is no sound.

    In units of full scale the floor would be so small that ONNX's optimiser drops it as zero.
    """
    size = round(FRAME_S * rate)
    count = waves.shape[1] // size
    frames = waves[:, : count * size].reshape(-1, count, size)
    centred = frames - frames.mean(2)[:, :, None]
    return (centred * centred).mean(2) * _power(-FLOOR_DB)


def gains(powers: Any, reference: Reference, xp: Any = np) -> Any:
    """[windows, 1], from the powers of their frames. The background is the geometric mean: events barely move it."""
    if reference == "loudest":
        level = xp.amax(powers, 1) + 1
    else:
        least = powers.mean(1)[:, None] * _power(-BACKGROUND_RANGE_DB) + 1
        level = xp.exp(xp.log(powers + least).mean(1))
    return xp.sqrt(_power(TARGET_DB[reference] - FLOOR_DB) / level)[:, None]


def normalized(windows: Any, rate: int, reference: Reference, xp: Any = np) -> Any:
    return windows * gains(frame_powers(windows, rate), reference, xp)
