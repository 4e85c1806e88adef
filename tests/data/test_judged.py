"""A label knows where it came from, and which time it speaks for."""

import json
from pathlib import Path

import numpy as np
import pytest
from labelled import events_of, loaded
from sounds import noisy, write
from support import command, write_table

from zoo.errors import ZooError

DETECTIONS = "path", "start", "end", "label", "score"


@pytest.fixture(autouse=True)
def audio(isolated):
    for seed, name in enumerate("abcd"):
        write(f"{name}.wav", noisy(seconds=10, seed=seed))


def judged_seconds(dataset, label, row=0):
    return np.flatnonzero(dataset.clips[row].judged(dataset.labels, 10, 1)[:10, dataset.labels.index(label)]).tolist()


def test_a_verdict_on_a_guess_speaks_for_its_own_time():
    rows = [("a.wav", 1, 2, "dog", 0.9, "Yes"), ("a.wav", 4, 6, "dog", 0.7, "n"), ("a.wav", 7, 8, "owl", 0.6, "")]
    added, elsewhere = ("a.wav", 9, 10, "owl", "", ""), ("b.wav", 1, 2, "owl", 0.5, "?")
    dataset = loaded(write_table("t.csv", [(*DETECTIONS, "Valid"), *rows, added, elsewhere]))
    assert events_of(dataset) == {"a.wav": [(1, 2, "dog"), (9, 10, "owl")]}
    assert judged_seconds(dataset, "dog") == [1, 4, 5, 9]
    assert "nobody has judged, which are neither learnt from nor scored (2)" in " ".join(map(str, dataset.warnings))


def test_labels_of_a_whole_recording_settle_what_a_review_leaves_open():
    write_table("t.csv", [(*DETECTIONS, "valid"), ("a.wav", 1, 2, "dog", 0.9, "y"), ("a.wav", 7, 8, "dog", 0.6, "")])
    Path("a.txt").write_text("1.02\t2\tdog\n")
    dataset = loaded(["a.txt", "t.csv"])
    assert (events_of(dataset), dataset.clips[0].is_fully_judged) == ({"a.wav": [(1.01, 2, "dog")]}, True)


def test_in_a_persons_table_a_rejected_row_is_background_and_an_unsure_one_is_nothing():
    Path("a.csv").write_text("start,end,label,correct\n1,2,dog,1\n3,4,dog,0\n6,8,dog,\n")
    dataset = loaded(".")
    assert (events_of(dataset), judged_seconds(dataset, "dog")) == (
        {"a.wav": [(1, 2, "dog")]},
        [0, 1, 2, 3, 4, 5, 8, 9],
    )


def test_a_class_can_be_unsure_where_another_is_not():
    Path("a.csv").write_text("Starttime,Endtime,DOG,OWL\n1,2,POS,UNK\n3,4,NEG,POS\n")
    assert loaded("a.csv").clips == (dataset := loaded(".")).clips
    assert (len(judged_seconds(dataset, "DOG")), judged_seconds(dataset, "OWL")[:3]) == (10, [0, 2, 3])


BIRDNET = "Selection\tBegin Time (s)\tEnd Time (s)\tCommon Name\tSpecies Code\tConfidence\n"


@pytest.mark.parametrize(
    ("name", "found", "nothing"),
    [
        (
            ".BirdNET.selection.table.txt",
            f"{BIRDNET}1\t3\t6\tTawny Owl\ttawowl1\t0.81\n",
            f"{BIRDNET}1\t0\t3\tnocall\tnocall\t1.0\n",
        ),
        (".BirdNET.results.txt", "3.0\t6.0\tTawny Owl\t0.81\n", ""),
        (".txt", "3.0\t6.0\tTawny Owl\t0.81\n", "0\t3\tnocall\t1.0\n"),
        (".csv", "Start (s);End (s);Label;Confidence\n3;6;Tawny Owl;81,5\n", "Start (s);End (s);Label;Confidence\n"),
    ],
)
def test_a_models_output_is_labels_only_if_the_user_says_so(name, found, nothing):
    Path(f"a{name}").write_text(found)
    Path(f"b{name}").write_text(nothing)
    with pytest.raises(ZooError, match=r"a model's output.*data\.reviewed=all"):
        loaded(".")
    assert events_of(loaded(".", reviewed="all")) == {"a.wav": [(3, 6, "Tawny Owl")], "b.wav": []}
    assert judged_seconds(loaded(".", reviewed="rows"), "Tawny Owl") == [3, 4, 5]
    Path("c_labels.txt").write_text("1\t2\tdog\n")
    assert events_of(loaded(".")) == {"c.wav": [(1, 2, "dog")]}


def test_a_persons_rating_is_no_models_score():
    Path("a.csv").write_text("start,end,label,confidence\n1,2,dog,3\n3,4,dog,1\n")
    assert len(events_of(loaded("."))["a.wav"]) == 2


