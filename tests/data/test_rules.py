"""What must change nothing: a path's spelling, the order of rows, splitting a table, and the format of the labels."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from labelled import events_of, loaded
from sounds import noisy, write
from support import write_table

FILES = ["a.wav", "b b.wav", "-c.wav", "é.wav"]
LABELS = ["dog", "owl", "7"]
quick = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def audio(isolated):
    for seed, name in enumerate(FILES):
        write(f"audio/{name}", noisy(seconds=0.1, seed=seed))
    Path("link").symlink_to("audio")


def spellings(name):
    whole, windows = Path("audio", name).absolute(), f"audio\\{name}"
    return [f"audio/{name}", f"./audio/{name}", str(whole), f"audio/../audio/{name}", f"link/{name}", windows]


def rows_of(*cells):
    return st.lists(st.tuples(st.sampled_from(FILES), *cells), min_size=2, max_size=12)


def spelt(rows, rng):
    return [(rng.choice(spellings(name)), *rest) for name, *rest in rng.sample(rows, len(rows))]


def in_tables(header, rows, cut):
    halves = [half for half in (rows[:cut], rows[cut:]) if half]
    return [str(write_table(f"part{number}.csv", [header, *half]).absolute()) for number, half in enumerate(halves)]


@quick
@given(rows_of(st.integers(0, 40), st.integers(1, 20), st.sampled_from(LABELS)), st.randoms(), st.integers(0, 6))
def test_events_depend_on_neither_spelling_nor_order_nor_tables(marks, rng, cut):
    rows = [(name, start / 10, (start + length) / 10, label) for name, start, length, label in marks]
    header = "path", "start", "end", "label"
    clean = write_table("clean.csv", [header, *((f"audio/{name}", *rest) for name, *rest in rows)])
    varied = loaded(in_tables(header, spelt(rows, rng), cut), "detect", background=[])
    assert list(events_of(varied).items()) == list(events_of(loaded(clean, "detect", background=[])).items())


@quick
@given(rows_of(st.sampled_from(LABELS)), st.randoms(), st.integers(0, 6))
def test_clips_and_groups_depend_on_neither_spelling_nor_order_nor_tables(marks, rng, cut):
    def summary(dataset):
        return [(Path(clip.path).name, set(clip.labels), clip.group) for clip in dataset.clips]

    rows = [(name, label, f"P{FILES.index(name) % 2}") for name, label in [*marks, *((name, "dog") for name in FILES)]]
    header = "path", "label", "patient_id"
    clean = write_table("clean.csv", [header, *((f"audio/{name}", *rest) for name, *rest in rows)])
    varied = loaded(in_tables(header, spelt(rows, rng), cut), multi_label=True)
    assert summary(varied) == summary(loaded(clean, multi_label=True))


def lines(path, rows, separator="\t"):
    Path(path).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), "utf-8")


def audacity(events):
    for name, own in events.items():
        lines(f"audio/{Path(name).stem}.txt", own)
    return "audio"


def raven(events):
    header = "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Begin Path", "File Offset (s)", "Tag"
    for name, own in events.items():
        rows = [(n, "Spectrogram 1", 1, a, b, Path("audio", name).absolute(), a, c) for n, (a, b, c) in enumerate(own)]
        lines(f"audio/{Path(name).stem}.Table.1.selections.txt", [header, *rows])
    return "audio"


def textgrid(events):
    from praatio.textgrid import IntervalTier, Textgrid

    for number, (name, own) in enumerate(events.items()):
        grid = Textgrid(0, 99)
        grid.addTier(IntervalTier("calls", own, 0, 99))
        grid.save(f"audio/{Path(name).stem}.TextGrid", ("long_textgrid", "short_textgrid")[number % 2], True)
    return "audio"


def regions(events):
    for name, own in events.items():
        lines(f"audio/{Path(name).stem}.csv", [(a, 440, round(b - a, 3), c) for a, b, c in own], ",")
    return "audio"


def boxes(events):
    for name, own in events.items():
        lines(f"audio/{Path(name).stem}.csv", [(a, b, 100, 900.5, c) for a, b, c in own], ",")
    return "audio"


def dcase(events):
    rows = [(f"audio/{name}", "street", *event) for name, own in events.items() for event in own or [()]]
    lines("meta.txt", rows)
    return "meta.txt"


def class_columns(events):
    for name, own in events.items():
        rows = [(name, a, b, *("POS" if c == label else "NEG" for label in LABELS)) for a, b, c in own]
        lines(f"audio/{Path(name).stem}.csv", [("Audiofilename", "Starttime", "Endtime", *LABELS), *rows], ",")
    return "audio"


def studio_tasks(events):
    for name, own in events.items():
        values = [{"start": a, "end": b, "channel": 0, "labels": [c]} for a, b, c in own]
        yield {"audio": f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}"}, values


def studio_full(events):
    tasks = [
        {"data": data, "annotations": [{"result": [{"from_name": "label", "value": one} for one in values]}]}
        for data, values in studio_tasks(events)
    ]
    Path("audio/export.json").write_text(json.dumps(tasks, indent=1))
    return "audio/export.json"


def studio_short(events):
    tasks = [data | {"annotator": 1} | ({"sound": values} if values else {}) for data, values in studio_tasks(events)]
    Path("audio/export.json").write_text(json.dumps(tasks))
    return "audio"


def studio_csv(events):
    rows = [(1, data["audio"], json.dumps(values) if values else "") for data, values in studio_tasks(events)]
    return write_table("audio/export.csv", [("annotator", "audio", "label"), *rows])


FORMATS = audacity, raven, textgrid, regions, boxes, dcase, class_columns, studio_full, studio_short, studio_csv


@pytest.mark.parametrize("form", FORMATS)
@settings(quick, max_examples=6)
@given(st.lists(st.tuples(st.sampled_from(FILES), st.integers(1, 9), st.sampled_from(LABELS)), min_size=1, max_size=9))
def test_every_format_gives_the_same_events(form, marks):
    for file in Path("audio").iterdir():
        file.unlink() if file.suffix != ".wav" else None
    events = {name: [] for name in FILES}
    for place, (name, length, label) in enumerate(marks):
        events[name].append((place + 0.5, round(place + 0.5 + length / 10, 3), label))
    assert events_of(loaded(form(events))) == events


def test_copies_of_a_recording_have_one_set_of_labels():
    from zoo.data.audit.corpus import audit

    for folder, label in (("ann", "dog"), ("bob", "owl")):
        Path(folder).mkdir()
        shutil.copy("audio/a.wav", folder)
        lines(f"{folder}/a.txt", [(0.01, 0.05, label)])
    dataset = audit(loaded(["ann", "bob"])).dataset
    assert events_of(dataset) == {"a.wav": [(0.01, 0.05, "dog"), (0.01, 0.05, "owl")]}
