import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import noisy, write
from support import command, imported_torch, read_rows, scene, write_classes, write_field, write_table

from zoo import ZooError, evaluate, load_model, run
from zoo.report.ranking import compare

HERTZ = {"high": 300, "low": 1966, "mid": 3633, "whistle": 7000}


def site(name, labels, group="", takes=range(20, 26), swapped=False):
    """Rows for new clips. At a `swapped` site each class sounds like the one before."""
    return [
        (write(f"{name}/{label}{take}.wav", noisy(HERTZ[labels[i - swapped].lower()], 0.6, take)), label, group or name)
        for i, label in enumerate(labels)
        for take in takes
    ]


def table(*sites):
    return write_table("new.csv", [("path", "label", "group"), *(row for rows in sites for row in rows)])


def test_it_scores_the_model_as_it_is_and_names_the_group_that_fails(exported, capsys):
    data = table(site("good", ["high", "low", "mid"]), site("bad", ["high", "low"], takes=range(30, 33), swapped=True))
    [result], [of_export] = evaluate(exported[0], data), evaluate(exported[1], data)
    assert result["metrics"]["accuracy"] == of_export["metrics"]["accuracy"] == 18 / 24
    assert [(one["group"], one["clips"], one["accuracy"]) for one in result["by_group"]] == [
        ("bad", 6, 0),
        ("good", 18, 1),
    ]
    assert (result["leak"], set(result["intervals"]) >= {"accuracy", "mcc"}) == (0, True)
    status, out, _ = command(capsys, "evaluate", exported[1], data, "--out", "out")
    assert (status, "By group" in out, len(read_rows("out/model.onnx/suspects.csv"))) == (0, True, 6)


def test_an_export_is_evaluated_without_torch(exported):
    words = "evaluate", exported[1], table(site("a", ["low", "mid"])), "conditions=[reverb]"
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "zoo", *words], capture_output=True, text=True)
    assert (done.returncode, "Reverberation of 0.8 s" in done.stdout, imported_torch(done.stderr)) == (0, True, False)


def test_classes_that_one_side_lacks_are_explained_and_counted(exported):
    [result] = evaluate(exported[0], table(site("a", ["LOW", "mid", "whistle"])))
    told = " ".join(result["warnings"])
    assert (result["clips"], result["metrics"]["accuracy"]) == (18, pytest.approx(2 / 3))
    assert "low is LOW" in told and "whistle (6)" in told and "high (named" in told and "accuracy is 100.0%" in told
    with pytest.raises(ZooError, match=r"no class in common.*high, low, mid.*whistle"):
        evaluate(exported[0], table(site("b", ["whistle"])))


def test_one_class_will_do(exported):
    for take in range(3):
        write(f"new/low/{take}.wav", noisy(1966, 0.6, 40 + take))
    assert evaluate(exported[0], "new/")[0]["metrics"]["accuracy"] == 1


def test_a_tagger_is_judged_on_the_datas_classes(yamnet_weights):
    write("new/silence/a.wav", np.zeros(16_000, "float32"))
    write("new/sine_wave/a.wav", np.sin(np.arange(32_000) * 0.4).astype("float32") / 2)
    [result] = evaluate("yamnet", "new/")
    assert (result["metrics"]["accuracy"], "not judged (519)" in " ".join(result["warnings"])) == (1, True)


def test_clips_that_it_trained_on_are_pointed_out_also_for_a_copy_of_the_model(clips):
    shutil.copytree(run("clips", ["backbone=tiny", "split.folds=2"]).folder / "best", "deployed")
    old = [(write(f"renamed{n}.flac", soundfile.read(clips / f"low/{n}.wav")[0]), "low", "a") for n in range(2)]
    results = evaluate("deployed", table(old, site("b", ["high"])))
    assert (results[0]["leak"], "trained on 2 of these 8" in results[0]["warnings"][0]) == (0.25, True)
    assert list(results.predictions().query("fold == 'trained on'").path) == ["renamed0.flac", "renamed1.flac"]


def test_two_models_with_other_classes_are_compared_on_the_same_clips(exported):
    two = run(write_classes(Path("two"), ("high", "low")), ["backbone=tiny", "split.folds=2"]).best_model
    data = table(*(site(f"s{n}", ["high", "low", "mid"], takes=[50 + n]) for n in range(12)))
    results, _ = compare(
        [evaluate(model, data, out=name).folder for name, model in (("old", two), ("new", exported[0]))]
    )
    assert [(one["id"][:3], one["comparison"], one["verdict"]) for one in results] == [
        ("new", 1, "best"),
        ("old", 1, "worse"),
    ]


def test_conditions_show_the_fall(exported):
    write("noises/hum.wav", noisy(300, 3))
    hum = {"name": "background", "path": "noises", "min_snr_db": -20, "max_snr_db": -20}
    results = evaluate(exported[0], table(site("a", ["low", "mid"])), conditions=["bandwidth", hum])
    scores = [one["metrics"]["accuracy"] for one in results[0]["conditions"]]
    assert (results[0]["metrics"]["accuracy"], len(scores), scores[-1] < 1) == (1, 4, True)
    assert "Telephone" in (results.folder / "report.html").read_text()


