"""What identifies a clip's source, whatever its level, format or length: its average spectrum and its peaks.

A short clip with few peaks has a sketch of its whole sound as well.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo.audio.sketch import sketch
from zoo.audio.sources import Wave
from zoo.audio.spectrum import power_spectrogram
from zoo.audio.windows import spans

RATE, FFT_SIZE, HOP = 16_000, 1024, 256
BINS = FFT_SIZE // 2 + 1
RUN_FRAMES = 512
# A peak is the loudest point this many frames and bins to either side, and among the strongest of its second.
PEAK_FRAMES, PEAK_BINS, PEAKS_PER_SECOND = 6, 10, 16
PEAK_RANGE = 1e-6  # Codecs keep little that is 60 dB below the loudest sound.
PEAK_BAND = slice(6, 450)  # 90 Hz to 7 kHz, which filters and resamplers leave alone.
DIGITAL_SILENCE = 1e-6  # Of a frame's power.
SKETCHED_PEAKS, SKETCHED_S = 3 * PEAKS_PER_SECOND, 10  # A clip has a sketch if it is under both.
SKETCH_FOLLOWS = -1


@dataclass(frozen=True, eq=False)
class Fingerprint:
    spectrum: NDArray[np.float16]  # [2, bins]: the mean and the spread over time of the log power.
    peaks: NDArray[np.int32]  # frame * BINS + bin, ascending. Then SKETCH_FOLLOWS and a sketch's bytes, if any.


def unpack(peaks: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int8] | None]:
    """The spectral peaks and the sketch that a fingerprint's `peaks` hold."""
    marks = np.flatnonzero(peaks[:SKETCHED_PEAKS] == SKETCH_FOLLOWS)
    if not len(marks):
        return peaks, None
    return peaks[: marks[0]], peaks[marks[0] + 1 :].astype("<i4").view(np.int8)


def _packed(peaks: NDArray[np.int32], own: NDArray[np.int8] | None) -> NDArray[np.int32]:
    return peaks if own is None else np.concatenate([peaks, [SKETCH_FOLLOWS], own.view("<i4")]).astype(np.int32)


def _running_max(x: Wave, reach: int) -> Wave:
    """Along the first axis, by doubling. It takes a fifth of the time of SciPy's filter."""
    x, width = np.pad(x, ((reach, reach), (0, 0))), 1
    while width <= 2 * reach:
        step = min(width, 2 * reach + 1 - width)
        x, width = np.maximum(x[:-step], x[step:]), width + step
    return x


def _peaks(power: Wave) -> NDArray[np.intp]:
    band = power[:, PEAK_BAND]
    in_time = _running_max(band, PEAK_FRAMES)
    tops = (band == _running_max(in_time.T, PEAK_BINS).T) & (band > max(PEAK_RANGE * band.max(), DIGITAL_SILENCE))
    frames, bins = np.divmod(np.flatnonzero(tops)[: 8 * RUN_FRAMES].astype(np.int32), band.shape[1])
    level, times = band[frames, bins], frames.astype(np.int16)
    stronger = (level[:, None] < level) & (np.abs(times[:, None] - times) <= RATE // HOP // 2)
    return (frames * BINS + bins + PEAK_BAND.start)[np.count_nonzero(stronger, axis=1) < PEAKS_PER_SECOND]


def fingerprint(waves: Iterable[Wave]) -> Fingerprint:
    """From a stream at RATE."""
    count, sums, peaks = 0, np.zeros((2, BINS)), []
    opening, length = list[Wave](), 0

    def noted() -> Iterator[Wave]:
        nonlocal length
        for wave in waves:
            length += len(wave)
            if length < SKETCHED_S * RATE:
                opening.append(wave)
            yield wave

    for first, wave in spans(noted(), RATE, FFT_SIZE, HOP, RUN_FRAMES):
        power = power_spectrogram(wave, FFT_SIZE, HOP)
        if len(power) > PEAK_FRAMES:
            peaks.append(_peaks(power) + first // HOP * BINS)
        level = np.log(power[power.sum(axis=1) > DIGITAL_SILENCE] + np.float32(1e-10))
        count, sums = count + len(level), sums + np.stack([level.sum(axis=0), np.einsum("tb,tb->b", level, level)])
    mean, squares = sums / max(count, 1)
    spectrum = np.stack([mean - mean.mean(), np.sqrt(np.maximum(squares - mean**2, 0))])
    found = np.concatenate([np.zeros(0), *peaks]).astype(np.int32)
    if len(found) < SKETCHED_PEAKS and 0 < length < SKETCHED_S * RATE:
        found = _packed(found, sketch(np.concatenate(opening)))
    return Fingerprint(spectrum.astype(np.float16), found)
