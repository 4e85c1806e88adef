"""A Fourier transform as two small matrix products, for models in torch and their exports.

ONNX Runtime's own costs more than YAMNet.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def frames_of(waves: Tensor, length: int, hop: int) -> Tensor:
    """[waves, samples] to [waves, length, frames]. `unfold` would be exported as a lookup of every single sample."""
    count, hops = (waves.shape[1] - length) // hop + 1, math.ceil(length / hop)
    rows = functional.pad(waves, (0, hop)).narrow(1, 0, (count + hops - 1) * hop).reshape(-1, count + hops - 1, hop).mT
    return torch.cat([rows[:, : length - i * hop].narrow(2, i, count) for i in range(hops)], dim=1)


def _rotations(steps: Tensor, turn: int) -> tuple[Tensor, Tensor]:
    angles = (steps % turn).float() * (-2 * math.pi / turn)
    return angles.cos(), angles.sin()


def power_spectra(frames: Tensor, size: int) -> Tensor:
    """[waves, length, frames] to [waves, bins, frames], by one step of Cooley and Tukey's method.

    Sample `inner * a + b` and bin `j + outer * k` are linked by a transform over a for each j, then one over b.
    """
    length = frames.shape[1]
    inner = max(n for n in range(1, math.isqrt(size) + 1) if length % n == 0 and size % n == 0)
    outer = size // inner
    # The matrices are computed in the graph, which makes its file smaller. A runtime does that once, as it loads.
    j, k = torch.arange(outer // 2 + 1), torch.arange(inner)  # The other half of j mirrors this one.
    bins = j[:, None] + outer * k
    first_cos, first_sin = _rotations(j[:, None] * torch.arange(length // inner), outer)
    cos, sin = _rotations(bins[..., None] * k, size)
    over_a = torch.stack([first_cos, first_sin], dim=1).flatten(0, 1)
    over_b = torch.cat([torch.cat([cos, -sin], dim=2), torch.cat([sin, cos], dim=2)], dim=1)
    count = frames.shape[2]
    halfway = over_a @ frames.reshape(-1, length // inner, inner * count)
    spectrum = over_b @ halfway.reshape(-1, len(j), 2 * inner, count)
    real, imaginary = (spectrum * spectrum).chunk(2, dim=2)
    computed = np.arange(outer // 2 + 1)[:, None] + outer * np.arange(inner)
    in_order = np.unique(np.minimum(computed, size - computed), return_index=True)[1]  # Bins past the middle mirror.
    return (real + imaginary).flatten(1, 2).index_select(1, torch.from_numpy(in_order))
