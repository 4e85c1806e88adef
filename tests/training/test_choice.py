import shutil
from pathlib import Path

import numpy as np
import pytest
from sounds import noisy, write
from support import Tiny, cached_keys, command, write_classes

from zoo import ZooError, load_model, run
from zoo.config.combination import combinations
from zoo.config.recipe import read_grid
from zoo.models.backbones import several
from zoo.registry import backbones
from zoo.runner.results.fold import FoldResult
from zoo.training import choice, loop
from zoo.training.choice import Choice, compare
from zoo.training.probe_rows import ProbeRows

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
    clips, targets = np.arange(200), np.eye(4, dtype="f")[labels]
    rows = ProbeRows(clips, 0 * clips, np.float32(x).reshape(len(x), -1), targets, np.ones(200, "f"), clips // 50)
    assert compare(rows, {"a": 20, "b": 20}, clips, True).chosen == expected


def test_it_says_what_it_chose_and_skips_what_it_cannot_fetch(clips, capsys):
    candidates = "backbone.of=[{name: yamnet, weights: ./absent}, tiny]"
    status, out, err = command(capsys, "run", "clips", candidates)
    [result] = run("clips", [candidates])
    assert (status, "Chose tiny" in out, "went without yamnet" in err) == (0, True, True)
    assert any("went without yamnet" in warning for warning in result["warnings"])
    assert load_model("runs/clips/best").config.backbone["name"] == "tiny"
    assert "absent" in err
    assert not any("absent" in Path("runs/clips/best", name).read_text() for name in ("README.md", "config.json"))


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
    monkeypatch.setattr(choice, "FIRST_CLIPS", 30)
    monkeypatch.setattr(backbones, "entries", dict(backbones.entries))
    backbones.register("blank")(type("Blank", (Tiny,), {"steps": lambda _, index, x: 0 * x.mT}))
    [result] = run("clips", ["split.test=0.2"], **auto("blank", "tiny"))
    assert (result["chosen"], result["cost"]["cache_hit"]) == ("tiny", False)
    assert len(cached_keys()) == 90 + 72 + 30  # Clips, degraded views, the sample.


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


def test_many_rare_labels_do_not_make_a_worse_candidate_tie():
    rng, clips = np.random.default_rng(0), np.arange(900)
    targets = np.eye(300)[clips % 300] + np.eye(300)[rng.integers(300, size=900)] > 0
    x = np.stack([rng.normal(size=(900, 64)), targets @ rng.normal(size=(300, 64))], axis=1)
    x, targets = np.float32(x).reshape(len(x), -1), np.float32(targets)
    rows = ProbeRows(clips, 0 * clips, x, targets, np.ones(900, "f"), clips // 300, multi_label=True)
    assert compare(rows, {"deaf": 64, "good": 64}, clips, False).chosen == ["good"]


@pytest.mark.parametrize(("given", "expected"), [([], 0.007), (["train.lr=0.002"], 0.002)])
def test_it_fine_tunes_at_the_rate_of_what_it_chose(clips, monkeypatch, given, expected):
    monkeypatch.setattr(Tiny, "fine_tuning", {"lr": 0.007})
    rates, optimiser_for = set(), loop.optimiser_for
    monkeypatch.setattr(loop, "optimiser_for", lambda net, own: rates.add(own.lr) or optimiser_for(net, own))
    results = run("clips", ["train={unfreeze: 1, epochs: 1}", "split.test=0.3", *given], **auto("tiny"))
    assert (rates, results[0]["status"]) == ({expected}, "ok")
    assert combinations(read_grid(results.folder / results[0]["id"] / "recipe.yaml"))[0].id == results[0]["id"]


def test_the_final_model_is_calibrated_by_folds_with_its_own_backbone(clips, monkeypatch):
    names = iter(["tiny", "mfcc", "mfcc", "tiny"])
    monkeypatch.setattr("zoo.runner.pending.choosing", lambda *_: iter([Choice([next(names)], "", [])]))
    results = run(
        "clips",
        ["split.folds=3", "head=mlp", "train={epochs: 2, validation: 0.3, with_linear: false}"],
        **auto("mfcc", "tiny"),
    )
    first = FoldResult.read(next(results.folder.glob("*/jobs/*/0/0.npz")))
    assert load_model(results.best_model).config.temperature == first.summary.calibration["temperature"]


def test_gpu_candidates_follow_the_recipes_device(monkeypatch):
    monkeypatch.setattr("zoo.models.backbones.several.pick_device", lambda name: "cpu" if name == "cpu" else "cuda")
    grid = read_grid({"data": "demo", "grid": {"train.device": ["cpu", "auto"]}})
    assert ["mn10" in one.parts["backbone"]["of"] for one in combinations(grid)] == [False, True]


def test_an_option_of_an_unnamed_backbone_is_explained(clips):
    with pytest.raises(ZooError, match="backbone=yamnet"):
        combinations(read_grid("clips", ["backbone.fill=zeros"]))


def test_best_is_never_written_through_a_link_or_over_an_edit(clips):
    folder = run("clips", backbone=DEAF, out="out").folder
    [deaf] = folder.glob("*/model")
    before = (deaf / "model.safetensors").read_bytes()
    shutil.rmtree(folder / "best")
    (folder / "best").symlink_to(deaf.resolve())
    run("clips", grid={"backbone": ["tiny", DEAF]}, out="out")
    assert (deaf / "model.safetensors").read_bytes() == before
    assert not (folder / "best").is_symlink()
    (config := folder / "best/config.json").write_text(config.read_text().replace('"high"', '"shrill"'))
    run("clips", grid={"backbone": ["tiny", DEAF]}, out="out")
    assert "shrill" in next(folder.glob("earlier/*/best/config.json")).read_text()


@pytest.mark.parametrize(
    ("has_speech", "accuracy", "tried"), [(False, 0.9, False), (True, 0.9, True), (False, 0.5, True)]
)
def test_whisper_is_tried_on_speech_and_where_the_others_do_poorly(monkeypatch, has_speech, accuracy, tried):
    monkeypatch.setattr(several, "_fetched", lambda *_: None)
    candidates, clips = several.Candidates(several.CANDIDATES, 0), np.arange(40)
    steps = choice.choosing(candidates, clips, np.eye(2, dtype=bool)[clips % 2], 0)
    step, compared = next(steps), set()
    while not isinstance(step, Choice):
        compared.update(step.names)
        step = steps.send(choice.Comparison(["mn04"], ["mn04"], "", {"mn04": 0}, accuracy, has_speech))
    assert ("whisper-tiny" in compared, "not tried" in step.reason) == (tried, not tried)
