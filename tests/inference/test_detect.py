import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import crowsetta
import numpy as np
import pytest
from labelled import events_of, loaded
from sounds import RATE, write
from support import command, read_rows, scene, some_events

from zoo import ZooError, load_model
from zoo.audio.sources import Samples
from zoo.edge.capture import Stretch
from zoo.edge.monitor import Monitor
from zoo.edge.segmenters import segmenter_for
from zoo.export.write import write_onnx
from zoo.inference.detector import DetectorModel

TRUTH = [(1, 1.6, "low"), (1.6, 2.4, "low"), (7.2, 8, "high"), (12, 12.5, "low")]


@pytest.fixture
def night():
    for seed, name in enumerate(["night/a.wav", "night/site/a.flac"]):
        write(name, scene(TRUTH, 15, seed))
    write("night/quiet.wav", scene([], 3))
    Path("night/broken.wav").write_text("not audio")
    return "night"


def plain(events):
    return [(event.start_s, event.end_s, event.label) for event in events]


def near(found, truth):
    times = np.array([event[:2] for event in found]) == pytest.approx(
        np.array([event[:2] for event in truth]), abs=0.15
    )
    return [event[2] for event in found] == [event[2] for event in truth] and times


def test_torch_and_onnx_find_the_events_wherever_a_windows_edge_falls(detecting, detector_file):
    saved, exported = load_model(detecting.best_model), load_model(detector_file)
    for lead in (0, 5.4, 5.9, 6.33):
        truth = [(start + lead, end + lead, label) for start, end, label in TRUTH]
        found = plain(saved.detect(wave := scene(truth, 15 + lead), RATE))
        assert near(found, truth) and plain(exported.detect(wave, RATE)) == found
    assert exported.embed(wave, RATE) == pytest.approx(saved.embed(wave, RATE), abs=1e-3)


def test_a_bad_file_costs_only_its_own_rows(detector_file, night, capsys):
    status, output, error = command(capsys, "detect", detector_file, night, "missing.wav", "--json")
    records = list(map(json.loads, output.splitlines()))
    assert [list(one) for one in records[:4]] == [["path", "start_s", "end_s", "label", "score"]] * 4
    assert [one["path"] for one in records if "error" in one] == ["night/broken.wav", "missing.wav"]
    assert (status, len(records), error.count("Error:")) == (1, 10, 2)
    events = load_model(detector_file).detect(night, quiet=True)
    assert (len(events), len(events.errors)) == (8, 1)
    with pytest.raises(ZooError, match="broken"):
        load_model(detector_file).detect("night/broken.wav")


@pytest.mark.parametrize("form", ["raven", "audacity"])
def test_crowsetta_and_the_zoo_read_the_label_files_back(form, detector_file, night, capsys):
    Path("night/a.txt").write_text("mine")
    command(capsys, "detect", detector_file, night, "--format", form, "--out", night)
    [file] = Path("night/site").glob("a.detections*.txt")
    if form == "raven":
        found = [(b.onset, b.offset, b.label) for b in crowsetta.formats.bbox.Raven.from_file(file).to_bbox()]
    else:
        segments = crowsetta.formats.seq.AudSeq.from_file(file).to_seq().segments
        found = [(one.onset_s, one.offset_s, one.label) for one in segments]
    assert found == plain(load_model(detector_file).detect("night/site/a.flac"))
    assert Path("night/a.txt").read_text() == "mine" and len(list(Path(night).rglob("*.detections*"))) == 3
    with pytest.raises(ZooError, match="a model's output"):
        loaded("night/site")
    assert events_of(loaded("night/site", reviewed="all")) == {"a.flac": found}


def test_an_interrupted_job_resumes_and_reads_changed_files_again(detector_file, monkeypatch, capsys):
    write("many/0.wav", scene(TRUTH, 15))
    for number in range(1, 6):
        shutil.copy("many/0.wav", f"many/{number}.wav")
    findings, read = DetectorModel._findings, []

    def counted(self, path, *rest):
        read.append(path)
        if len(read) == 4:
            raise KeyboardInterrupt
        return findings(self, path, *rest)

    monkeypatch.setattr(DetectorModel, "_findings", counted)
    arguments = "detect", detector_file, "many", "--out", "events.csv"
    assert command(capsys, *arguments)[0] == 130 and not Path("events.csv").exists()
    before = Path("many/1.wav").stat()
    write("many/1.wav", scene([], 15))
    os.utime("many/1.wav", ns=(before.st_atime_ns, before.st_mtime_ns))  # As `cp -p` leaves it.
    assert command(capsys, *arguments)[0] == 0
    assert [Path(path).stem for path in read[4:]] == list("1345")
    assert [Path(row["path"]).stem for row in read_rows("events.csv")] == sorted("02345" * 4)
    assert not list(Path().glob(".events*"))


@pytest.mark.parametrize("block", [997, 16_000, 10**6])
def test_the_monitors_events_are_those_of_detect(block, detector_file):
    model, wave = load_model(detector_file), scene(some_events(90, 7), 90)
    stretch = Stretch(0, 0, (Samples(own, RATE) for own in np.split(wave, range(block, len(wave), block))))
    events = list(Monitor(segmenter_for(model), "a", "").events([stretch]))
    heard = [(one.offset_s, round(datetime.timestamp(one.end), 3), one.label) for one in events]
    assert sorted(heard) == sorted(plain(model.detect(wave, RATE))) and len(heard) > 40
    assert all(-25 < one.level_db < -5 for one in events)


def test_each_task_points_to_its_own_command(detector_file, exported, night, capsys):
    assert "`zoo detect`" in command(capsys, "predict", detector_file, "night/a.wav")[2]
    assert "task=detect" in command(capsys, "detect", exported[1], "night/a.wav")[2]


def test_int8(detecting):
    clips = [Samples(scene(some_events(10, seed), 10, seed), RATE) for seed in range(6)]
    change = write_onnx(load_model(detecting.best_model).backend.predictor, Path("small.onnx"), clips).int8
    assert change.agreement > 0.6 and change.mean_change < 0.1
    assert near(plain(load_model("small.onnx").detect(scene(TRUTH[:2], 9), RATE)), TRUTH[:2])
