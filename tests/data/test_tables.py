"""Label tables as they are published: every row, column and sheet is used, named as unused, or asked about."""

import shutil
from pathlib import Path

import openpyxl
import pytest
from sounds import RATE, noisy, write

from zoo.data.readers.files import files
from zoo.errors import Finding, ZooError


def table(*lines, name="t.csv", encoding="utf-8", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines), encoding)
    return files(path=name, **options)


def column(dataset, role):
    assert not dataset.problems
    return [getattr(clip, role) for clip in dataset.clips]


def sounds(*names, seconds=0.1):
    for seed, name in enumerate(names):
        write(name, noisy(seconds=seconds, seed=seed), format="WAV")


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row.split(","))
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Begin Time (s),End Time (s)", "1,3"),
        ("start,stop", "1,3"),
        ("onset,offset", "1,3"),
        ("event_onset,event_offset", "1,3"),
        ("tmin,tmax", "1,3"),
        ("startTime,Duration", "1,2"),
        ("offset,duration", "1,2"),
        ("start_ms,end_ms", "1000,3000"),
        ("start_sample,end_sample", f"{RATE},{3 * RATE}"),
        ("start,end,duration", "1,3,2"),
        ("Begin Time (s),End Time (s),File Offset (s)", "61,63,1"),
    ],
)
def test_times_under_their_usual_names(header, cells):
    sounds("a.wav", seconds=4)
    [clip] = table(f"path,label,{header}", f"a.wav,dog,{cells}").clips
    assert (clip.start, clip.end) == (1, 3)


@pytest.mark.parametrize(("header", "option"), [("offset", "data.columns.start"), ("start_frame", "in seconds")])
def test_a_time_in_doubt_is_asked_about(header, option):
    with pytest.raises(ZooError, match=option):
        table(f"path,label,{header}", "a.wav,dog,1")


def test_a_files_own_length_cuts_nothing():
    dataset = table("path,label,duration,start_date", "a.wav,dog,3,2020-01-01")
    assert (column(dataset, "end"), dataset.warnings[0].summary.partition(".")[0]) == (
        [None],
        "These columns are not used: duration, start_date",
    )


def test_times_in_the_source_recording_are_not_applied_again():
    sounds("a.wav", "b.wav", "c.wav", seconds=2)
    cut = table("path,label,start,end", "a.wav,x,0,2", "b.wav,x,30,32", "c.wav,y,1,3")
    assert column(cut, "start") == [None] * 3
    assert column(table("path,label,start,end", "a.wav,x,1,2", "b.wav,y,1,1.5"), "start") == [1, 1]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("set", "train,test"),
        ("Usage", "Training,Testing"),
        ("is_test", "0,1"),
        ("is_train", "True,False"),
        ("subset", "dev,eval"),
    ],
)
def test_splits_under_any_name(header, values):
    first, second = values.split(",")
    dataset = table(f"path,label,{header}", f"a.wav,x,{first}", f"b.wav,y,{second}")
    assert column(dataset, "split") == ["train", "test"]


def test_splits_and_folds_in_the_paths():
    assert column(table("path,label", "audio_train/a.wav,x", "audio_test/b.wav,y"), "split") == ["train", "test"]
    assert column(table("path,label", "a/fold1/a.wav,x", "a/fold02/b.wav,y"), "fold") == ["1", "2"]
    assert column(table("path,label", "train/a.wav,train", "test/b.wav,test"), "split") == [None, None]


def grouped(header, *cells, **options):
    return table(f"path,label,{header}", *(f"{i}.wav,{'xy'[i % 2]},{cell}" for i, cell in enumerate(cells)), **options)


@pytest.mark.parametrize("header", ["fsID", "src_file", "Patient No", "actor", "site", "client_id", "YTID"])
def test_groups_under_their_usual_names(header):
    assert column(grouped(header, "03", "3", "S04", "s4"), "group") == ["3", "3", "s4", "s4"]


def test_of_two_group_columns_the_wider_one_counts_or_the_user_is_asked():
    assert column(grouped("recording_id,speaker", "1,a", "1,a", "2,a", "3,b"), "group") == list("aaab")
    crossing = "group,recording_id", "a,1", "b,1", "a,2", "b,2"
    with pytest.raises(ZooError, match=r"group, recording_id.*data\.columns\.group"):
        grouped(*crossing)
    settled = grouped(*crossing, columns={"group": "recording_id"})
    assert (column(settled, "group"), settled.warnings) == (
        list("1122"),
        [Finding("These columns are not used: group.")],
    )


def test_a_guessed_group_that_equals_the_label_is_asked_about():
    with pytest.raises(ZooError, match=r"data\.columns\.group=null"):
        grouped("source", "a", "b", "a", "b")


