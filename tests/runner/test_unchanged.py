import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sounds import noisy, write
from support import command, imported_torch

from zoo import run

SETTINGS = ["backbone=mfcc", "split.folds=2"]


def without_torch(*words):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "zoo", *words], capture_output=True, text=True)
    assert done.returncode == 0 and not imported_torch(done.stderr)
    return done.stdout


def edit_keeping_its_time():
    before = Path("clips/low/0.wav").stat()
    os.utime(write("clips/low/0.wav", noisy(5000, 0.6)), ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "audio": edit_keeping_its_time,
    "clip": lambda: write("clips/low/new.wav", noisy(2000, 0.6)),
    "label": lambda: Path("clips/low/0.wav").rename("clips/mid/moved.wav"),
    "result": lambda: Path("runs/clips/report.html").unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_rerun_does_nothing_until_something_changes(clips, capsys, change):
    first = run("clips", SETTINGS)
    assert (run("clips", SETTINGS) == first, "Nothing has changed" in capsys.readouterr().err) == (True, True)
    CHANGES[change]()
    assert "Nothing has changed" not in command(capsys, "run", "clips", *SETTINGS)[2]
    assert Path("runs/clips/report.html").exists()


def test_a_rerun_and_a_second_prediction_import_no_torch(clips, capsys, monkeypatch):
    run("clips", SETTINGS)
    assert "mfcc-linear" in without_torch("run", "clips", *SETTINGS)
    monkeypatch.setattr("zoo.cli.models.KEPT_COPIES", 20)
    words = "predict", "runs/clips/best", "clips/mid/1.wav"
    exact, first = command(capsys, *words, "--device", "cpu"), command(capsys, *words)
    assert ("once" in exact[2], "once" in first[2], exact[1] == first[1] == without_torch(*words)) == (
        False,
        True,
        True,
    )
    shutil.move("clips/mid", "clips/renamed")
    run("clips", SETTINGS)
    monkeypatch.setattr("zoo.export.write.write_onnx", None)  # Another model, which cannot be exported.
    again = [command(capsys, "predict", "runs/clips/best", "clips/renamed/1.wav") for _ in range(2)]
    assert [("wav  renamed" in out, "once" in err) for _, out, err in again] == [(True, True), (True, False)]
