"""Operations that NumPy and torch spell differently, so that arithmetic is written once for both."""

import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def namespace(x: Any) -> Any:
    """The library of an array or a tensor."""
    return np if isinstance(x, np.ndarray | np.generic) else sys.modules["torch"]


def like(constant: Array, x: Any) -> Any:
    """`constant` as a tensor if `x` is one."""
    return constant if isinstance(x, np.ndarray) else namespace(x).from_numpy(constant)


def padded(x: Any, before: int, after: int, mode: Literal["constant", "reflect"] = "constant") -> Any:
    """Along the last axis."""
    if isinstance(x, np.ndarray):
        return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], mode)
    return namespace(x).nn.functional.pad(x, (before, after), mode)


def framed(x: Any, size: int, hop: int) -> Any:
    """A view of the last axis as [frames, size]."""
    if isinstance(x, np.ndarray):
        return np.lib.stride_tricks.sliding_window_view(x, size, axis=-1)[..., ::hop, :]
    return x.unfold(-1, size, hop)


def columns(x: Any, spans: list[list[int]]) -> Any:
    return namespace(x).concatenate([x[:, start:stop] for start, stop in spans], 1)


def sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x)) if isinstance(x, np.ndarray) else x.sigmoid()


def softmax(x: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return x.softmax(dim=-1)
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