def test_groups_from_names():
    sounds("f/dog/03_a.wav", "f/cat/3_b.wav", "f/cat/day/7_c.wav")
    assert column(files(path="f", group_from="^([^_]+)_"), "group") == ["3", "7", "3"]
    assert column(files(path="f", group_from="([^/]+)/[^/]+$"), "group") == ["cat", "day", "dog"]
    assert len(files(path="f", group_from="^(0?3)_").problems) == 1
    for pattern, cause in (("(", "not a regular"), ("_", "brackets"), ("(z)", "matches no")):
        with pytest.raises(ZooError, match=cause):
            files(path="f", group_from=pattern)


@pytest.mark.parametrize(
    "both", ["dog,rain", "dog, rain", "dog;rain", "['dog', 'rain']", "['dog' 'rain']", '["dog","rain"]', "[dog, rain]"]
)
def test_several_labels_however_they_are_written(both):
    dataset = table("path\tlabels", "a.wav\tdog", "b.wav\train", f"c.wav\t{both}", "d.wav\tChicken, rooster")
    assert column(dataset, "labels") == [("dog",), ("rain",), ("dog", "rain"), ("Chicken, rooster",)]


def test_a_label_with_a_comma_stays_one():
    rows = "path\tlabel", "a.wav\tChicken, rooster", "b.wav\trooster", "c.wav\t[noise]"
    assert table(*rows).labels == ["[noise]", "Chicken, rooster", "rooster"]
    assert table(*rows, label_separator=",").labels == ["[noise]", "Chicken", "rooster"]


@pytest.mark.parametrize("marks", [(1, 2), (0, 3), (1,)])
@pytest.mark.parametrize("order", ["{0}.wav,x,{1}", "{1},{0}.wav,x"])
def test_a_ditto_mark_swallows_no_rows(marks, order):
    header = order.replace(".wav,x", ",label").format("path", "note")
    rows = [order.format(i, '"' if i in marks else "yard") for i in range(5)]
    assert len(table(header, *rows).clips) == 5
    with pytest.raises(ZooError, match=f"row {marks[0] + 2}: a quotation mark"):
        table(header, *rows, order.format(5, "yard") + ",")


def test_a_note_may_run_over_lines():
    assert len(table("path,label,note", 'a.wav,x,"windy, wet,', 'and cold"', "b.wav,y,").clips) == 2


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("дождь", "cp1251"), ("σκύλος", "cp1253"), ("鸟叫", "gbk"), ("いぬ", "shift_jis"), ("żółw", "cp1250")],
)
def test_another_alphabets_encoding_is_never_garbled(label, encoding):
    with pytest.raises(ZooError, match="UTF-8"):
        table("path,label", f"a.wav,{label}", encoding=encoding)


def test_an_error_quotes_the_header():
    with pytest.raises(ZooError, match=r"header is: path, Tier, Ort\. .*data\.columns\.label"):
        table("Spring survey", "path;Tier;Ort", "a.wav;dog;near, far, wide, and more")


def test_every_sheet_is_used_or_named():
    one, other = ["path,label", "a.wav,x"], ["Label,Path", "y,b.wav"]
    dataset = files(path=workbook(May=one, June=other, Notes=["windy"]))
    assert [str(clip) for clip in dataset.clips] == ["a.wav (row 2 of May)", "b.wav (row 2 of June)"]
    assert "Notes" in str(dataset.warnings[0])
    assert column(files(path=workbook(Train=one, Test=other)), "split") == ["train", "test"]
    with pytest.raises(ZooError, match=r"old and new both list a\.wav; data\.sheet"):
        files(path=workbook(old=one, new=one))
    assert len(files(path="t.xlsx", sheet="NEW").clips) == 1


def test_files_are_found_without_their_folder_or_suffix():
    sounds("audio/x/a.flac", "audio/B.WAV", "audio/y/c.d.wav", "audio/spare.wav")
    rows = "fname,label", "a,x", "b.wav,y", r"C:\data\y\c.d.wav,y"
    dataset = table(*rows, name="lists/t.csv", audio="audio")
    assert column(dataset, "path") == ["x/a.flac", "B.WAV", "y/c.d.wav"]
    assert dataset.unlisted == [Path("audio/spare.wav")]
    assert column(table(*rows, name="meta/t.csv"), "path")[0] == "../audio/x/a.flac"
    with pytest.raises(ZooError, match=r"data\.audio"):
        table(*rows, *rows[1:], name="lists/t.csv")


def test_a_name_that_two_files_have_is_not_guessed():
    sounds("x/a.wav", "y/a.wav")
    assert "could be x/a.wav or y/a.wav" in table("path,label", "a,x").problems[0]
    assert column(table("path,label", "z/a.wav,x"), "path") == ["z/a.wav"]
    shutil.copy("x/a.wav", "y/a.wav")
    assert column(table("path,label", "a,x"), "path") == ["x/a.wav"]


