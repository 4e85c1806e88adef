import librosa
import numpy as np
import pytest
import torch
from sounds import noisy
from support import network

WAVE, RATE = noisy(seconds=2), 22_050


@pytest.mark.parametrize("coefficients", [13, 60])
def test_mfccs_are_librosas(coefficients):
    front = network({"name": "mfcc", "coefficients": coefficients}).front
    expected = librosa.feature.mfcc(y=WAVE, sr=RATE, n_mfcc=coefficients)
    np.testing.assert_allclose(front(WAVE)[0, 0], expected, atol=0.01)
    np.testing.assert_allclose(front(torch.tensor(WAVE))[0, 0], expected, atol=0.01)


def test_handcrafted_features_are_librosas():
    names = ["mfcc", "mel", "chroma_stft", "chroma_cqt", "chroma_cens"]
    ours = network({"name": "handcrafted", "features": names, "bins": 40}).front(torch.tensor(WAVE))[0, 0]
    audio, chroma = {"y": WAVE, "sr": RATE}, {"n_chroma": 40, "tuning": 0}
    expected = [
        librosa.feature.mfcc(**audio, n_mfcc=40),
        librosa.power_to_db(librosa.feature.melspectrogram(**audio, n_mels=40)),
        librosa.feature.chroma_stft(**audio, **chroma),
        librosa.feature.chroma_cqt(**audio, **chroma, bins_per_octave=40),
        librosa.feature.chroma_cens(**audio, **chroma, bins_per_octave=40),
    ]
    np.testing.assert_allclose(ours, np.concatenate(expected), atol=0.01)
