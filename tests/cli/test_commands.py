import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sounds import noisy, write
from support import command


def test_a_folder_runs_with_no_recipe(capsys, clips, yamnet_weights):
    status, out, err = command(capsys, "run", "clips/")
    assert (status, "[1/1] auto-linear" in err) == (0, True)
    for text in (
        "auto-linear",
        "Chose ",
        "runs/clips/best",
        "Accuracy",
        "AUC",
        "MCC",
        "GPU",
        "RAM",
        "Time",
        "runs/clips/report.html",
    ):
        assert text in out


def test_a_failed_combination_makes_the_status_non_zero(capsys, clips):
    status, out, _ = command(capsys, "run", "clips", "grid.backbone=[tiny, {name: yamnet, weights: ./absent}]")
    assert (status, "tiny-linear" in out, "failed" in out) == (1, True, True)


def test_check_trains_and_writes_nothing(capsys):
    status, out, err = command(capsys, "check", "quickstart", "data.clips_per_class=5")
    assert (status, "25 clips" in out, "resnet18-bilstm" in out, "synthetic" in err) == (0, True, True, True)
    assert not Path("runs").exists()


def test_predict_prints_a_line_for_each_input_in_order(capsys, trained):
    write("a.wav", noisy(1966, 1.2))
    status, out, _ = command(capsys, "predict", trained.best_model, "a.wav", "b.wav", "a.wav", "--json", "--top-k", 9)
    first, second, third = map(json.loads, out.splitlines())
    assert (status, first["label"], len(first["scores"]), first) == (1, "low", 3, third)
    assert set(second) == {"path", "error"}
    status, out, _ = command(capsys, "predict", trained.best_model, "a.wav", "--json", "--timeline", "--top-k", 1)
    assert [(w["start_s"], w["end_s"], *w["scores"]) for w in map(json.loads, out.splitlines())] == [
        (0, 0.6, "low"),
        (0.6, 1.2, "low"),
    ]


def test_a_timeline_is_drawn_over_the_spectrogram(capsys, trained):
    write("a.wav", np.concatenate([noisy(1966, 0.6, 3), np.zeros(9600, "float32")]))
    status, out, _ = command(capsys, "predict", trained.best_model, "a.wav", "--timeline", "--picture", "a.png")
    assert (status, ["nothing I know" in line for line in out.splitlines()]) == (0, [False, True])
    strip = np.array(Image.open("a.png"))[20, :, 0]
    assert strip[400] < 120 and strip[1100] > 220


def test_embed_takes_folders(capsys, trained, clips):
    assert command(capsys, "embed", trained.best_model, "clips/low", "--out", "e.npz")[0] == 0
    with np.load("e.npz") as stored:
        assert (stored["embeddings"].shape, Path(stored["paths"][0])) == ((8, 16), Path("clips/low/0.wav"))


def test_report_compares_runs_wherever_they_were_moved(capsys, trained):
    for name in ("monday", "tuesday"):
        shutil.copytree(trained.folder, name)
    status, out, _ = command(capsys, "report", "monday", "tuesday")
    assert (status, out.count(" best\n"), out.count(" undecided\n")) == (0, 1, 3)
    assert "tuesday/tiny-bilstm" in Path("comparison.html").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        "run absent.yaml",
        "run quickstart epochs",
        "list backbone",
        "check esc10 data=demo backbone.weights=./absent",
        "check quickstart backbone=timm:resnet5",
        "report .",
        "predict nothing a.wav",
    ],
)
def test_a_mistake_is_one_message(capsys, arguments):
    status, out, err = command(capsys, *arguments.split())
    [message] = [line for line in err.splitlines() if not line.startswith("Warning: ")]
    assert (status, out, message.startswith("Error: ")) == (1, "", True)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("check clips grid.backbone=[mfcc, tiny]", "Put quotes around"),
        ("check clips grid.backbone=mfcc,tiny", "in brackets"),
        ("check clip/", "Did you mean 'clips/'"),
        ("predict clips/low/0.wav model", "The model comes first"),
        ("predict model clips/low/0.wav", "needs the backbone 'mine'"),
        ("push me/birds runs/out/model", "'runs/out/model' is not a Hub id"),
        ("report runs", "It holds: runs/out"),
    ],
)
def test_a_common_slip_gets_its_remedy(capsys, clips, trained, arguments, hint):
    shutil.copytree(trained.folder, "runs/out")
    config = Path(shutil.copytree(trained.best_model, "model"), "config.json")
    config.write_text(config.read_text().replace('"tiny"', '"mine"'))
    status, _, err = command(capsys, *arguments.split())
    assert (status, hint in err) == (1, True), err


def test_check_says_when_it_cannot_see_a_leak(capsys, clips):
    inferred, off = (command(capsys, "check", "clips", f"data.infer_groups={on}")[1] for on in ("true", "false"))
    assert "5-fold, inferred groups" in inferred
    assert "one group to a file" in off
    assert "not checked" in off
    assert "no leak" not in inferred + off


@pytest.mark.parametrize("verb", ["--help", "list"])
def test_help_and_lists_import_no_torch(verb):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "zoo", verb], capture_output=True, text=True)
    assert (done.returncode, " torch" in done.stderr) == (0, False)
    assert "recipe" in done.stdout.lower()
