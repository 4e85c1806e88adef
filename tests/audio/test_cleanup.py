import numpy as np
import pytest
from sounds import RATE, noisy, pitch, tone
from support import probabilities

from zoo import load_model, run
from zoo.audio.cleanup import Cleanup

EVERYTHING = {"spectral_gate": True, "min_max": True, "remove_silence": True, "start_s": 0.1, "duration_s": 0.3}


def cleaned(wave, block=RATE, **steps):
    return np.concatenate(list(Cleanup(**steps)((wave[i : i + block] for i in range(0, len(wave), block)), RATE)))


def test_the_gate_lowers_noise_and_keeps_a_steady_tone():
    wave = noisy(seconds=2)
    assert (cleaned(wave, spectral_gate=True) - tone(seconds=2)).std() < (wave - tone(seconds=2)).std() / 2


def test_min_max_fills_the_range():
    wave = cleaned(tone() / 10 + 0.2, min_max=True)
    assert (wave.min(), wave.max()) == pytest.approx((-1, 1))


def test_silence_goes_and_a_stretch_is_taken_from_the_rest():
    wave = np.concatenate([np.zeros(RATE, "float32"), tone(440), np.zeros(RATE, "float32"), tone(880)])
    assert len(cleaned(wave, remove_silence=True)) == 2 * RATE
    part = cleaned(wave, remove_silence=True, start_s=1, duration_s=0.5)
    assert (len(part), pitch(part)) == (RATE // 2, 880)


@pytest.mark.parametrize("wave", [np.zeros(RATE, "float32"), tone(seconds=0.002)])
def test_something_is_always_left(wave):
    result = cleaned(wave, **EVERYTHING)
    assert len(result)
    assert np.isfinite(result).all()


def test_a_long_recording_does_not_depend_on_its_blocks():
    wave = noisy(seconds=70) * np.linspace(0.1, 1, 70 * RATE, dtype="float32")
    np.testing.assert_array_equal(cleaned(wave, 9999, min_max=True), cleaned(wave, len(wave), min_max=True))


def test_a_saved_model_cleans_as_its_training_did(clips):
    results = run("clips", ["split.test=0.25"], backbone="mfcc", cleanup=EVERYTHING)
    model, first = load_model(results.best_model), np.load(results.best_model.parent / "held_out.npz")["paths"][0]
    scores = model.predict(clips / first).scores
    np.testing.assert_allclose([scores[label] for label in model.labels], probabilities(results)[0, 0], atol=1e-4)
    np.testing.assert_allclose(model.embed(noisy(), RATE), model.embed(noisy() / 8, RATE), atol=0.01)
