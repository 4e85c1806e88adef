"""Changing a sound's length and not its pitch, by waveform-similarity overlap-add (Verhelst and Roelands, 1993).

It takes a tenth of the time of a spectral method, which on a CPU would rival the training step itself.
"""

import numpy as np

from zoo.audio.sources import Wave

HOP_S = 0.02
SEARCH_HZ = 8000


def stretched(wave: Wave, rate: int, length: int) -> Wave:
    """`wave` in `length` samples. Each piece is taken from near its due place, where it best continues the last one."""
    step = max(1, rate // SEARCH_HZ)
    hop = round(HOP_S * rate / step) * step
    pieces = length // hop + 2
    padded = np.pad(wave, (2 * hop, 4 * hop + int(2 * hop * len(wave) / length)), mode="reflect")
    due = hop + (np.arange(pieces) * hop * len(wave) / length).astype(int)
    starts = [hop]
    for place in due[1:].tolist():
        natural = starts[-1] + hop
        # The candidates include the seamless continuation itself, whenever that is within reach.
        first = place - hop // 2 + (natural - place + hop // 2) % step
        near, wanted = padded[first : first + 2 * hop : step], padded[natural : natural + hop : step]
        starts.append(first + step * int(np.correlate(near, wanted).argmax()))
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[starts]
    fade_in = np.sin(np.pi / 2 * np.arange(hop, dtype=np.float32) / hop) ** 2
    return (frames[:-1, hop:] * (1 - fade_in) + frames[1:, :hop] * fade_in).ravel()[:length]
