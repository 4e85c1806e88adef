"""From several channels to one."""

import numpy as np
from numpy.typing import NDArray

from zoo.errors import AudioError

Wave = NDArray[np.float32]
OPPOSED_BELOW = -0.5  # The correlation at which averaging two channels loses three quarters of their power.


class Mixer:
    """Takes `channel`, counted from 1, or else the mean of all, with any that is wired backwards inverted.

    It is called for each block of one recording, and judges polarity from all the blocks so far. Sums over samples
    use `einsum`: `@` would wake BLAS's threads, which then spin on the cores that are decoding other clips.
    """

    def __init__(self, channel: int | None = None) -> None:
        self._channel, self._covariance = channel, np.zeros((0, 0))

    def _signs(self, channels: Wave) -> list[float]:
        centred = channels - channels.sum(axis=1, keepdims=True) / max(channels.shape[1], 1)
        own = np.einsum("at,bt->ab", centred, centred).astype(float)
        covariance = self._covariance = own + self._covariance if own.shape == self._covariance.shape else own
        signs = [1.0]
        for index in range(1, len(covariance)):  # Each channel against the sum of those before it.
            spread = np.sqrt(abs(signs @ covariance[:index, :index] @ signs * covariance[index, index]))
            signs.append(-1.0 if covariance[index, :index] @ signs < OPPOSED_BELOW * spread else 1.0)
        return signs

    def __call__(self, frames: Wave) -> Wave:
        """[samples, channels] to [samples]. A mono recording has nothing to choose from, and is taken as it is."""
        count = frames.shape[1]
        if count > 1 and (self._channel or 1) > count:
            raise AudioError(f"it has {count} channels, and so no channel {self._channel}")
        if count == 1 or self._channel:
            return np.ascontiguousarray(frames[:, min(self._channel or 1, count) - 1])
        with np.errstate(invalid="ignore", over="ignore"):  # The decoder refuses samples that are not finite.
            channels = np.ascontiguousarray(frames.T)
            return np.einsum("a,at->t", np.array(self._signs(channels), np.float32) / count, channels)
