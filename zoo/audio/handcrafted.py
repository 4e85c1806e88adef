"""librosa's features at its default sizes, which the papers use."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from zoo.audio.sources import Wave
from zoo.errors import require

RATE, FFT_SIZE, HOP, BANDS = 22_050, 2048, 512, 128
Feature = Literal["mfcc", "mel", "chroma_stft", "chroma_cqt", "chroma_cens"]


def handcrafted(wave: Wave, features: Sequence[Feature], bins: int) -> Wave:
    """[`bins` for each feature, frames]"""
    require("librosa", "This model", "Run: pip install librosa")
    import librosa

    def mel(bands: int) -> Wave:
        return librosa.power_to_db(librosa.feature.melspectrogram(S=power, sr=RATE, n_mels=bands))

    power = np.abs(librosa.stft(wave, n_fft=FFT_SIZE, hop_length=HOP)) ** 2
    # Street sounds have no tuning to estimate. The two constant-Q features share one transform.
    chroma: dict[str, Any] = {"sr": RATE, "n_chroma": bins, "tuning": 0.0}
    if {"chroma_cqt", "chroma_cens"} & set(features):
        # A context manager would not be safe on several threads.
        warnings.filterwarnings("ignore", "n_fft=.* is too large", module="librosa")
        octaves = np.abs(librosa.cqt(wave, sr=RATE, n_bins=7 * bins, bins_per_octave=bins, tuning=0.0))
    made = {
        "mfcc": lambda: librosa.feature.mfcc(S=mel(BANDS), n_mfcc=bins),
        "mel": lambda: mel(bins),
        "chroma_stft": lambda: librosa.feature.chroma_stft(S=power, **chroma),
        "chroma_cqt": lambda: librosa.feature.chroma_cqt(C=octaves, bins_per_octave=bins, **chroma),
        "chroma_cens": lambda: librosa.feature.chroma_cens(C=octaves, bins_per_octave=bins, **chroma),
    }
    return np.concatenate([made[name]() for name in features], dtype=np.float32)
