import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sounds import RATE, write
from support import command, extractors_of, features_of, network, read_rows, scene, small_backbone, write_field

from zoo import ZooError, load_model, run
from zoo.audio.frames import WINDOW_FRAMES
from zoo.config.recipe import read_grid
from zoo.registry import backbones, frame_heads
from zoo.runner.plan import plan

QUICK = ["backbone=tiny", "split.test=0.3", "train.epochs=1", "data.infer_groups=false"]
SINGLE = [name for name in backbones.entries if name not in ("auto", "concat", "mn20", "mn40", "densenet201")]


def test_a_folder_with_label_files_gives_a_detector_and_its_scores(detecting):
    [one], stored = detecting, json.loads((detecting.folder / "results.json").read_text())
    assert (one["task"], one["ranked_by"], stored["format_version"]) == ("detect", "event_f1", 2)
    assert one["metrics"]["event_f1"] > 0.85 and one["metrics"]["auc"] > 0.99  # A third of the events touch another.
    assert {"event_recall", "event_precision", "segment_f1", "false_alarms_per_hour"} <= one["intervals"].keys()
    assert [own["label"] for own in one["classes"] if own["intervals"]["event_f1"]] == ["high", "low"]
    page = (detecting.folder / "report.html").read_text()
    assert 'aria-label="Recall against False alarms an hour"' in page and "Timelines" in page and "data:audio" in page


def test_the_held_out_events_are_those_that_the_saved_model_detects(detecting):
    rows, root = read_rows(detecting.folder / detecting[0]["id"] / "events.csv"), Path(detecting[0]["data_root"])
    found = load_model(detecting.best_model).detect([root / path for path in dict.fromkeys(r["path"] for r in rows)])
    assert list(rows[0]) == ["path", "start", "end", "label", "score"]
    assert sorted((Path(e.path).name, e.start_s, e.end_s, e.label) for e in found) == sorted(
        (row["path"], float(row["start"]), float(row["end"]), row["label"]) for row in rows
    )


def test_held_out_labels_influence_nothing(detecting):
    write_field(Path("field"), 3, 10)
    Path("field/test").mkdir()
    Path("field/train").mkdir()
    for file in list(Path("field").glob("rec*")):
        file.rename(file.parent / ("test" if file.stem == "rec0" else "train") / file.name)
    models = [run("field", [QUICK[0], QUICK[2]], out="a").best_model]
    Path("field/test/rec0.txt").write_text("1\t9\tlow\n")
    models.append(run("field", [QUICK[0], QUICK[2]], out="b").best_model)
    assert len({(model / "model.safetensors").read_bytes() for model in models}) == 1
    assert load_model(models[0]).config.postprocessing == load_model(models[1]).config.postprocessing


def test_rare_events_in_one_long_recording():
    truth = [(start, start + 0.5, "high") for start in np.arange(20, 900, 45).tolist()]
    write("field/night.flac", scene(truth, 900))
    Path("field/night.txt").write_text("".join(f"{a}\t{b}\n" for a, b, _ in truth))
    [one] = run(
        "field", ["backbone=tiny", "split.folds=2", "train={epochs: 10, patience: 3, false_alarms_per_hour: 1}"]
    )
    assert one["protocol"] == "2-fold, blocks of time" and one["events"] == 20
    assert one["metrics"]["event_recall"] > 0.8 and one["metrics"]["false_alarms_per_hour"] < 20
    assert any("Too little audio" in warning for warning in one["warnings"])


def test_a_grid_of_heads_is_ranked_selected_and_reported_again(capsys):
    write_field(Path("field"), 4, 10)
    results = run("field", [*QUICK, f"grid.head={list(frame_heads.entries)}", "select=nested"], out="out")
    assert [one["status"] for one in results] == ["ok"] * 5 and results[1]["p_vs_best"] > 0
    status, output, _ = command(capsys, "report", "out")
    assert status == 0 and "False alarms/h" in output


@pytest.mark.parametrize("settings", [["train.unfreeze=1", "augment=gain"], ["train.unfreeze=all"]])
def test_fine_tuning(settings, monkeypatch, capsys):
    monkeypatch.setattr("zoo.training.objective.LEAST_WINDOWS", 8)
    results = run(write_field(Path("field"), 4, 10), [*QUICK, *settings, "train.validation=0", "train.lr=1e-4"])
    tuned, frozen = load_model(results.best_model).backend.predictor.networks[0], network("tiny")
    assert not torch.equal(tuned.blocks[-1][0].weight, frozen.blocks[-1][0].weight)
    assert results[0]["metrics"]["auc"] > 0.9
    assert "made the model worse" not in capsys.readouterr().err


