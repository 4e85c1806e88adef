"""A recording as a picture."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from zoo.audio.sources import Wave
from zoo.audio.windows import filled, spans

RATE, FFT_SIZE = 22_050, 1024
DARK_TO_BRIGHT = np.array([(10, 12, 35), (70, 25, 110), (185, 55, 100), (248, 145, 50), (252, 245, 180)])


def spectrogram(waves: Iterable[Wave], samples: int, width: int, height: int) -> Image.Image:
    """70 dB of level, on a frequency axis that widens the low end as hearing does. A column is its loudest frame."""
    starts = max(samples - FFT_SIZE + 1, 1)
    hop = int(np.clip(starts // width, 1, FFT_SIZE))
    bins, loudest = (np.geomspace(FFT_SIZE / 2 + 30, 31, height) - 30).astype(int), np.zeros((width, height))
    for first, wave in spans(waves, RATE, FFT_SIZE, hop, 512):
        frames = np.lib.stride_tricks.sliding_window_view(filled(wave, FFT_SIZE, "zeros"), FFT_SIZE)[::hop]
        columns = (first + hop * np.arange(len(frames))) * width // starts
        np.maximum.at(loudest, columns.clip(max=width - 1), np.abs(np.fft.rfft(frames * np.hanning(FFT_SIZE)))[:, bins])
    rows = 20 * np.log10(loudest.T + 1e-6)
    level = np.clip((rows - max(rows.max(), -40)) / 70 + 1, 0, 1) * (len(DARK_TO_BRIGHT) - 1)
    channels = [np.interp(level, range(len(DARK_TO_BRIGHT)), channel) for channel in DARK_TO_BRIGHT.T]
    return Image.fromarray(np.dstack(channels).astype(np.uint8))
