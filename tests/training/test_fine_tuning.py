import errno
import json
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sounds import noisy, write
from support import ROOT, SMALL_AST, cached_keys, network, probabilities

from zoo import run
from zoo.config.combination import combinations
from zoo.config.recipe import read_grid
from zoo.errors import ZooError
from zoo.models.head import Head
from zoo.training import loop
from zoo.training.loop import rate_factor
from zoo.training.settings import TrainSettings
from zoo.training.trainable import Trainable


@pytest.fixture
def recipe(clips):
    train = {"unfreeze": "all", "epochs": 2, "batch_size": 8, "lr": 0.003, "precision": "fp32", "device": "cpu"}
    train["validation"] = 0  # Or the probe, which is right on every tone, would be kept.
    train["degraded_views"] = False  # So that each epoch's loss is of the same examples.
    return {"data": {"path": str(clips)}, "backbone": "tiny", "split": {"test": 0.25}, "train": train}


@pytest.fixture
def tune(recipe):
    numbers = count()
    return lambda *overrides: run(recipe, overrides, out=f"out{next(numbers)}")


def history(results):
    return results[0]["folds"][0]["history"]


@pytest.mark.parametrize(("top", "moved"), [("none", ""), (1, "2"), (2, "12"), (9, "012"), ("all", "012")])
def test_only_the_top_blocks_move(tune, top, moved):
    saved, original = (
        load_file(tune(f"train.unfreeze={top}").best_model / "model.safetensors"),
        network({"name": "tiny"}),
    )
    changed = {
        name for name, value in original.state_dict().items() if not torch.equal(value, saved[f"backbone.{name}"])
    }
    assert {name.split(".")[1] for name in changed} == set(moved)
    assert not any("running" in name for name in changed)


@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_the_head_is_fitted_before_the_backbone_moves(tune, head):
    assert history(tune(f"head={head}", "train.lr=1e-9"))[0]["train_accuracy"] == 1


@pytest.mark.parametrize("head", ["{name: linear, l2: 1e-6}", "{name: linear, l2: 100}", "ridge"])
def test_tuning_starts_from_a_head_as_sure_as_smoothed_labels_allow(tune, head):
    smoothed = np.array([0.9, 0, 0]) + 0.1 / 3
    first = history(tune(f"head={head}", "train.lr=1e-9"))[0]
    assert first["train_loss"] == pytest.approx(-smoothed @ np.log(smoothed), abs=0.08)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "adamax", "nadam"])
def test_each_optimiser_lowers_the_loss(tune, optimizer):
    settings = "train.epochs=12", "train.lr=0.0005", "train.validation=0.1", "train.label_smoothing=0"
    epochs = history(tune(f"train.optimizer={optimizer}", *settings))
    assert epochs[-1]["train_loss"] < epochs[0]["train_loss"]
    assert set(epochs[0]) == {"epoch", "train_loss", "train_accuracy", "validation_loss", "validation_accuracy"}


@pytest.mark.parametrize("change", ["train.micro_batch=3", "train.checkpointing=true", "train.workers=2"])
def test_how_the_work_is_done_does_not_change_what_is_learnt(tune, change):
    shared = "augment=[noise, specaugment, mixup]", "train.eps=1e-3"
    np.testing.assert_allclose(probabilities(tune(*shared, change)), probabilities(tune(*shared)), atol=2e-3)


@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_a_cached_prefix_gives_what_the_whole_network_does(tune, monkeypatch, head):
    settings = "train.unfreeze=1", "train.degraded_views=true", f"head={head}"
    cached = probabilities(tune(*settings))
    monkeypatch.setenv("ZOO_CACHE_GIB", "0")
    np.testing.assert_allclose(probabilities(tune(*settings)), cached, atol=2e-3)


