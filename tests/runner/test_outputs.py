"""A command replaces only what the zoo wrote, unchanged since, for the same inputs; and reads none of it as labels."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from labelled import events_of, loaded
from sounds import RATE, noisy, write
from support import command, read_rows, scene, write_classes, write_field, write_table

from zoo import ZooError, evaluate, load_model, run
from zoo.audio.postprocessing import EventFinder, Postprocessing

EVENTS = [(1, 1.6, "low"), (4, 4.6, "high")]


def contents(folder="."):
    files = (file for file in Path(folder).rglob("*") if file.is_file() and "cache" not in file.parts)
    return {file: file.read_bytes() for file in files}


@pytest.fixture
def cards():
    for seed, card in enumerate(["north", "south"]):
        write(f"{card}/0500.wav", scene(EVENTS[seed : seed + 1], 6, seed))


@pytest.fixture
def commands(cards, detector_file, exported, trained, detecting):
    """Each with a name to write to, and the same for other inputs."""
    runs = {"north": trained.folder, "south": detecting.folder}
    return {
        "e.csv": lambda card: ("detect", detector_file, card, "--out"),
        "e.json": lambda card: ("detect", detector_file, card, "--out"),
        "e.txt": lambda card: ("detect", detector_file, card, "--format", "audacity", "--out"),
        "e.npz": lambda card: ("embed", exported[1], card, "--out"),
        "e.png": lambda card: ("predict", exported[1], card, "--timeline", "--picture"),
        "next.csv": lambda card: ("suggest", exported[1], card, "--out"),
        "e.html": lambda card: ("report", runs[card], "--no-audio", "--out"),
    }


@pytest.mark.parametrize("name", ["e.csv", "e.json", "e.txt", "e.npz", "e.png", "next.csv", "e.html"])
def test_every_command_keeps_what_it_may_not_replace(name, commands, capsys):
    def outcome(card):
        before = contents()
        return command(capsys, *commands[name](card), name)[0], contents() == before

    Path(name).write_text("path,start,end,label,score\r\n")
    assert outcome("north") == (1, True)
    Path(name).unlink()
    assert [outcome("north"), outcome("north"), outcome("south")] == [(0, False), (0, True), (1, True)]
    Path(name).write_bytes(Path(name).read_bytes() + b"mine")
    assert outcome("north") == (1, True)


def test_an_export_stops_before_it_starts(trained, capsys, monkeypatch):
    monkeypatch.setattr("zoo.export.write.write_onnx", None)
    Path("m.onnx").write_text("another model")
    assert "left as it is" in command(capsys, "export", trained.best_model, "--out", "m.onnx")[2]


def test_a_file_is_replaced_for_more_audio_and_kept_for_less(cards, detector_file, capsys):
    statuses = [
        command(capsys, "detect", detector_file, *audio, "--out", "e.csv")[0]
        for audio in (["north"], ["north", "south", "--threshold", 0.3], ["north"], ["mistyped"])
    ]
    assert (statuses, len(read_rows("e.csv"))) == ([0, 0, 1, 1], 2)
    assert command(capsys, "detect", detector_file, "mistyped", "--out", "new.csv")[0] == 1
    assert not Path("new.csv").exists()


def test_cards_with_the_same_names_and_corrected_tables_are_all_kept(cards, detector_file):
    model = load_model(detector_file)
    model.detect("north", out="results", format="audacity")
    Path("results/0500.detections.txt").write_text("corrected")
    model.detect("south", out="results", format="audacity")
    before = contents("results")
    for card in ("north", "south"):
        model.detect(card, out="results", format="audacity")
    assert contents("results") == before and "high" in Path("results/south/0500.detections.txt").read_text()
    shutil.copy("north/0500.wav", "south")  # Another card in the same reader.
    model.detect("south", out="results", format="audacity")
    assert before.items() <= contents("results").items()


def test_edits_in_a_runs_folder_outlive_a_rerun(clips):
    folder = run("clips", backbone="tiny").folder
    files = [file for file in contents(folder) if file.suffix in (".csv", ".html", ".yaml", ".md")]
    for file in files:
        file.write_text(f"{file.read_text()}\n# {file}")
    run("clips", backbone="tiny")
    assert len(files) == 8 and all(f"# {file}" in file.read_text() for file in files if file.parent != folder)
    write(clips / "low/new.wav", noisy(2000))
    run("clips", backbone="tiny")
    texts = b"".join(contents(folder).values())
    assert all(f"# {file}".encode() in texts for file in files) and "# runs" not in (folder / "results.csv").read_text()


def test_an_evaluation_in_the_working_folder_moves_nothing(exported, clips):
    shutil.copy(exported[1], "m.onnx")
    before = contents()
    names = {evaluate("m.onnx", "clips", out=".")[0]["id"] for _ in range(2)}
    assert before.items() <= contents().items() and names == {"m.onnx-2"}


@pytest.mark.parametrize(
    ("out", "form"),
    [("field", "raven"), ("field", "audacity"), ("field/e.csv", None), ("field/e.json", None), ("field/e.jsonl", None)],
)
def test_detections_beside_labels_change_no_data(out, form, detector_file):
    write_field(Path("field"), 2, 5)
    write("field/night/new.wav", scene(EVENTS, 6))
    before = events_of(loaded("field"))
    load_model(detector_file).detect("field", out=out, format=form)
    assert events_of(loaded("field")) == before
    with pytest.raises(ZooError, match="a model's output"):
        evaluate(detector_file, out if form is None else "field/night")


def test_nor_does_a_label_file_that_the_zoo_wrote_under_any_name(cards, detector_file):
    load_model(detector_file).detect("north/0500.wav", out="north/0500.txt", format="audacity")
    with pytest.raises(ZooError, match="a model's output"):
        loaded("north")


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_a_run_inside_its_own_data_changes_nothing(task, trained, detecting):
    write_classes(Path("data")) if task == "classify" else write_field(Path("data"), 2, 5)
    before = loaded("data")
    shutil.copytree((trained if task == "classify" else detecting).folder, "data/runs/first")
    assert (loaded("data").clips, loaded("data").warnings) == (before.clips, before.warnings)


@pytest.mark.parametrize("form", ["csv", "raven", "jsonl"])
def test_odd_names_are_read_back(form, detector_file):
    names = [" a.wav", "a.wav", "-b.wav", "=c.wav", "'=d.wav"]
    for seed, name in enumerate(names):
        write(name, scene(EVENTS, 6, seed))
    model = load_model(detector_file)
    model.config.labels = ["=high", "-low"]
    out = Path("out", f"e.{'txt' if form == 'raven' else form}")
    found = model.detect(names, out=out, format=form)
    expected = {name: [(e.start_s, e.end_s, e.label) for e in found if e.path == name] for name in names}
    assert events_of(loaded(out, reviewed="all")) == expected


def test_ravens_table_has_each_files_own_band_channel_and_length(detector_file):
    stereo = np.column_stack([scene([], 2.99), scene(EVENTS[:1], 2.99)])[::2]
    for number in range(5):
        soundfile.write(f"{number}.wav", stereo, RATE // 2)
    model = load_model(detector_file, channel=2)
    found = model.detect([f"{n}.wav" for n in range(5)], out="t.txt", format="raven", threshold=0.1)
    last = dict(zip(*(line.split("\t") for line in Path("t.txt").read_text().splitlines()[:: len(found)]), strict=True))
    assert (last["Channel"], last["High Freq (Hz)"]) == ("2", "4000.0")
    assert float(last["Begin Time (s)"]) - float(last["File Offset (s)"]) == pytest.approx(4 * 2.99, abs=1e-3)


def test_a_lower_threshold_adds_events_and_changes_none():
    scores = np.zeros((400, 1, 2), np.float32)
    for place, height in enumerate([0.9, 0.35, 0.15, 0.07]):
        scores[40 + 80 * place :][:30, 0, 0] = height
    scores[20:40, 0, 0] = 0.1  # The first event's faint lead-in is no event of its own.
    found = []
    for threshold in (0.6, 0.3, 0.1, 0.05):
        finder = EventFinder([Postprocessing(threshold=threshold, faint=True)])
        found.append([one for one in finder(np.array_split(scores, 13)) if one.score >= threshold])
    assert [len(events) for events in found] == [1, 2, 3, 4]
    assert all(events == found[-1][: len(events)] for events in found)


def test_verdicts_on_some_detections_are_learnt_and_scored_alone(detecting, detector_file):
    write("long.wav", scene([(10 * n + 1, 10 * n + 1.6, "low") for n in range(9)], 90))
    load_model(detector_file).detect("long.wav", out="found.csv")
    rows = [[*row.values(), "y" if round(float(row["start"])) in (11, 81) else ""] for row in read_rows("found.csv")]
    write_table("found.csv", [("path", "start", "end", "label", "score", "valid"), *rows])
    data = [detecting[0]["data_root"], "found.csv"]
    results = run({"data": data, "backbone": "tiny"}, ["split.folds=2", "train.epochs=5"])
    assert results[0]["hours"] * 3600 == pytest.approx(6 * 29 + 1.2, abs=0.3)
    found = results.predictions().query("path.str.endswith('long.wav')")
    assert list(found.start) == pytest.approx([11, 81], abs=0.2)
    [tested] = evaluate(detector_file, "found.csv")
    assert tested["metrics"]["false_alarms_per_hour"] == 0 and "recall" in " ".join(tested["warnings"])
