"""Which column holds the labels, and which labels are classes."""

from pathlib import Path

import pytest
from labelled import events_of, loaded
from support import write_table

from zoo.errors import ZooError


def raven(title, *cells):
    Path("a.wav").touch()
    rows = "".join(f"{n}\tSpectrogram 1\t1\t{n}\t{n}.5\t{cell}\n" for n, cell in enumerate(cells, start=1))
    Path("a.Table.1.selections.txt").write_text(
        f"Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t{title}\n{rows}"
    )
    return "."


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("Peak Freq Contour (Hz)", ["1.5;2.5", "3.5;4.5", "5.5;6.5"], ["event"]),
        ("Shape", ["[1.5, 2.5]", "[3.5, 4.5]"], ["event"]),
        ("Extra", ['{"a": 1}', '{"a": 2}'], ["event"]),
        ("SNR", [3, 3, 9], ["event"]),
        ("Slope", [0.5, 0.25, 0.5], ["event"]),
        ("Call type", [1, 2, 1], ["1", "2"]),
        ("Call type\tPeak (U)", ["1\t40", "2\t40", "1\t12"], ["1", "2"]),
        ("Common Name\tSpecies Code", ["Owl\tow1", "Tit\tti1"], ["Owl", "Tit"]),
    ],
)
def test_measurements_are_never_the_label_and_numbered_classes_are(title, cells, expected, capsys):
    assert loaded(raven(title, *cells)).labels == expected
    assert (f"label from '{title.split(chr(9))[0]}'" in capsys.readouterr().err) == (expected != ["event"])


@pytest.mark.parametrize("cell", ['{{"x": {}}}', "0.{}1", '[{{"x": {}}}]'])
def test_nor_are_they_under_a_labels_name(cell):
    with pytest.raises(ZooError, match="measurements or JSON"):
        loaded(write_table("t.csv", [("path", "label"), *((f"{n}.wav", cell.format(n)) for n in range(30))]))


@pytest.mark.parametrize(
    ("row", "label"), [("1.5,220,0.75,dog,", "dog"), ("1.5,220,0.75,", "event"), ("1.5,2.25,7,", "7")]
)
def test_a_last_separator_changes_nothing(row, label):
    Path("a.wav").touch()
    Path("a.csv").write_text(row)
    assert events_of(loaded(".")) == {"a.wav": [(1.5, 2.25, label)]}


def test_four_cells_that_could_mean_several_things_are_asked_about():
    Path("a.wav").touch()
    Path("a.csv").write_text("1,2,0.9,dog\n3,4.5,0.8,dog\n")
    with pytest.raises(ZooError, match=r"a.csv: Its rows have 4 cells.*add a header"):
        loaded(".")


@pytest.mark.parametrize("totals", ["Total", ""])
@pytest.mark.parametrize("most", [1, 3])
def test_a_published_table_with_titles_a_count_and_totals(totals, most):
    marks = [[1 if (row + column) % 7 < min(row, most) else "" for column in range(7)] for row in range(6)]
    rows = [(f"{n}.wav", 5.1, own.count(1), *own) for n, own in enumerate(marks)]
    sums = [sum(filter(None, column)) for column in list(zip(*rows, strict=True))[2:]]
    titles = [("Birds of the valley",), ("", "", "Class name", *"abcdefg")]
    header = "Filename", "duration_sec", "card_species", *range(1, 8)
    for row in rows:
        Path(row[0]).touch()
    dataset = loaded(write_table("t.csv", [*titles, header, *rows, (totals, "", *sums)]))
    assert not dataset.problems
    assert [clip.labels for clip in dataset.clips] == [
        tuple(str(n) for n, mark in enumerate(own, start=1) if mark) for own in marks
    ]


def test_a_label_that_fills_the_gaps_is_asked_about():
    Path("a.wav").touch()
    labels = ["Ruhe", "dog", "Ruhe", "owl"] * 4
    Path("a.txt").write_text("".join(f"{n}\t{n + 1}\t{label}\n" for n, label in enumerate(labels)))
    with pytest.raises(ZooError, match=r"data\.background=\[Ruhe\]"):
        loaded(".")
    assert (loaded(".", background="ruhe").counts, len(loaded(".", background=[]).labels)) == ({"dog": 4, "owl": 4}, 3)


def test_classes_are_kept_or_merged():
    table = write_table(
        "t.csv", [("path", "label"), *((f"{n}.wav", c) for n, c in enumerate(["tit", "owl", "07", "-"]))]
    )
    assert [clip.labels for clip in loaded(table, classes=["Owl", 7]).clips] == [("owl",), ("07",)]
    merged = loaded(table, classes={"bird": ["tit", "owl"], "07": None}, background="-")
    assert ([clip.labels for clip in merged.clips], merged.multi_label) == ([("bird",), ("bird",), ("07",), ()], True)
    with pytest.raises(ZooError, match=r"no label 'owls'\. Did you mean 'owl'"):
        loaded(table, classes=["owls"])
    with pytest.raises(ZooError, match="Did you mean 'classes'"):
        loaded(table, clases=["owl"])


def test_a_detectors_other_events_become_background_in_every_source():
    for name, text in (("a", "1\t2\ttit\n1\t2.1\towl\n4\t5\tdog\n"), ("b", "1\t2\tdog\n")):
        Path(f"{name}.wav").touch()
        Path(f"{name}.txt").write_text(text)
    dataset = loaded(["a.txt", "b.txt"], classes={"bird": ["tit", "owl"]})
    assert events_of(dataset) == {"a.wav": [(1, 2.05, "bird")], "b.wav": []}
