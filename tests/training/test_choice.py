import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sounds import noisy, write
from support import Tiny, command, write_classes

from zoo import load_model, run
from zoo.config.recipe import read_grid
from zoo.registry import backbones
from zoo.training import features
from zoo.training.choice import compare
from zoo.training.probe import ProbeRows

DEAF = {"name": "mfcc", "coefficients": 1}


def auto(*candidates):
    return {"backbone": {"name": "auto", "of": list(candidates)}, "cleanup": {"min_max": True}}


def test_it_is_the_default(clips):
    assert [read_grid(recipe).recipes[0].backbone for recipe in ("clips", {"data": "demo"})] == ["auto"] * 2


@pytest.mark.parametrize(
    ("told", "expected"), [(([], [0, 1]), ["b"]), (([0, 1], [0, 1]), ["a"]), (([0], [1]), ["a", "b"])]
)
def test_it_takes_the_better_the_cheaper_of_equals_or_both(told, expected):
    labels, rng = np.arange(200) % 4, np.random.default_rng(0)
    x = rng.normal(size=(200, 2, 20))
    for part, bits in enumerate(told):
        for bit in bits:
            x[:, part, 10 * bit : 10 * bit + 10] += 4 * (labels[:, None] >> bit & 1)
    clips, targets = np.arange(200), torch.eye(4)[labels]
    rows = ProbeRows(clips, 0 * clips, torch.tensor(x).float().flatten(1), targets, torch.ones(200), clips // 50)
    assert compare(rows, {"a": 20, "b": 20}, clips, True).chosen == expected


def test_it_says_what_it_chose_and_skips_what_it_cannot_fetch(clips, capsys):
    candidates = "backbone.of=[{name: yamnet, weights: ./absent}, tiny]"
    status, out, err = command(capsys, "run", "clips", candidates)
    [result] = run("clips", [candidates])
    assert (status, "Chose tiny" in out, "went without yamnet" in err) == (0, True, True)
    assert any("went without yamnet" in warning for warning in result["warnings"])
    assert load_model("runs/clips/best").config.backbone["name"] == "tiny"


@pytest.mark.parametrize(
    "overrides", [["head=bilstm", "train.epochs=2"], ["train={unfreeze: 1, epochs: 1}", "augment=noise"]]
)
def test_it_serves_other_heads_and_fine_tuning(clips, overrides):
    results = run("clips", [*overrides, "split.folds=2"], **auto("tiny", {"name": "yamnet", "weights": "none"}))
    assert load_model(results.folder / "best").config.backbone["name"] == results[0]["chosen"]


def test_held_out_clips_do_not_sway_it(clips):
    shutil.copytree(clips, "data/train")
    reasons = set()
    for labels in (("high", "low", "mid"), ("mid", "high", "low")):
        write_classes(Path("data/test"), labels, each=4, seconds=0.5)
        reasons.add(run("data", **auto(DEAF, "tiny"), out=labels[0])[0]["reason"])
    assert len(reasons) == 1


def test_on_large_data_the_losers_see_only_a_sample(monkeypatch):
    write_classes(Path("clips"), each=30, seconds=0.2)
    monkeypatch.setattr(features, "FIRST_CLIPS", 30)
    monkeypatch.setattr(backbones, "entries", dict(backbones.entries))
    backbones.register("blank")(type("Blank", (Tiny,), {"steps": lambda _, index, x: 0 * x.mT}))
    [result] = run("clips", ["split.test=0.2"], **auto("blank", "tiny"))
    assert (result["chosen"], result["cost"]["cache_hit"]) == ("tiny", False)
    assert len(list(Path("cache/features").glob("*/*"))) == 90 + 30


def test_best_follows_the_winner_and_keeps_what_the_user_put_there(clips):
    folder = run("clips", backbone="tiny").folder
    write(clips / "low/new.wav", noisy(2000))
    run("clips", backbone="tiny")
    assert not list(folder.glob("earlier/*/best"))
    (folder / "best/notes.txt").write_text("mine")
    write(clips / "low/newer.wav", noisy(2010))
    winner = run("clips", backbone="tiny").best_model
    assert (folder / "best/model.safetensors").read_bytes() == (winner / "model.safetensors").read_bytes()
    assert len(list(folder.glob("earlier/*/best/notes.txt"))) == 1