def test_running_out_of_memory_keeps_the_effective_batch(tune, monkeypatch, capsys):
    expected, forward = probabilities(tune("train.eps=1e-3")), Trainable.forward

    def cramped(self, examples):
        if len(examples) > 2:
            raise torch.OutOfMemoryError
        return forward(self, examples)

    monkeypatch.setattr(Trainable, "forward", cramped)
    np.testing.assert_allclose(probabilities(tune("train.eps=1e-3")), expected, atol=2e-3)
    assert "micro-batches of 2" in capsys.readouterr().err


def test_a_non_finite_loss_fails_the_combination(tune):
    [result] = tune("train.lr=1e30", "train.warmup=0")
    assert (result["status"], "finite" in result["error"]) == ("failed", True)


def test_half_precision_survives_silence_and_full_scale_noise(tune, clips):
    for take in range(3):
        write(clips / f"low/silent{take}.wav", np.zeros(9000 + take))
        write(clips / f"high/loud{take}.wav", np.random.default_rng(take).choice([-1.0, 1.0], 9000))
    assert np.isfinite(probabilities(tune("train.precision=bf16"))).all()


def test_early_stopping_returns_to_the_best_epoch(tune):
    steady = "train.schedule=constant", "train.warmup=0", "train.lr=0.05", "train.validation=0.1", "head=mlp"
    steady += "train.unfreeze=none", "train.with_linear=false", "train.label_smoothing=0.1"
    stopped = tune(*steady, "train.epochs=50", "train.patience=2")
    best = min(history(stopped), key=lambda epoch: epoch["validation_loss"])["epoch"]
    assert len(history(stopped)) == best + 2
    np.testing.assert_array_equal(
        probabilities(stopped), probabilities(tune(*steady, f"train.epochs={best}", "train.patience=50"))
    )


def test_the_rate_warms_up_and_decays():
    rates = [rate_factor(TrainSettings(epochs=10), step, 10) for step in range(100)]
    assert rates[:11] == sorted(rates[:11])
    assert (rates[10], rates[55]) == pytest.approx((1, 0.5))
    assert rate_factor(TrainSettings(schedule="exponential"), 60, 10) == pytest.approx(0.85**2)


def test_clips_of_very_different_lengths_train(tune, clips):
    write(clips / "low/long.wav", noisy(1966, 45))
    write(clips / "low/short.wav", noisy(1966, 0.05))
    [result] = tune("head=bilstm", "split={folds: 2}")
    assert (result["clips"], result["folds"][0]["window_s"]) == (26, [1.5])
    assert any("over 30 s" in warning for warning in result["warnings"])


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupted_run_ends_as_an_unbroken_one(recipe, monkeypatch, failure):
    overrides = "split={folds: 2}", "augment=[noise, mixup]", "head=bilstm", "train.epochs=3"
    expected, epoch, trained = probabilities(run(recipe, overrides, out="whole")), loop.Loop.epoch, []

    def breaking(self, examples, rows, number, *rest):
        trained.extend([number] * bool(self.trainable.backbone))
        if trained == [1, 2, 3, 1, 2]:
            raise failure
        return epoch(self, examples, rows, number, *rest)

    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(loop.Loop, "epoch", breaking)
    with pytest.raises((KeyboardInterrupt, ZooError)):
        run(recipe, overrides, out="broken")
    np.testing.assert_array_equal(probabilities(run(recipe, overrides, out="broken")), expected)
    assert trained == [1, 2, 3, 1, 2, 2, 3, 1, 2, 3]


