"""A Fourier transform as two small matrix products, for exported models. ONNX Runtime's own costs more than YAMNet."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional


def frames_of(waves: Tensor, length: int, hop: int) -> Tensor:
    """[waves, samples] to [waves, length, frames]. `unfold` would be exported as a lookup of every single sample."""
    count, hops = (waves.shape[1] - length) // hop + 1, math.ceil(length / hop)
    rows = functional.pad(waves, (0, hop)).narrow(1, 0, (count + hops - 1) * hop).reshape(-1, count + hops - 1, hop).mT
    return torch.cat([rows[:, : length - i * hop].narrow(2, i, count) for i in range(hops)], dim=1)


def band_energies(frames: Tensor, bank: NDArray[np.float32], magnitude: bool) -> Tensor:
    """[waves, length, frames] to [waves, bands, frames], by one step of Cooley and Tukey's method.

    Sample `inner * a + b` and bin `j + outer * k` are linked by a transform over a for each j, then one over b.
    """
    length, size = frames.shape[1], 2 * (len(bank) - 1)
    inner = max(n for n in range(1, math.isqrt(size) + 1) if length % n == 0 and size % n == 0)
    outer = size // inner
    j, k = np.arange(outer // 2 + 1), np.arange(inner)  # The other half of j mirrors this one.
    bins = j[:, None] + outer * k
    first = np.exp(-2j * np.pi * j[:, None] * np.arange(length // inner) / outer)
    second = np.exp(-2j * np.pi * bins[..., None] * k / size)
    folded = np.minimum(bins, size - bins).ravel()
    mixing = np.zeros((bank.shape[1], len(folded)))
    mixing[:, np.unique(folded, return_index=True)[1]] = bank.T
    over_a, over_b, to_bands = (
        torch.from_numpy(matrix.astype(np.float32))
        for matrix in (
            np.stack([first.real, first.imag], axis=1).reshape(2 * len(j), -1),
            np.block([[second.real, -second.imag], [second.imag, second.real]]),
            mixing,
        )
    )
    count = frames.shape[2]
    halfway = over_a @ frames.reshape(-1, length // inner, inner * count)
    spectrum = over_b @ halfway.reshape(-1, len(j), 2 * inner, count)
    real, imaginary = (spectrum * spectrum).chunk(2, dim=2)
    power = (real + imaginary).flatten(1, 2)
    return to_bands @ (power.sqrt() if magnitude else power)
