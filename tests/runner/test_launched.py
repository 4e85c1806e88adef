"""Two real processes on the CPU, joined over loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import IMPORTS, TIMEOUT_S, cached_keys, probabilities, read_rows

from zoo import run
from zoo.report.results import read_results

# Each process notes the clips that it takes through a tuned backbone and
# the files that it writes. At one learning rate the second fails,
# just before the gradients are added.
SCRIPT = """
import json, os, sys
import support, torch, zoo
from zoo.training.features import FeatureStore

zoo.backbones.register("tiny")(support.Tiny)
rank, scored, written = os.environ["RANK"], [], []
fill, cat = FeatureStore.fill, torch.cat
FeatureStore.fill = lambda self, *given: scored.extend(given[1:2] * self.is_tuned) or fill(self, *given)
doomed = lambda frame: frame.f_code.co_name == "add_gradients" and frame.f_back.f_locals["self"].settings.lr == 0.5
torch.cat = lambda *given, **more: 1 / (rank == "0" or not doomed(sys._getframe(1))) and cat(*given, **more)
sys.addaudithook(lambda event, of: event == "os.rename" and ".partial" in str(of[0]) and written.append(str(of[1])))
results = zoo.run(json.loads(sys.argv[1]), out="two")
json.dump({"scored": scored, "written": written, "ids": [one["id"] for one in results]}, open(f"{rank}.json", "w"))
"""


def launch(launcher, *words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = {
        "torchrun": ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"],
        "accelerate": ["accelerate.commands.launch", "--multi_gpu", "--num_processes=2", f"--main_process_port={port}"],
    }[launcher]
    variables = IMPORTS | {"CUDA_VISIBLE_DEVICES": "", "ZOO_CACHE_DIR": "cache of two"}
    variables["GLOO_SOCKET_IFNAME"] = socket.if_nameindex()[0][1]
    command = [sys.executable, "-m", *start, *words]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=TIMEOUT_S)


def test_two_processes_fine_tune_as_one_does(clips):
    # Batches of 5 divide unevenly, and the last, of one clip, leaves a process with none.
    train = {
        "epochs": 3,
        "batch_size": 5,
        "lr": 0.003,
        "validation": 0,
        "eps": 1e-3,
        "precision": "fp32",
        "device": "cpu",
    }
    recipe = {"data": str(clips), "backbone": "tiny", "split": {"test": 0.25}, "train": train}
    varied = {"train.unfreeze": ["all", 1, "none"], "augment": [["noise"], ["mixup"]]}
    Path("script.py").write_text(SCRIPT)
    done = launch("torchrun", "script.py", json.dumps(recipe | {"grid": varied | {"train.lr": [0.5, 0.003]}}))
    assert done.returncode == 0, done.stderr
    one, two = run(recipe, grid=varied), read_results(Path("two"))
    ids = [entry["id"] for entry in two]
    for index, alone in enumerate(one):
        shared, folders = two[ids.index(alone["id"])], [results.folder / alone["id"] for results in (one, two)]
        np.testing.assert_allclose(probabilities(two, ids.index(alone["id"])), probabilities(one, index), atol=1e-3)
        expected, weights = (load_file(folder / "model/model.safetensors") for folder in folders)
        for name in expected.keys() - {"familiarity.reference"}:
            np.testing.assert_allclose(weights[name], expected[name], rtol=1e-2, atol=1e-4, err_msg=name)
        for ours, theirs in zip(*(entry["folds"][0]["history"] for entry in (shared, alone)), strict=True):
            assert ours == pytest.approx(theirs, abs=1e-3)
        assert shared["cost"]["device"] == ("cpu" if alone["unfreeze"] == "none" else "2 x cpu")
        assert len({row["path"] for row in read_rows(folders[1] / "predictions.csv")}) == 6

    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in "01")
    ours, theirs = (set(map(tuple, one["scored"][0])) for one in (first, second))
    assert (len(ours) - len(theirs), ours & theirs) == (0, set())
    assert {Path(name).resolve().relative_to(Path.cwd()).parts[0] for name in second["written"]} == {"cache of two"}
    assert first["ids"] == second["ids"] == ids
    failures = [entry["error"] for entry in two if entry["status"] == "failed"]
    assert failures == ["In process 1: ZeroDivisionError: division by zero"] * 4


def test_auto_chooses_and_scores_in_two_processes_as_in_one(clips):
    settings = ["backbone.of=[{name: mfcc, coefficients: 1}, mfcc]", "split.folds=2", "cleanup.min_max=true"]
    done = launch("torchrun", "-m", "zoo", "run", "clips", *settings, "--out", "two")
    assert done.returncode == 0, done.stderr
    one, two = run("clips", settings), read_results(Path("two"))
    assert (two[0]["reason"], sorted(cached_keys("cache of two"))) == (one[0]["reason"], sorted(cached_keys()))
    np.testing.assert_allclose(probabilities(two), probabilities(one), atol=1e-4)


def test_the_command_under_accelerate_reports_once(clips):
    network = "backbone={name: timm:test_resnet, weights: none}"  # It learns batch statistics.
    done = launch(
        "accelerate", "-m", "zoo", "run", "clips", network, "split.test=0.25", "train={unfreeze: all, epochs: 1}"
    )
    assert (done.returncode, done.stdout.count("Best model"), done.stderr.count("[1/1]")) == (0, 1, 1), done.stderr
    assert read_results(Path("runs/clips"))[0]["cost"]["device"] == "2 x cpu"


def test_each_process_takes_its_own_gpu_before_it_tries_one(monkeypatch):
    import torch

    from zoo.training import distributed

    calls = []

    def tried():
        raise KeyboardInterrupt(calls)

    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(distributed, "pick_device", tried)
    for name, stand_in in {"is_available": lambda: True, "device_count": lambda: 4, "set_device": calls.append}.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    with pytest.raises(KeyboardInterrupt, match=r"\[3\]"), distributed.join():
        pass