def test_a_rejected_clip_has_no_class_that_is_known():
    header = "path", "label", "score", "valid"
    rows = [("a.wav", "dog", 0.9, "y"), ("b.wav", "dog", 0.8, "n"), ("c.wav", "dog", 0.7, "")]
    assert [clip.labels for clip in loaded(write_table("t.csv", [header, *rows])).clips] == [("dog",), ()]
    several = write_table("t.csv", [header, *rows, ("d.wav", "owl", 0.6, "y")])
    assert [clip.labels for clip in loaded(several).clips] == [("dog",), ("owl",)]
    with pytest.raises(ZooError, match="a model's output"):
        loaded(write_table("t.csv", [row[:3] for row in (header, *rows)]))


def test_accepted_rows_alone_teach_no_background(capsys):
    write_table("t.csv", [(*DETECTIONS, "valid"), *((f"{name}.wav", 1, 2, "dog", 0.9, "y") for name in "ab")])
    assert "Reject some rows" in command(capsys, "check", "t.csv", "backbone=tiny")[2]


def test_label_studios_predictions_and_skipped_tasks_are_no_labels():
    region = {"result": [{"value": {"start": 1, "end": 2, "labels": ["dog"]}}]}
    annotations = {"a": [region], "b": [{"result": []}], "c": [region | {"was_cancelled": True}], "d": []}
    tasks = [
        {"data": {"audio": f"/data/local-files/?d={name}.wav"}, "annotations": own, "predictions": [region]}
        for name, own in annotations.items()
    ]
    Path("t.json").write_text(json.dumps(tasks))
    dataset = loaded("t.json")
    assert events_of(dataset) == {"a.wav": [(1, 2, "dog")], "b.wav": []}
    assert "nobody has annotated, which are not used (2)" in " ".join(map(str, dataset.warnings))


def test_label_studios_choices_are_classes():
    results = {"a": "dog", "b": "owl"}
    tasks = [
        {
            "data": {"audio": f"{name}.wav"},
            "annotations": [{"result": [{"from_name": "label", "value": {"choices": [one]}}]}],
        }
        for name, one in results.items()
    ]
    Path("t.json").write_text(json.dumps(tasks))
    assert [clip.labels for clip in loaded("t.json").clips] == [("dog",), ("owl",)]


def test_a_textgrid_with_several_tiers_is_asked_about():
    from praatio.textgrid import IntervalTier, PointTier, Textgrid

    grid = Textgrid(0, 10)
    grid.addTier(IntervalTier("Calls", [(1, 2, 'é "x"')], 0, 10))
    grid.addTier(PointTier("clicks", [(4, "click")], 0, 10))
    grid.save("a.TextGrid", "long_textgrid", True)
    Path("a.TextGrid").write_text(Path("a.TextGrid").read_text("utf-8"), "utf-16", newline="\r\n")
    with pytest.raises(ZooError, match=r"Calls, clicks.*data\.tier"):
        loaded(".")
    assert events_of(loaded("a.TextGrid", tier="calls")) == {"a.wav": [(1, 2, 'é "x"')]}
    assert events_of(loaded(".", tier=["clicks"])) == {"a.wav": [(4, 4.2, "click")]}
    Path("b.TextGrid").write_text(Path("a.TextGrid").read_text("utf-16").replace("Calls", "Call"), "utf-8")
    with pytest.raises(ZooError, match=r"b\.wav have no tier calls"):
        loaded(".", tier="calls")


@pytest.mark.parametrize(("column", "score"), [("score", "90%"), ("score", 90), ("det_prob", 0.9)])
def test_a_score_in_any_form_marks_a_guess(column, score):
    with pytest.raises(ZooError, match="a model's output"):
        loaded(write_table("t.csv", [(*DETECTIONS[:4], column), ("a.wav", 1, 2, "dog", score)]))


@pytest.mark.parametrize("reviewed", ["rows", "all"])
def test_saying_that_guesses_are_reviewed_changes_no_persons_labels(reviewed):
    Path("a.txt").write_text("1\t2\tdog\n")
    Path("a.detections.txt").write_text("1\t2\tdog\n5\t6\tdog\n")
    dataset = loaded(".", reviewed=reviewed)
    assert (events_of(dataset), dataset.clips[0].is_fully_judged) == ({"a.wav": [(1, 2, "dog")]}, True)
    rows = [("b.wav", 1, 2, "dog", 0.9, "y"), ("b.wav", 3, 4, "dog", 0.9, "")]
    assert len(loaded(write_table("t.csv", [(*DETECTIONS, "keep"), *rows]), reviewed=reviewed).clips[0].events) == 1


def test_an_event_that_two_people_disagree_on_is_not_judged():
    rows = {
        verdict: [(*DETECTIONS, "valid"), ("a.wav", 1, 2, "dog", 0.9, verdict), ("a.wav", 4, 5, "dog", 0.9, "y")]
        for verdict in "yn"
    }
    dataset = loaded([str(write_table(f"{verdict}.csv", own)) for verdict, own in rows.items()])
    assert (events_of(dataset), judged_seconds(dataset, "dog")) == ({"a.wav": [(4, 5, "dog")]}, [4])
    assert "both marked and rejected" in " ".join(map(str, dataset.warnings))


def test_several_sources_need_no_recipe(capsys):
    for name in "ab":
        Path(f"{name}.txt").write_text("1\t2\tdog\n")
    assert "2 recordings" in command(capsys, "check", "data=[a.txt, b.txt]", "backbone=tiny")[1]
