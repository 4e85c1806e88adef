"""A run leaves the user's files and process as they were, and never reuses what is stale."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from sounds import noisy, write
from support import IMPORTS, command, network, small_backbone

from zoo import load_model, run
from zoo.config.recipe import read_grid
from zoo.errors import ZooError
from zoo.models import device
from zoo.models.head import Head
from zoo.models.spec import describe, describe_parts
from zoo.runner import workspace
from zoo.training.trainable import Trainable

STATE = """
import logging, os, random, sys, warnings
import numpy, support, torch, zoo

def state():
    levels = [logging.getLogger(name).level for name in ("", "torch.onnx", "transformers")]
    seeds = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    return seeds, torch.get_num_threads(), dict(os.environ), warnings.filters[:], logging.root.handlers[:], levels[:2]

zoo.backbones.register("tiny")(support.Tiny)
before = state()
grid = {"backbone": ["tiny", {"name": "whisper", "weights": "none", "config": support.SMALL_WHISPER}]}
augment = {"name": "pitch_shift", "method": "signalsmith"}
results = zoo.run("clips", ["train={unfreeze: 1, epochs: 1}", "split.test=0.3"], grid=grid, augment=augment, quiet=True)
assert len(results.finished) == 2, results.runs
assert state() == before, [i for i, (a, b) in enumerate(zip(state(), before)) if a != b]
"""


def test_a_quiet_run_prints_nothing_and_leaves_the_process_as_it_was(clips):
    scheduler = {"WORLD_SIZE": "4", "RANK": "1", "LOCAL_RANK": "1", "OMP_NUM_THREADS": "2"}
    variables = os.environ | scheduler | IMPORTS
    done = subprocess.run([sys.executable, "-c", STATE], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("name", ["tiny-linear", "nested-selection"])
def test_an_edited_card_and_the_users_own_files_outlive_any_rerun(clips, name):
    folder = run("clips", backbone="tiny", select="nested").folder
    for file in ("README.md", "notes.txt"):
        (folder / name / "model" / file).write_text("mine")
    (folder / "tiny-linear/model/model.safetensors").unlink()
    run("clips", backbone="tiny", select="nested")
    assert {(folder / name / "model" / file).read_text() for file in ("README.md", "notes.txt")} == {"mine"}
    shutil.rmtree(folder / "tiny-linear/jobs")
    write(clips / "low/new.wav", noisy(2000))
    run("clips", backbone="tiny", select="nested")
    [kept] = folder.glob(f"earlier/*/{name}/model")
    assert ((kept / "notes.txt").read_text(), len(load_model(kept).labels)) == ("mine", 3)
    assert "25 clips" in (folder / name / "model/README.md").read_text()


@pytest.mark.parametrize("change", ["code", "cache size"])
def test_other_training_code_or_another_way_to_augment_is_not_resumed(clips, monkeypatch, change):
    settings = ["backbone=tiny", "train={unfreeze: 1, epochs: 1}", "augment=noise", "split.test=0.3"]
    run("clips", settings)
    assert "training" in workspace.TRAINING_CODE
    if change == "code":
        monkeypatch.setattr(workspace, "package_digest", lambda *_: "edited")
    else:
        monkeypatch.setenv("ZOO_CACHE_GIB", "0")
    assert (run("clips", settings).folder / "earlier/1").exists()


@pytest.mark.parametrize("key", ["select", "push", "report.audio"])
def test_a_grid_over_what_applies_to_the_whole_run_is_refused(key):
    with pytest.raises(ZooError, match="whole run"):
        read_grid("esc10", [f"grid.{key}=[a, b]"])


@pytest.mark.parametrize(
    ("base", "own", "expected"),
    [
        ("{path: a, columns: {label: x}}", "{hub: o/n}", {"name": "hub", "columns": None}),
        ("{hub: o/n, config: c}", "{path: a}", {"name": "files"}),
        ("{name: demo, clips_per_class: 9}", "{path: a}", {"name": "files"}),
        ("esc10", "{path: a}", {"name": "files"}),
        ("{path: a, skip_bad: true}", "{path: b}", {"name": "files", "skip_bad": True}),
    ],
)
def test_a_recipe_can_extend_one_with_another_source_of_data(base, own, expected):
    Path("base.yaml").write_text(f"data: {base}\nbackbone: mfcc")
    Path("own.yaml").write_text(f"extends: base.yaml\ndata: {own}")
    assert expected.items() <= read_grid("own.yaml").recipes[0].data.items()


def test_joined_backbones_follow_the_seed():
    first, second = (describe_parts({"name": "concat", "of": ["tiny", "mfcc"]}, seed)[0] for seed in (0, 1))
    assert first.weights_key != second.weights_key == describe("tiny", 1).weights_key


@pytest.mark.parametrize("damage", ["zeros", "thresholds"])
def test_a_damaged_model_is_one_message(trained, capsys, damage):
    folder = Path(shutil.copytree(trained.best_model, "model"))
    if damage == "zeros":
        path = folder / "model.safetensors"
        save_file({name: np.zeros_like(value) for name, value in load_file(path).items()}, path)
    else:
        config = json.loads((folder / "config.json").read_text()) | {"multi_label": True, "thresholds": [0.5, 0.5]}
        (folder / "config.json").write_text(json.dumps(config))
    status, out, err = command(capsys, "predict", folder, write("a.wav", noisy()))
    assert (status, out, damage in err) == (1, "", True)


def test_results_that_lack_any_key_are_reported_or_refused(trained, capsys):
    stored = json.loads(Path(shutil.copytree(trained.folder, "run"), "results.json").read_text())
    [first, _], statuses = stored["runs"], set()
    for owner in (stored, first, first["cost"], first["metrics"], first["folds"][0]):
        for key in list(owner):
            value = owner.pop(key)
            Path("run/results.json").write_text(json.dumps(stored))
            status, _, err = command(capsys, "report", "run", "--no-audio")
            statuses.add(status)
            assert not status or key in err, err
            owner[key] = value
    assert statuses == {0, 1}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_in_latin_1(clips, capsys):
    (clips / "low/0.wav").rename(clips / os.fsdecode(b"low/caf\xe9.wav"))
    (clips / "mid").rename(clips / os.fsdecode(b"m\xe9dium"))
    assert command(capsys, "run", "clips", "backbone=tiny")[0] == 0
    status, out, _ = command(capsys, "predict", "runs/clips/tiny-linear", "clips")
    assert (status, out.count("\n")) == (0, 24)
    assert command(capsys, "embed", "runs/clips/tiny-linear", "clips", "--out", "e.npz")[0] == 0


@pytest.mark.parametrize("seconds", [0.15, 0.4, 0.9])
def test_an_early_interruption_shows_no_traceback(clips, seconds):
    words = [sys.executable, "-m", "zoo", "run", "clips", "backbone=mfcc"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        assert "zoo/" not in process.stderr.read()
    assert process.returncode in (130, -signal.SIGINT)


def test_an_option_that_is_given_twice_is_refused(capsys):
    status, _, err = command(capsys, "monitor", "model.onnx", "--input", "a.wav", "--input=b.wav")
    assert (status, "--input is given more than once" in err) == (1, True)


def test_a_gpu_without_kernels_is_passed_over(monkeypatch, capsys):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(device, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(device, "_cuda_works", device._cuda_works.__wrapped__)
    assert device.pick_device() != "cuda"
    assert "no kernel image" in capsys.readouterr().err


def test_mps_is_used_from_one_thread(monkeypatch):
    import threading

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    threads = device.across_cores(lambda _: threading.current_thread(), range(9), "mps")
    assert set(threads) == {threading.current_thread()}


def test_frozen_layers_of_wav2vec2_do_not_drop_out():
    backbone = network(small_backbone("wav2vec2"))
    backbone.unfreeze(1)
    Trainable(Head(1), backbone).train()
    below = [backbone.run_block(0, torch.ones(1, 8000).cumsum(1).sin())[-2] for _ in range(2)]
    assert torch.equal(*below)
    assert backbone.net.encoder.layers[-1].training


def test_a_combination_whose_id_has_changed_is_trained_again_beside_its_earlier_work(clips, monkeypatch):
    recipe = {"data": "clips", "backbone": {"name": "concat", "of": ["mfcc", "tiny"]}, "split": {"folds": 2}}
    with monkeypatch.context() as patch:
        patch.setattr("zoo.config.combination._identifier", lambda *_: "concat-linear-000000")
        run(recipe, out="out")
    assert [one["status"] for one in run(recipe, out="out")] == ["ok"]
    assert load_model("out/earlier/1/concat-linear-000000/model").labels == ["high", "low", "mid"]


def test_without_av_a_file_that_needs_it_costs_only_its_own_row(trained, clips, monkeypatch):
    monkeypatch.setattr("zoo.audio.decode.find_spec", lambda _: None)
    Path("junk.wav").write_text("junk")
    bad, good = load_model(trained.best_model).predict(["junk.wav", clips / "low/0.wav"])
    assert ("pip install av" in bad.error, good.label) == (True, "low")
