from pathlib import Path

import numpy as np
import pytest
from labelled import loaded
from sounds import noisy, write
from support import command, scene, some_events, write_classes, write_table

from zoo.audio.decode import read
from zoo.data.audit.corpus import audit
from zoo.data.readers.files import files
from zoo.data.recordings import in_windows, split_recordings
from zoo.data.splits import SplitSettings
from zoo.errors import ZooError

EVENTS = [(0.5, 1.25, "dog"), (1.0, 2.0, "owl")]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def field(labels, name="a.txt", encoding="utf-8"):
    write("field/a.wav", noisy(seconds=3))
    (file := Path("field", name)).parent.mkdir(exist_ok=True)
    file.write_text(labels, encoding, newline="")
    return "field"


def events(path, task=None, **options):
    dataset = audit(files(task, path=str(path), **options)).dataset
    assert dataset.task == "detect"
    return {clip.path: list(map(tuple, clip.events)) for clip in dataset.clips}


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("a.txt", "0.500000\t1.250000\tdog\n1.000000\t2.000000\towl\n"),
        ("A.TXT", "0,5\t1,25\tdog\r\n\\\t100.0\t900.0\r\n\r\n1,0\t2,0\t owl \r\n"),
        ("a.wav.txt", "1.0 2.0 owl\n0.5 1.25 dog\n0.5 1.25 dog"),
        ("labels/a_labels.csv", "My notes\nStart;End;Species\n0,5;1,25;dog\n;;\n1;2;owl\n"),
        (
            "a.Table.1.selections.txt",
            f"{RAVEN}\tDelta Time (s)\tCall type\tNotes\n"
            "1\tWaveform 1\t1\t0.5\t1.25\t0\t8000\t0.75\tdog\tfaint\n"
            "1\tSpectrogram 1\t1\t0.5\t1.25\t0\t8000\t0.75\tdog\t\n"
            "2\tSpectrogram 1\t1\t1.0\t2.0\t0\t8000\t1\towl\t\n",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_label_files_as_people_save_them(name, labels, encoding):
    assert events(field(labels, name, encoding)) == {"a.wav": EVENTS}
    if "/" not in name:
        assert events(f"field/{name}") == {"a.wav": EVENTS}


def test_a_raven_table_over_several_files():
    write("field/b.wav", noisy(seconds=3, seed=1))
    rows = "1\tS\t1\t0.5\t1.25\t0\t1\ta.wav\ta.wav\t0.5\tdog\n2\tS\t1\t4.0\t5.0\t0\t1\tb.wav\tb.wav\t1.0\towl\n"
    field(f"{RAVEN}\tBegin File\tEnd File\tFile Offset (s)\tAnnotation\n{rows}", "a.Table.1.selections.txt")
    expected = {"a.wav": EVENTS[:1], "b.wav": EVENTS[1:]}
    assert events("field") == events("field/a.Table.1.selections.txt", "detect") == expected


def test_a_recording_without_a_label_file_is_not_taken_to_be_empty():
    for seed, name in enumerate("bcd", start=1):
        write(f"field/{name}.wav", noisy(seconds=3, seed=seed))
    Path("field/c.txt").touch()
    Path("field/d.txt").write_text("Recorded at dawn, 3 m from the hedge.")
    assert events(field("0.5\t1.25\tdog\n")) == {"a.wav": EVENTS[:1], "c.wav": []}
    warnings = " ".join(map(str, loaded("field").warnings))
    assert "b.wav; d.wav" in warnings.replace("d.wav; b.wav", "b.wav; d.wav") and "d.txt" in warnings


def test_a_table_detects_only_where_it_can_mean_nothing_else(capsys):
    for seed, name in enumerate("ab"):
        write(f"audio/{name}.wav", noisy(seconds=3, seed=seed))
    rows = [("filename", "onset", "offset", "event_label"), *(("a.wav", *event) for event in EVENTS)]
    assert files(path=str(write_table("t.csv", rows))).task == "classify"
    assert capsys.readouterr().err.count("task=detect") == 1
    assert events("t.csv", "detect") == {"audio/a.wav": EVENTS}
    write_table("t.csv", [*rows, ("b.wav",)])
    assert events("t.csv") == events(".") == {"audio/a.wav": EVENTS, "audio/b.wav": []}


def test_class_folders_with_label_files_are_still_classes_and_sites_are_not(capsys):
    for file in write_classes(Path("clips"), ["dog", "owl"], 3).rglob("*.wav"):
        file.with_suffix(".txt").write_text(f"0.1\t0.3\t{file.parent.name}\n")
    assert files(path="clips").task == "classify"
    assert "task=detect" in capsys.readouterr().err
    Path("clips/dog").rename("clips/north")
    Path("clips/owl").rename("clips/south")
    assert files(path="clips").labels == ["dog", "owl"]


def test_points_missing_text_and_a_late_end_get_a_reading():
    corpus = audit(files(path=field("0.5\t0.5\t\n2.5\t3.5\n")))
    assert corpus.dataset.clips[0].events == ((0.5, 0.7, "event"), (2.5, 3, "event"))
    assert all(any(word in w.summary for w in corpus.dataset.warnings) for word in ("Point labels", "past the end"))
    assert events(field("0.5\t1.25\t\n1\t2\towl\n"), unnamed="dog") == {"a.wav": EVENTS}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0.5\t1\t\n1\t2\towl\n", r"no label text.*row 1 of a.txt.*data.unnamed"),
        ("0.5\t1\towl\n500\t900\towl\n", r"a.wav: it ends at 3.00 s, before its owl at 500 s"),
        ("0.5\t1\towl\n2\t1\towl\n", r"row 2 of a.txt: .*not after its start"),
        ("0.5\t1\towl\nabout 2\t3\towl\n", r"row 2 of a.txt: start 'about 2 3 owl' is not a time"),
        ("0.5\t1\tOwl\n2\t3\towl\n", r"letter case"),
        (f"{RAVEN}\tKind\tSex\n1\tS\t1\t1\t2\t0\t1\towl\tm\n", r"Kind, Sex of a.txt could be the label"),
    ],
)
def test_doubtful_labels_get_a_message(labels, message, capsys):
    status, _, error = command(capsys, "check", field(labels))
    assert status == 1
    with pytest.raises(ZooError, match=message):
        raise ZooError(error)