def test_a_detector_scores_as_in_its_run_and_on_mere_background(detecting, detector_file):
    for path in {row["path"] for row in read_rows(detecting.best_model.parent / "events.csv")}:
        for file in Path(detecting[0]["data_root"]).glob(f"{Path(path).stem}.*"):
            Path("held").mkdir(exist_ok=True)
            shutil.copy(file, "held")
    for model in (detecting.best_model, detector_file):
        [result] = evaluate(model, "held/")
        assert (result["metrics"]["event_f1"], result["leak"]) == (
            pytest.approx(detecting[0]["metrics"]["event_f1"]),
            0,
        )
    write("quiet/a.wav", scene([(3, 4, "low")], 36, 9))
    Path("quiet/a.txt").touch()
    results = evaluate(detector_file, "quiet/", conditions="level")
    assert results[0]["metrics"]["false_alarms_per_hour"] == pytest.approx(100)
    assert results.suspects()[["label", "predicted"]].to_numpy().tolist() == [["", "low"]]


def test_a_detectors_suspects_are_the_labels_that_were_changed(detecting):
    lines = (write_field(Path("field"), 8) / "rec7.txt").read_text().splitlines()
    Path("field/rec7.txt").write_text("\n".join([*lines, "24\t25\thigh"]))
    suspects = evaluate(detecting.best_model, "field/").suspects()
    assert ["rec7.wav", 24, 25, "high", ""] in suspects.iloc[:3, :5].to_numpy().tolist()


def test_nothing_is_written_over(exported, trained):
    data = table(site("a", ["low", "mid"]))
    with pytest.raises(ZooError, match="other results"):
        evaluate(exported[0], data, out=trained.folder)
    for model in (exported[0], exported[1], exported[1]):
        evaluate(model, data, out="out")
    assert [path.parts[2] for path in Path("out/earlier").rglob("held_out.npz")] == ["1"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("backbone=yamnet", "as it is"),
        ("augment=noise", "conditions"),
        ("conditions=nois", "'noise'"),
        ("conditions=mixup", "waveform"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(exported, clips, setting, message):
    with pytest.raises(ZooError, match=message):
        evaluate(exported[0], "clips", [setting])


def test_run_sends_a_model_to_evaluate(trained, exported, clips, capsys):
    best = trained.folder / "best"
    for model in (
        best,
        best / "config.json",
        trained.folder,
        trained.best_model.parent,
        exported[1],
        "yamnet-esc10",
        "owner/name",
    ):
        status, _, err = command(capsys, "run", model, "data.path=clips/")
        assert (status, "zoo evaluate" in err) == (1, True)
    assert "data=[first, second]" in command(capsys, "run", "clips", "data.path=other/")[2]


def test_a_changed_label_heads_the_suspects_and_mending_it_extracts_nothing(clips, monkeypatch):
    rows = [[path, path.parent.name] for path in sorted(clips.rglob("*.wav"))]
    rows[3][1] = "mid"
    before = write_table("t.csv", [("path", "label"), *rows]).read_bytes()
    results = run("t.csv", backbone="tiny")
    top = read_rows(results.best_model.parent / "suspects.csv")[0]
    assert list(top) == ["path", "start", "end", "label", "predicted", "score"] and Path("t.csv").read_bytes() == before
    assert (Path(top["path"]), top["label"], top["predicted"]) == (rows[3][0], "mid", "high")
    rows[3][1] = "high"
    write_table("t.csv", [("path", "label"), *rows])
    monkeypatch.setattr("zoo.training.features.extract", None)
    assert run("t.csv", backbone="tiny")[0]["metrics"]["accuracy"] == 1
    assert load_model("runs/t/best").labels == ["high", "low", "mid"]


def test_a_multi_label_models_false_alarms_count_wherever_the_data_can_show_them(clips):
    model = run("clips", ["backbone=tiny", "split.folds=2", "data.multi_label=true"]).best_model
    rows = [(path, label, "test") for path, label, _ in site("a", ["high", "mid"])]
    wrong = [(path, "high", part) for path, _, part in rows]
    for given in (wrong, [*wrong, (clips / "mid/0.wav", "mid|low", "train")]):
        write_table("t.csv", [("path", "label", "split"), *given])
        assert evaluate(model, "t.csv")[0]["metrics"]["accuracy"] == 0.5
    write_table("t.csv", [("path", "label"), *((path, "|") for path, *_ in rows)])
    assert evaluate(model, "t.csv")[0]["metrics"]["accuracy"] == 0


def test_a_source_without_a_split_is_all_scored(exported):
    rows = [(path, label, ("train", "test")[n % 2]) for n, (path, label, _) in enumerate(site("a", ["high", "mid"]))]
    split = write_table("t.csv", [("path", "label", "split"), *rows])
    assert evaluate(exported[0], [split, table(site("b", ["low"]))])[0]["clips"] == 6 + 6


def test_backgrounds_that_it_trained_with_are_pointed_out(clips):
    data, noise = table(site("a", ["low", "mid"])), {"name": "background", "path": "noises"}
    write("noises/hum.wav", noisy(100, 3))
    model = run({"data": "clips", "backbone": "tiny", "augment": [noise], "split": {"folds": 2}}).best_model
    assert "flatters it (1)" in " ".join(evaluate(model, data, conditions=[noise])[0]["warnings"])
