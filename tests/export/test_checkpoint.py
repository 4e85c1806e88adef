from pathlib import Path

import pytest
from sounds import RATE, noisy
from support import command, save_small_ast

from zoo import load_model, run


def test_a_pipeline_gives_the_same_scores(capsys, clips):
    from transformers import pipeline

    save_small_ast("ast")
    recipe = {"data": {"path": clips}, "backbone": {"name": "ast", "weights": "./ast", "stride": 12}}
    folder = run(recipe, ["head.depths=last", "split.test=0.3", "train={unfreeze: 1, epochs: 1}"]).best_model
    assert command(capsys, "export", folder, "--transformers", "--out", "plain")[0] == 0
    model, classify = load_model(folder), pipeline("audio-classification", "plain")
    for hertz in (300, 1100, 2800):
        wave = noisy(hertz, model.config.window_s[0])
        theirs = {one["label"]: one["score"] for one in classify({"raw": wave, "sampling_rate": RATE})}
        assert theirs == pytest.approx(model.predict(wave, RATE).scores, abs=1e-3)
    Path("plain/README.md").write_text("mine")
    assert "already exists" in command(capsys, "export", folder, "--transformers", "--out", "plain")[2]
    deep = run(recipe, ["split.test=0.3"]).best_model
    assert "head.depths=last" in command(capsys, "export", deep, "--transformers", "--out", "deep")[2]


def test_another_backbone_is_refused_with_the_reason(capsys, trained):
    status, _, err = command(capsys, "export", trained.best_model, "--transformers", "--out", "plain")
    assert (status, "its backbone is tiny" in err, Path("plain").exists()) == (1, True, False)
