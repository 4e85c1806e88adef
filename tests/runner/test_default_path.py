"""The default job, from a recipe to a prediction, in processes that must not import torch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from sounds import noisy, write
from support import IMPORTS, command, imported_torch, need_hub, write_field

from zoo import run
from zoo.models.spec import describe

SETTINGS = ["backbone=mfcc", "split.folds=2"]


def without_torch(*words):
    started = [sys.executable, "-X", "importtime", "-m", "zoo", *map(str, words)]
    done = subprocess.run(started, capture_output=True, text=True, env=os.environ | IMPORTS)
    assert (done.returncode, imported_torch(done.stderr)) == (0, False)
    return done.stdout


def test_the_default_job_imports_no_torch(clips, mn04_weights, yamnet_weights):
    need_hub("openai/whisper-tiny")
    assert describe("mn04").arrays  # Its .pt file is converted once, with torch.
    assert "Chose" in without_torch("run", "clips")
    assert "Chose" in without_torch("run", "clips")
    assert "wav  mid" in without_torch("predict", "runs/clips/best", "clips/mid/1.wav")
    assert "1.wav" in without_torch("predict", "mn04", "clips/mid/1.wav")


def test_a_default_detector_runs_without_torch(mn04_weights, monkeypatch):
    monkeypatch.setattr("zoo.training.objective.LEAST_WINDOWS", 8)
    results = run(write_field(Path("field"), 3, 6), ["split.test=0.34", "train={epochs: 1, degraded_views: false}"])
    assert without_torch("detect", results.best_model, "field/rec0.wav", "--threshold", 0.01)


def edit_keeping_its_time():
    before = Path("clips/low/0.wav").stat()
    os.utime(write("clips/low/0.wav", noisy(5000, 0.6)), ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "audio": edit_keeping_its_time,
    "clip": lambda: write("clips/low/new.wav", noisy(2000, 0.6)),
    "label": lambda: Path("clips/low/0.wav").rename("clips/mid/moved.wav"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_rerun_fits_nothing_until_something_changes(clips, capsys, change):
    first = run("clips", SETTINGS)
    Path("runs/clips/report.html").unlink()
    assert (run("clips", SETTINGS) == first, "3 of 3 fits are already done" in capsys.readouterr().err) == (True, True)
    assert Path("runs/clips/report.html").exists()
    CHANGES[change]()
    assert "already done" not in command(capsys, "run", "clips", *SETTINGS)[2]
