import datetime
import json
import unicodedata
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from sounds import tone, write

from zoo.data.clips import Clip
from zoo.data.readers.files import files
from zoo.errors import ZooError

ROWS = [["a/café.wav", "bébé", "1", "0.5", "1.25"], ["a/b.wav", "NA", "2", "", ""], ["a/c.wav", "007", "2", "0", "2"]]
HEADER = ["path", "label", "fold", "start", "end"]
CLEAN = "\n".join(",".join(row) for row in [HEADER, *ROWS]) + "\n"
EXPECTED = [
    Clip("a/café.wav", ("bébé",), "1", start=0.5, end=1.25),
    Clip("a/b.wav", ("NA",), "2"),
    Clip("a/c.wav", ("007",), "2", start=0, end=2),
]


def table(content, name="t.csv", encoding="utf-8", **options):
    Path(name).write_bytes(content.encode(encoding))
    return files(path=name, **options)


def unnumbered(dataset):
    assert not dataset.problems
    return [replace(clip, row=None) for clip in dataset.clips]


def folders(*names):
    for name in names:
        write(f"data/{name}", tone(seconds=0.1), format="WAV")
    return files(path="data")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("path,label,fold,start", " PATH ,Label,FOLD,Start (s)"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        "Field recordings, spring\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",1,", ",1.0,").replace("1.25", "0:01.25"),
    ],
)
def test_a_table_as_people_save_it(content, encoding):
    assert unnumbered(table(content, encoding=encoding)) == EXPECTED


def test_a_workbook_with_a_cover_sheet_and_a_title():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Labels"], [], HEADER, ["a/café.wav", "bébé", 1, 0.5, 1.25], ["a/b.wav", "NA", 2.0], ROWS[2]):
        sheet.append(row)
    book.save("t.xlsx")
    assert unnumbered(files(path="t.xlsx")) == EXPECTED
    assert files(path="t.xlsx").clips[0].row == 4


def test_json_lines():
    lines = [json.dumps({k: v for k, v in zip(HEADER, row, strict=True) if v}) for row in ROWS]
    assert unnumbered(table("\n\n".join(lines), "t.jsonl")) == EXPECTED
    with pytest.raises(ZooError, match="Line 2"):
        table(lines[0] + "\n[1]", "t.jsonl")


def test_accents_match_however_the_disk_spells_them():
    write(unicodedata.normalize("NFD", "a/café.wav"), tone())
    assert Path(table(CLEAN).clips[0].path).exists()


def test_other_column_names():
    content = "Datei,Tier,site,start\na.wav,dog,x,9\n"
    with pytest.raises(ZooError, match=r"Datei, Tier, site.*data\.columns"):
        table(content)
    columns = {"path": "datei", "label": "Tier", "group": "site", "start": ""}
    assert unnumbered(table(content, columns=columns)) == [Clip("a.wav", ("dog",), group="x")]
    with pytest.raises(ZooError, match="no column 'person'"):
        table(content, columns=columns | {"group": "person"})


def test_common_names_for_columns_are_understood():
    dataset = table("File name,Class,Speaker ID,start_time,end_time,Fold #\na.wav,dog,x,1,2,02\n")
    assert unnumbered(dataset) == [Clip("a.wav", ("dog",), "2", group="x", start=1, end=2)]
    assert "not used: mood" in str(table("path,label,mood\na.wav,dog,x\n").warnings[0])


def test_a_spreadsheets_clock_time_is_refused():
    book = openpyxl.Workbook()
    for row in (["path", "label", "end"], ["a.wav", "dog", datetime.time(0, 2)]):
        book.active.append(row)
    book.save("t.xlsx")
    assert "clock time" in files(path="t.xlsx").problems[0]


def test_nan_is_a_gap_and_not_a_class():
    assert "no label" in table('{"path": "a.wav", "label": NaN}', "t.jsonl").problems[0]


def test_rows_for_one_clip_are_joined_in_multi_label_data():
    dataset = table("path,label\na.wav,dog\nb.wav,car\na.wav,car\n", multi_label=True)
    assert [clip.labels for clip in dataset.clips] == [("dog", "car"), ("car",)]


def test_several_labels_and_none():
    dataset = table("path,label\na.wav,dog | car\nb.wav,car\nc.wav,|\n")
    assert dataset.multi_label
    assert dataset.targets.tolist() == [[True, True], [True, False], [False, False]]


def test_every_bad_row_is_told_with_its_number():
    dataset = table(
        "path,label,start,end,split\na.wav,,0,1\nb.wav,x,soon\nc.wav,x,2,1\n,x\nd.wav,x,,,later\ne.wav,x,-1\n"
    )
    assert [problem.split(":")[0] for problem in dataset.problems] == [f"row {n}" for n in range(2, 8)]


def test_an_ambiguous_table_names_the_cause():
    assert "row 2: it has more cells" in table("path,label\na.wav,dog,cat\n").problems[0]
    with pytest.raises(ZooError, match="More than one column could be the label"):
        table("path,label,Label\na.wav,x,y\n")


def test_numbered_classes_keep_their_natural_order():
    assert folders("10/a.wav", "2/a.wav", "1/a.wav").labels == ["1", "2", "10"]


def test_litter_is_ignored_and_nested_audio_found():
    dataset = folders("dog/a.WAV", "dog/._a.wav", "dog/.DS_Store", "__MACOSX/dog/a.wav", "cat/day/2/b.wav", "cat/n.txt")
    assert [(clip.path, *clip.labels) for clip in dataset.clips] == [("cat/day/2/b.wav", "cat"), ("dog/a.WAV", "dog")]


@pytest.mark.parametrize("names", [("fold1/a.wav", "fold10/b.wav"), ("train/a.wav", "test/b.wav"), ("a.wav", "b.wav")])
def test_folds_and_splits_are_not_class_names(names):
    with pytest.raises(ZooError, match="not class names"):
        folders(*names)


def test_folds_and_splits_above_the_classes():
    dataset = folders("all/Train/dog/a.wav", "all/val/cat/a.wav", "all/test/train/a.wav")
    assert {(c.split, *c.labels) for c in dataset.clips} == {("train", "dog"), ("validation", "cat"), ("test", "train")}


def test_a_train_is_also_a_sound():
    assert folders("train/a.wav", "car/a.wav").labels == ["car", "train"]


def test_a_split_under_another_name_is_not_taken_for_a_class():
    with pytest.raises(ZooError, match="name them train and test"):
        folders("train/dog/a.wav", "train/cat/a.wav", "unseen/dog/b.wav", "unseen/cat/b.wav")
