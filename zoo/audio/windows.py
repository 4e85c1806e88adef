"""Cutting a stream of samples into windows that together cover all of it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np

from zoo.audio.sources import Wave

# Less than one spectrogram frame: codecs add about this much to a clip, and it earns no window of its own.
TAIL_S = 0.02
Fill = Literal["repeat", "zeros"]


def filled(wave: Wave, least: int, fill: Fill) -> Wave:
    """A copy, of `least` samples or more. Unlike silence, repeating leaves a mean over time as it was."""
    return np.pad(wave, (0, max(least - len(wave), 0)), "wrap" if fill == "repeat" else "constant")


def whole_frames(waves: Iterable[Wave], size: int) -> Iterator[Wave]:
    """The stream in blocks of a multiple of `size` samples. A last scrap is left out."""
    held = np.zeros(0, np.float32)
    for wave in waves:
        held = np.concatenate([held, wave]) if len(held) else wave
        whole, held = np.split(held, [len(held) // size * size])
        yield whole


def count_windows(samples: Any, size: int, hop: int, rate: int) -> tuple[Any, Any]:
    """The windows on the grid, of which there is always one, and 1 if the rest earns a last window or else 0.

    It is plain arithmetic, so `samples` may be a tensor that is being exported.
    """
    spare = (samples - size) * (samples > size)
    return spare // hop + 1, (spare % hop > int(TAIL_S * rate)) * 1


def spans(
    blocks: Iterable[Wave], rate: int, size: int, hop: int, most: int = 1, cut: Callable[[Wave], int] | None = None
) -> Iterator[tuple[int, Wave]]:
    """Yields (first sample, samples) for runs of up to `most` whole windows.

    The last window ends where the recording ends, so nothing is padded. A recording shorter than one window comes as
    it is. Where `cut` gives a number for a window, it ends after that many samples, and the next one starts there.
    """
    held = np.zeros(0, np.float32)  # The recording from sample `offset` on.
    offset = start = covered = 0

    def take(count: int) -> tuple[int, Wave]:
        nonlocal start, covered
        first, covered = start, start + size + (count - 1) * hop
        start += count * hop
        if cut and (early := cut(held[first - offset : covered - offset])):
            start = covered = first + early
        return first, held[first - offset : covered - offset]

    for block in blocks:
        held = np.concatenate([held, block]) if len(held) else block
        while offset + len(held) >= start + size + (most - 1) * hop:
            yield take(most)
        drop = max(0, min(start - offset, len(held) - size))
        held, offset = held[drop:], offset + drop
    end = offset + len(held)
    if end >= start + size:
        yield take(count_windows(end - start, size, hop, rate)[0])
    if not covered or end - covered > TAIL_S * rate:
        yield max(0, end - size), held[-size:]