def test_a_killed_process_resumes_to_the_same_predictions(recipe, capsys):
    script = """
import json, os, sys
import support, zoo
from zoo.training import loop
zoo.backbones.register("tiny")(support.Tiny)
loop.SAVE_EVERY_S, save = 0, loop.Loop._save
loop.Loop._save = lambda *arguments: (save(*arguments), os.kill(os.getpid(), 9))
zoo.run(json.loads(sys.argv[1]), out=sys.argv[2])
"""
    recipe["augment"] = ["time_stretch", "specaugment"]
    killed = subprocess.run(
        [sys.executable, "-c", script, json.dumps(recipe), Path("out").resolve()], cwd=ROOT / "tests"
    )
    assert killed.returncode == -signal.SIGKILL
    np.testing.assert_array_equal(probabilities(run(recipe, out="out")), probabilities(run(recipe, out="whole")))
    assert "Continuing after epoch 1" in capsys.readouterr().err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_measures_each_combinations_own_peak(recipe):
    small = {"name": "ast", "weights": "none", "config": SMALL_AST, "patchout": 0.4}
    grid = {"backbone": [{"name": "resnet50", "weights": "none"}, small]}
    results = run(recipe | {"grid": grid}, ["train.device=auto", "train.precision=auto"])
    peaks = {one["backbone"]: one["cost"]["peak_gpu_mib"] for one in results}
    assert 0 < peaks["ast"] < peaks["resnet50"]


@pytest.mark.parametrize("split", ["split.test=0.25", "split={folds: 2}"])
def test_the_probe_is_kept_where_tuning_makes_things_worse(tune, split):
    results = tune("train.lr=0.3", "train.warmup=0", "train.validation=0.3", split)
    saved, original = load_file(results.best_model / "model.safetensors"), network({"name": "tiny"})
    assert all(torch.equal(value, saved[f"backbone.{name}"]) for name, value in original.state_dict().items())
    np.testing.assert_array_equal(probabilities(results), probabilities(tune("train.unfreeze=none", split)))
    assert any("the result is the frozen backbone" in warning for warning in results[0]["warnings"])


def test_fine_tuning_has_its_own_augmentations_unless_the_recipe_names_any():
    def planned(*overrides):
        [one] = combinations(read_grid({"data": "demo", "backbone": "mn04"}, overrides))
        return one.id, [spec["name"] for spec in one.parts["augment"]]

    assert planned() == ("mn04-linear", [])
    assert planned("train.unfreeze=all") == ("mn04-linear-tuned", ["warp", "equaliser", "mixup"])
    assert planned("train.unfreeze=all", "augment=[]") == ("mn04-linear-unaugmented-tuned", [])
    assert planned("train.unfreeze=all", "augment=noise") == ("mn04-linear-noise-tuned", ["noise"])


@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_a_tuned_backbone_leaves_no_features_behind(tune, monkeypatch, head):
    monkeypatch.setattr("zoo.training.gradient._helps", lambda *_: True)
    results = tune(f"head={head}", "train.validation=0.3", "split={folds: 2}")
    assert all(fold["tuned"] for fold in results[0]["folds"])
    assert len({name for name, _ in cached_keys()}) == 1


def test_the_weights_of_the_last_epochs_are_averaged(tune):
    def weights(epochs, average):
        steady = "train.schedule=constant", "train.warmup=0", f"train.epochs={epochs}", f"train.average={average}"
        return load_file(tune(*steady).best_model / "model.safetensors")["backbone.net.0.1.weight"]

    torch.testing.assert_close(weights(4, 0.5), (weights(3, 0) + weights(4, 0)) / 2)


def test_a_relative_rate_moves_each_layer_by_its_own_scale():
    backbone = network({"name": "tiny"})
    backbone.unfreeze("all")
    backbone.net[1][0].weight.data *= 100
    trainable = Trainable(Head(1), backbone)
    before = [p.detach().clone() for p in backbone.parameters()]
    for parameter in backbone.parameters():
        parameter.grad = torch.ones_like(parameter)
    loop.optimiser_for(trainable, TrainSettings(relative_lr=0.01, weight_decay=0)).step()
    for old, new in zip(before, backbone.parameters(), strict=True):
        scale = max(old.square().mean().sqrt(), loop.LEAST_SCALE)
        torch.testing.assert_close(old - new, torch.full_like(old, 0.01 * scale), rtol=0.01, atol=0)
