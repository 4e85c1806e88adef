import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soxr
import torch
from sounds import RATE, noisy, write
from support import features_of

from zoo import load_model, run
from zoo.errors import AudioError, ZooError

LOW, MID = 1966, 3633  # The pitches of two of the trained classes.


@pytest.fixture(params=["linear", "bilstm"])
def model(trained, request):
    return load_model(trained.folder / next(one["id"] for one in trained if one["head"] == request.param) / "model")


def test_paths_arrays_and_tensors_agree(model):
    wave = noisy(LOW)
    prediction = model.predict(write("a.wav", wave, subtype="FLOAT"))
    assert (prediction.label, next(iter(prediction.scores))) == ("low", "low")
    assert prediction == model.predict("a.wav") == model.predict(wave, RATE) == model.predict(torch.tensor(wave), RATE)


def test_mixed_rates_in_one_call(model):
    rates = [16_000, 44_100, 96_000]
    waves = [soxr.resample(noisy(MID), RATE, rate) for rate in rates]
    paths = [write(f"{rate}.wav", wave, rate) for wave, rate in zip(waves, rates, strict=True)]
    assert [one.label for one in model.predict(paths) + model.predict(waves, rates)] == ["mid"] * 6


def test_errors_stay_on_their_own_rows(model):
    Path("corrupt.wav").write_text("x")
    paths = [write("a.wav", noisy(LOW)), "missing.wav", "corrupt.wav", write("b.wav", noisy(MID))] * 5
    predictions = model.predict(paths)
    assert [one.label for one in predictions] == ["low", None, None, "mid"] * 5
    assert "corrupt.wav" in predictions[2].error
    assert [one.label for one in model.predict([noisy(LOW), np.arange(99)], RATE)] == ["low", None]
    for method in (model.predict, model.embed, model.timeline):
        with pytest.raises(AudioError, match=r"missing\.wav"):
            method("missing.wav")


def test_a_clip_scores_the_same_beside_a_long_one_and_every_clip_is_scored(model):
    waves = [noisy(LOW), noisy(MID, 8), noisy(LOW, 0.05), np.zeros(RATE, "float32"), np.ones(1, "float32")]
    for wave, batched in zip(waves, model.predict(waves, RATE), strict=True):
        assert batched.scores == pytest.approx(model.predict(wave, RATE).scores, abs=1e-4)
    assert model.embed(waves, RATE).shape == (5, 16)
    assert model.predict([]) == []


@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_a_backbones_own_windows_are_scored_as_clips_would_be(clips, head):
    backbone = {"name": "yamnet", "weights": "none"}
    model = load_model(run("clips", ["split.test=0.3", "train.epochs=1"], backbone=backbone, head=head).best_model)
    for wave in (np.concatenate([noisy(LOW, 16), noisy(MID, 1.5)]), noisy(seconds=0.3)):
        timeline = model.timeline(wave, RATE, window_s=0.975, hop_s=0.48)
        alone = model.predict([wave[round(one.start_s * RATE) : round(one.end_s * RATE)] for one in timeline], RATE)
        assert timeline[-1].end_s == len(wave) / RATE
        np.testing.assert_allclose(*([one.probabilities for one in both] for both in (timeline, alone)), atol=1e-3)


def test_a_timeline_covers_the_recording_with_right_times(model):
    timeline = model.timeline(np.concatenate([noisy(LOW, 6), noisy(MID, 3.3)]), RATE)
    assert (timeline[0].start_s, timeline[1].start_s, timeline[-1].end_s) == (0, 0.6, 9.3)
    assert [one.label for one in timeline] == ["low" if one.start_s < 6 else "mid" for one in timeline]


def test_all_of_a_long_recording_is_heard_in_flat_memory(trained):
    model, peaks, embeddings = load_model(trained.best_model), [], []
    for seconds, ending in ((100, LOW), (600, MID)):
        write("long.wav", np.concatenate([np.tile(noisy(LOW), seconds), noisy(ending, 30)]))
        tracemalloc.start()
        embeddings.append(model.embed("long.wav"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    assert not np.allclose(*embeddings, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade sound-zoo"),
        ({"labels": ["a"]}, "do not fit"),
        ({"head": {"name": "os.system"}}, "needs the head"),
        ({"backbone": {"name": "resnet18", "weights": "./any.pth"}}, "outside"),
    ],
)
def test_a_model_that_cannot_be_loaded_says_why(trained, change, message):
    config = Path(shutil.copytree(trained.best_model, "copy"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(ZooError, match=message):
        load_model("copy")


def test_a_wrong_name_gets_a_hint(trained):
    with pytest.raises(ZooError, match="Did you mean 'yamnet'"):
        load_model("yamnett")
    with pytest.raises(ZooError, match=r"It holds: .*model"):
        load_model(trained.folder)


def test_a_long_sequence_is_scored_in_pieces_in_training_and_in_use(trained, monkeypatch):
    model = load_model(trained.folder / next(one["id"] for one in trained if one["head"] == "bilstm") / "model")
    classifier, wave = model.backend.predictor, np.concatenate([noisy(LOW, 9), noisy(MID, 6)])
    [heard] = features_of(classifier.extractors, [wave])
    for module in ("zoo.pooling", "zoo.models.predictor"):
        monkeypatch.setattr(f"{module}.PIECE_VALUES", heard["segments"].size // 2)
    scores = model.predict(wave, RATE).probabilities
    np.testing.assert_allclose(scores, classifier.probabilities([heard["segments"]])[0], atol=1e-5)
    np.testing.assert_allclose(
        scores, classifier.probabilities(np.array_split(heard["segments"], 2)).mean(axis=0), atol=1e-5
    )
