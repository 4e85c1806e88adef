"""Scores on real audio. They are development scores: the design was chosen on these datasets."""

import numpy as np
import pytest
from support import ROOT, need_hub, read_rows, save_small_ast, write_table

from zoo import run


def test_yamnet_on_esc10_and_chance_with_shuffled_labels(real_data, yamnet_weights):
    root, [result] = real_data("esc10"), run("esc10")
    assert (result["id"], result["protocol"], result["clips"]) == ("yamnet-linear", "official 5-fold", 400)
    assert result["metrics"]["accuracy"] >= 0.97
    rows = read_rows("runs/esc10/yamnet-linear/predictions.csv")
    labels = np.random.default_rng(0).permutation([row["label"] for row in rows])
    shuffled = [(root / row["path"], label, row["fold"]) for row, label in zip(rows, labels, strict=True)]
    [chance] = run(write_table("shuffled.csv", [("path", "label", "fold"), *shuffled]), backbone="yamnet")
    assert chance["metrics"]["accuracy"] < 0.15


@pytest.mark.slow
def test_yamnet_on_urbansound8k(real_data, yamnet_weights):
    real_data("urbansound8k")
    assert run("esc10", data="urbansound8k")[0]["metrics"]["accuracy"] >= 0.78


def test_auto_takes_a_small_network_for_everyday_sounds(real_data, mn04_weights, yamnet_weights):
    real_data("esc10")
    [result] = run({"data": "esc10"}, ["split.test=[5]"])
    assert (result["chosen"] in ("mn04", "yamnet"), result["metrics"]["accuracy"] > 0.97) == (True, True)


def test_auto_takes_whisper_for_speech(real_data, mn04_weights, yamnet_weights):
    real_data("emodb")
    need_hub("openai/whisper-base")
    [result] = run({"data": "emodb"}, ["split={train: [3, 8, 9, 10, 11], test: [13]}"])
    assert ("whisper" in result["chosen"], result["metrics"]["accuracy"] > 0.85) == (True, True)


@pytest.mark.slow
def test_resnet50_on_esc10(real_data):
    real_data("esc10")
    need_hub("timm/resnet50.a1_in1k")
    assert run("esc10", backbone="resnet50")[0]["metrics"]["accuracy"] >= 0.90


def test_the_flagship_runs_with_a_small_ast(real_data, capsys):
    real_data("urbansound8k")
    save_small_ast("ast")
    overrides = ["backbone.weights=./ast", "backbone.stride=32", "train.epochs=1", "split={train: [1], test: [2]}"]
    [result] = run(ROOT / "recipes/ast_audioset_us8k.yaml", overrides)
    assert (result["status"], result["clips"], result["folds"][0]["window_s"]) == ("ok", 888, [4])
    assert result["metrics"]["accuracy"] > 0.2
    assert "Estimate:" in capsys.readouterr().err
