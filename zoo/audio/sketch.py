"""A fingerprint of a whole short clip, which has too few spectral peaks to be known by.

As in Haitsma and Kalker's method (2002), it holds how the differences between neighbouring bands change from frame to
frame. Level and filters cancel out, and so does most of what two takes of one word have in common.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from zoo.audio.sources import Wave
from zoo.audio.spectrum import power_spectrogram

FFT_SIZE, HOP = 512, 128
FRAMES, BANDS, BAND_BINS = 17, 33, 3
BINS = slice(6, 6 + BANDS * BAND_BINS)  # 190 Hz to 3.3 kHz, which a copy at 8 kHz still has.
REACH = 1.7  # Standard deviations in time, to either side of the sound's centre: all of a steady sound.
LEAST_REACH = 2 * FFT_SIZE
FLOOR = 1e-6  # Of the loudest band. Codecs keep little that is 60 dB below it.
# A pure tone or a clean sweep changes in under a quarter of the cells, and is like any other. A recording does in most.
LEAST_CHANGE, LEAST_CHANGING = 0.3, 1 / 3
LEAST_COSINE = 0.6  # Takes of one word by one speaker reach 0.45, and an MP3 has about 0.8 with its original.
COMPARED_AT_ONCE, BUCKET = 4096, 512
# A random plane leaves a sketch and its MP3 on one side this often, and they meet this many times on average.
SAME_SIDE, MEETINGS = 0.78, 4


def sketch(wave: Wave) -> NDArray[np.int8] | None:
    """[cells] of a wave at 16 kHz, or None if it has too little detail to tell it from others.

    The frames are placed by the sound's centre and spread, so the silence that a codec adds does not move them.
    """
    padded = np.pad(wave, FFT_SIZE)
    energy = power_spectrogram(padded, FFT_SIZE, HOP)[:, BINS].sum(axis=1, dtype=np.float64)
    if len(wave) < 2 * FFT_SIZE or not 0 < energy.sum() < np.inf:
        return None
    times = np.arange(len(energy)) * HOP
    centre = np.average(times, weights=energy)
    spread = np.sqrt(np.average((times - centre) ** 2, weights=energy))
    starts = np.rint(centre + max(REACH * spread, LEAST_REACH) * np.linspace(-1, 1, FRAMES))
    frames = padded[starts.astype(int).clip(0, len(padded) - FFT_SIZE)[:, None] + np.arange(FFT_SIZE)]
    power = power_spectrogram(frames.ravel(), FFT_SIZE, FFT_SIZE)[:, BINS].reshape(FRAMES, BANDS, -1).sum(axis=2)
    level = np.log(power + FLOOR * power.max() + 1e-20)
    # Large changes are clipped, or the onset that all takes share would outweigh the rest.
    change = np.diff(np.diff(level, axis=0), axis=1).clip(-1, 1).ravel()
    if np.mean(np.abs(change) > LEAST_CHANGE) < LEAST_CHANGING:
        return None
    return np.rint(127 * change).astype(np.int8)


def _buckets(vectors: NDArray[np.float32]) -> Iterator[NDArray[np.intp]]:
    """Sets of rows to compare: all of a few, or of many those that random planes leave together (Charikar, 2002)."""
    if len(vectors) <= COMPARED_AT_ONCE:
        yield np.arange(len(vectors))
        return
    rng, bits = np.random.default_rng(0), round(math.log2(len(vectors) / BUCKET))
    for _ in range(math.ceil(MEETINGS / SAME_SIDE**bits)):
        planes = rng.standard_normal((vectors.shape[1], bits), np.float32)
        keys = (vectors @ planes > 0) @ (1 << np.arange(bits))
        order = np.argsort(keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield from np.array_split(rows, math.ceil(len(rows) / COMPARED_AT_ONCE))


def matching_sketches(sketches: NDArray[np.int8]) -> Iterator[tuple[int, int]]:
    """Pairs of rows that are copies: enough of them to connect each with all its copies."""
    vectors = sketches.astype(np.float32)
    vectors /= np.sqrt(np.einsum("sc,sc->s", vectors, vectors))[:, None]
    for rows in _buckets(vectors):
        own = vectors[rows]
        alike = own @ own.T >= LEAST_COSINE
        copied = np.flatnonzero(np.count_nonzero(alike, axis=1) > 1)
        if len(copied):
            from scipy.sparse.csgraph import connected_components

            _, component = connected_components(alike[np.ix_(copied, copied)], directed=False)
            firsts = np.unique(component, return_index=True)[1][component]
            yield from zip(rows[copied].tolist(), rows[copied[firsts]].tolist(), strict=True)
