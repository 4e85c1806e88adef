import json

import numpy as np
import pytest
from sounds import RATE, write
from support import probabilities

from zoo import load_model, run
from zoo.export.write import write_onnx
from zoo.training import loop


@pytest.fixture
def sequences(tmp_path):
    """Both classes have the same two tones, apart in time, and differ only in which comes first."""
    rng, time = np.random.default_rng(0), np.arange(RATE // 4) / RATE
    for label, pitches in {"rising": (600, 2500), "falling": (2500, 600)}.items():
        for take in range(25):
            wave = rng.normal(0, 0.01, 2 * RATE)
            for pitch, start_s in zip(pitches, rng.uniform((0.4, 1.2), (0.5, 1.3)), strict=True):
                wave[round(start_s * RATE) :][: len(time)] += rng.uniform(0.1, 0.3) * np.sin(2 * np.pi * pitch * time)
            write(tmp_path / "sequences" / label / f"{take}.wav", wave)
    data = {"path": tmp_path / "sequences", "infer_groups": False}
    return {"data": data, "backbone": "mfcc", "split": {"test": 0.4}}


def test_a_bilstm_wins_where_order_matters_and_ships_with_its_linear_head(sequences):
    results = run(sequences, ["train.epochs=40", "train.batch_size=8", "grid.head=[linear, bilstm]"])
    scores = {one["head"]: one["metrics"]["accuracy"] for one in results}
    assert scores["linear"] < 0.8 < 0.95 <= scores["bilstm"]
    assert json.loads((results.best_model / "config.json").read_text())["with_linear"]
    saved = load_model(results.best_model)
    write_onnx(saved.backend.predictor, path := results.folder / "model.onnx")
    with np.load(results.folder / results[0]["id"] / "held_out.npz") as held:
        files, expected = [sequences["data"]["path"] / name for name in held["paths"]], held["probabilities"][0]
    for model in (saved, load_model(path)):
        found = [[one.scores[label] for label in model.labels] for one in model.predict(files)]
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_head_that_adds_nothing_gives_way_to_the_linear_one(clips, monkeypatch):
    monkeypatch.setattr("zoo.training.ensemble.NETWORK_SHARES", (0.0,))
    settings = "backbone=tiny", "split.folds=2", "train.epochs=1"
    results, linear = run(clips, [*settings, "head=mlp"]), run(clips, settings, out="linear")
    np.testing.assert_array_equal(probabilities(results), probabilities(linear))
    assert load_model(results.best_model).config.head["name"] == "linear"
    assert any("the result is the linear head. So is the saved model" in text for text in results[0]["warnings"])


@pytest.mark.parametrize("settings", [["head=mlp", "train.with_linear=false"], ["train.unfreeze=all"]])
def test_validation_clips_are_learnt_from_in_the_end(clips, monkeypatch, settings):
    epoch, sizes = loop.Loop.epoch, []
    monkeypatch.setattr("zoo.training.gradient._helps", lambda *_: True)
    monkeypatch.setattr(loop.Loop, "epoch", lambda *given: sizes.append(len(given[2])) or epoch(*given))
    [result] = run(clips, ["backbone=tiny", "split.test=0.25", "train.epochs=2", "train.validation=0.3", *settings])
    assert sizes[0] < sizes[-1] == 18
    assert not any("not calibrated" in text for text in result["warnings"])
