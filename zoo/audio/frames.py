"""The frames that a detector scores, and the overlapping windows in which it takes a recording."""

from collections.abc import Iterable, Iterator
from typing import Any

from zoo.audio.sources import Wave
from zoo.audio.windows import spans, whole_frames

FRAME_S = 0.04
# A window's outer frames lack context, so a neighbouring window speaks for them.
WINDOW_FRAMES, MARGIN_FRAMES = 200, 12
HOP_FRAMES = WINDOW_FRAMES - 2 * MARGIN_FRAMES
WINDOW_S = WINDOW_FRAMES * FRAME_S


def window_starts(frames: int) -> list[int]:
    """The first frame of each window of a recording. The last window ends where the recording does."""
    last = max(frames - WINDOW_FRAMES, 0)
    return [*range(0, last, HOP_FRAMES), last]


def frame_windows(waves: Iterable[Wave], rate: int) -> Iterator[tuple[int, Wave]]:
    """The same windows of a stream, each with its first frame. A last scrap of under a frame is left out."""
    size = round(FRAME_S * rate)
    for first, wave in spans(whole_frames(waves, size), rate, WINDOW_FRAMES * size, HOP_FRAMES * size):
        if len(wave):
            yield first // size, wave


def stitched(windows: Iterable[tuple[int, Any]]) -> Iterator[Any]:
    """Each frame's values once and in order, from windows' first frames and their values, [frames, ...]."""
    done, rest = None, None
    for first, values in windows:
        start, stop = 0 if done is None else done - first, max(len(values) - MARGIN_FRAMES, 0)
        yield values[start:stop]
        done, rest = first + stop, values[stop:]
    if rest is not None:
        yield rest