def test_a_fine_tuning_that_ruins_its_model_is_undone_or_warned_of(monkeypatch, capsys):
    monkeypatch.setattr("zoo.training.objective.LEAST_WINDOWS", 8)
    field, ruinous = write_field(Path("field"), 4, 10), [*QUICK, "train.unfreeze=all", "train.lr=0.1"]
    assert run(field, [*ruinous, "train.validation=0.3"])[0]["metrics"]["auc"] > 0.9
    assert "made the model worse" not in capsys.readouterr().err
    run(field, [*ruinous, "train.validation=0"])
    assert "made the model worse" in capsys.readouterr().err


def test_ultrasound_is_slowed_down_and_its_times_are_real():
    for file in write_field(Path("field"), 4, 20).glob("*.txt"):
        rows = [line.split("\t") for line in file.read_text().splitlines()]
        events = [(float(a), float(b), label) for a, b, label in rows]
        write(file.with_suffix(".wav"), scene(events, 29), 10 * RATE)
        file.write_text("".join(f"{a / 10}\t{b / 10}\t{label}\n" for a, b, label in events))
    model = load_model(run("field", [*QUICK, "train.epochs=4", "cleanup.slow_down=10"]).best_model)
    [event] = model.detect(scene([(12, 13, "low")], 20), 10 * RATE)
    assert (event.start_s, event.end_s) == pytest.approx((1.2, 1.3), abs=0.02)


@pytest.mark.parametrize("name", SINGLE)
def test_every_backbone_keeps_time(name):
    [extractor] = extractors_of(small_backbone(name), keeps_time=True)
    [features] = features_of([extractor], [np.random.default_rng(0).normal(0, 0.1, 3 * RATE).astype("float32")], ())
    shape = extractor.shape
    logits = frame_heads.create({"name": "cnn"}, shape, 3).array_logits([features["pooled"]])
    assert logits.shape == (1, WINDOW_FRAMES, 3, 2)
    assert max(steps for steps, _ in shape.depths) >= 0.8 * WINDOW_FRAMES


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("augment=time_shift", "time_shift would move it"),
        ("cleanup.remove_silence=true", "would move it"),
        ("backbone={name: concat, of: [mfcc, tiny]}", "one backbone"),
        ("head=ridge", "Unknown head 'ridge'"),
        ("backbone.window_s=2", "does not go with detection"),
        ("task=classify", "does not have a folder for each"),
    ],
)
def test_settings_that_do_not_fit_are_refused(setting, message):
    with pytest.raises(ZooError, match=message):
        run(write_field(Path("field"), 2, 5), [setting])


def test_the_shipped_recipe_finds_coughs(real_data, mn04_weights):
    real_data("coughs")
    [one] = run("coughs", ["train={epochs: 4, patience: 4}"])
    assert one["events"] == 232 and one["metrics"]["auc"] > 0.98 and one["metrics"]["event_f1"] > 0.7


def test_each_fold_takes_its_resolution_from_its_own_training_events(tmp_path):
    for number, length in enumerate([0.1, 0.1, 0.5, 0.5]):
        events = [(start, start + length, "low") for start in range(1 + number % 2, 12, 2)]
        write(tmp_path / f"field/rec{number}.wav", scene(events, 13, number))
        rows = [f"rec{number}.wav,{start},{end},{label},{number // 2}\n" for start, end, label in events]
        with (tmp_path / "field/events.csv").open("a") as table:
            table.writelines(["path,start,end,label,fold\n"] * (not number) + rows)
    recipe = {"data": tmp_path / "field/events.csv", "task": "detect", "backbone": "tiny"}

    def factors(*overrides):
        return [fold.slow_down for fold in plan(read_grid(recipe, overrides))[0].folds_to_fit]

    assert factors() == [1, 2, 1]
    assert factors("cleanup.slow_down=1") == [1, 1, 1]
    results = run(recipe, ["split.test=[1]", "split.train=[0]", "train={epochs: 1, validation: 0}"])
    assert load_model(results.best_model).config.frame_s == 0.02
    assert any("frames of 20 ms" in warning for warning in results[0]["warnings"])