def test_a_skipped_row_takes_its_recording_with_it():
    write("field/b.wav", noisy(seconds=3, seed=1))
    Path("field/b.txt").write_text("0.5\t1\tdog\n2\t1\tdog\n")
    assert events(field("0.5\t1.25\tdog\n"), skip_bad=True) == {"a.wav": EVENTS[:1]}


def one_long_recording(name="long.wav", seconds=100):
    truth = some_events(seconds, 0, ["low"])
    write(f"field/{name}", scene(truth, seconds))
    Path("field/long.txt").write_text("".join(f"{a}\t{b}\t{label}\n" for a, b, label in truth))
    return audit(files(path="field")), truth


def test_one_recording_is_split_into_blocks_of_time_between_its_events():
    corpus, truth = one_long_recording()
    blocks, protocol = split_recordings(corpus, SplitSettings())
    assert (protocol.name, protocol.leak) == ("5-fold, blocks of time", 0)
    assert [tuple(event) for clip in blocks.dataset.clips for event in clip.events] == truth
    windows = in_windows(blocks, 1)
    for fold in protocol.folds:
        train, test = (
            [windows.dataset.clips[i] for i in windows.rows_within(rows)] for rows in (fold.train, fold.test)
        )
        assert not any(a.start < b.end - 1e-6 and b.start < a.end - 1e-6 for a in train for b in test)


def test_windows_of_a_compressed_recording_come_from_one_decoding(monkeypatch):
    monkeypatch.setattr("zoo.data.audit.probe.SCRATCH_CLIP_SAMPLES", 0)
    corpus, _ = one_long_recording("long.mp3", 30)
    windows, whole = in_windows(corpus, 1), read(corpus.source(0), 16_000)
    sources = [windows.source(0)]
    Path("field/long.mp3").unlink()
    for source, first in zip([*sources, *map(windows.source, range(1, 5))], windows.firsts, strict=True):
        assert np.array_equal(read(source, 16_000), whole[640 * first :][:128_000])