def test_an_audio_folder_with_metadata():
    sounds("f/train/0/a.wav", "f/train/1/b.wav", "f/test/c.wav", "f/test/spare.wav")
    Path("f/train/metadata.csv").write_text("file_name,label,speaker_id\n0/a.wav,dog,1\n1/b.wav,cat,1")
    Path("f/test/metadata.jsonl").write_text('{"file_name": "c.wav", "label": "dog", "speaker_id": 2}')
    dataset = files(path="f")
    assert [(*c.labels, c.split, c.group) for c in dataset.clips] == [
        ("dog", "test", "2"),
        ("dog", "train", "1"),
        ("cat", "train", "1"),
    ]
    assert dataset.unlisted == [Path("f/test/spare.wav")]


def test_a_table_in_a_folder_is_not_passed_over():
    sounds("f/dog/a.wav", "f/cat/b.wav")
    Path("f/list.csv").write_text("path,label\ndog/a.wav,dog")
    assert "list.csv" in str(files(path="f").warnings[0])
    Path("f/list.csv").write_text("path,label,speaker\ndog/a.wav,dog,1")
    with pytest.raises(ZooError, match=r"list\.csv.*labels_from"):
        files(path="f")
    assert files(path="f", labels_from="folders").labels == ["cat", "dog"]


@pytest.mark.parametrize(
    "names", [("train_set", "test_set"), ("TrainingData", "TestData"), ("x.dev_audio", "x.eval_audio")]
)
def test_split_folders_under_other_names(names):
    sounds(*(f"f/{split}/{label}/a.wav" for split in names for label in ("dog", "cat")))
    dataset = files(path="f")
    assert {(c.path.split("/")[0], c.split) for c in dataset.clips} == set(zip(names, ("train", "test"), strict=True))
    assert dataset.labels == ["cat", "dog"]


def test_classes_may_hold_a_splits_word():
    sounds("f/train_horn/a.wav", "f/test_tone/a.wav")
    assert files(path="f").labels == ["test_tone", "train_horn"]


def test_classes_on_either_level_are_asked_about():
    sounds(*(f"f/{site}/{label}/a.wav" for site in ("park", "road") for label in ("dog", "cat")))
    with pytest.raises(ZooError, match="class_level"):
        files(path="f")
    assert files(path="f", class_level=2).labels == ["cat", "dog"]


def test_birdnets_layout():
    sounds("f/-dog/a.wav", "f/dog/a.wav", "f/dog,rain/a.wav", "f/rain/a.wav")
    dataset = files(path="f")
    assert (dataset.multi_label, column(dataset, "labels")) == (True, [(), ("dog",), ("dog", "rain"), ("rain",)])


def test_a_column_of_0_and_1_for_each_class():
    dataset = table("filename,car,train,other_class,speaker", "a.wav,1,0,0,x", "b.wav,1,1,0,y", "c.wav,0,0,1,z")
    assert (column(dataset, "labels"), column(dataset, "split")) == (
        [("car",), ("car", "train"), ("other_class",)],
        [None] * 3,
    )


@pytest.mark.parametrize("cell", ["#N/A", "?", "2", ""])
def test_a_doubtful_cell_does_not_drop_its_class(cell):
    with pytest.raises(ZooError, match=r"row 4: .* in 'cat' is not 0 or 1"):
        table("path,dog,rain,cat", "a.wav,1,0,0", "b.wav,0,0,1", f"c.wav,0,1,{cell}")


def test_class_columns_may_be_empty_for_no():
    dataset = table("path,dog,rain,cat", "a.wav,1,,", "b.wav,,1,1", "c.wav,,1,")
    assert column(dataset, "labels") == [("dog",), ("rain", "cat"), ("rain",)]


def test_a_few_rows_of_several_labels():
    assert table("fname,labels", 'a,"Bark,Dog,Animal"', 'b,"Cat,Animal"', 'c,"Rain,Water"').multi_label
    assert "label_separator" in str(table("path,label", "a,dog", "b,rain", "c,dog rain").warnings[0])
    assert table("path,label", "a,1", "b,1.0", "c,2.0").labels == ["1", "2.0"]


@pytest.mark.parametrize("content", ["{}\n{}", "[{}, {}]"])
def test_a_manifest_in_json(content):
    row = '{"audio_filepath": "a.wav", "offset": 1, "duration": 2, "label": "dog"}'
    assert column(table(content.format(row, row.replace("a.wav", "b.wav")), name="m.json"), "end") == [3, 3]


def test_lists_of_each_splits_files():
    sounds("f/yes/a.wav", "f/yes/b.wav", "f/valid/c.wav")
    Path("f/testing_list.txt").write_text("yes/b.wav\n")
    dataset = files(path="f")
    assert (dataset.labels, column(dataset, "split"), dataset.warnings) == (
        ["valid", "yes"],
        ["train", "train", "test"],
        [],
    )
