"""A recording has one identity and one set of labels, and a group has one name."""

from pathlib import Path

import pytest
from labelled import events_of, loaded
from support import write_table

from zoo.errors import ZooError


def touch(*names, text=""):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text or name)


def test_events_that_two_people_marked_count_once():
    touch("f/a.wav")
    touch("f/a.txt", text="1\t2\tdog\n3\t3.08\towl\n5\t6\tdog\n")
    touch("f/a_labels.csv", text="start,end,label\n1.1,2.2,dog\n3.03,3.12,owl\n5.8,7,dog\n")
    dataset = loaded("f")
    assert events_of(dataset) == {"a.wav": [(1.05, 2.1, "dog"), (3.015, 3.1, "owl"), (5, 6, "dog"), (5.8, 7, "dog")]}
    assert "a.txt and a_labels.csv" in " ".join(map(str, dataset.warnings))


@pytest.mark.parametrize("inside", ["", "labels/"])
@pytest.mark.parametrize("others", [["south/b.wav"], []])
def test_the_labels_of_a_recording_that_is_gone_go_to_no_other_site(inside, others):
    touch("f/north/a.wav", "f/north/c.wav", *(f"f/{name}" for name in others))
    touch(f"f/{inside}south/c.txt", text="3\t4\towl\n")
    touch(f"f/{inside}north/a.txt", text="1\t2\tdog\n")
    touch(f"f/{inside}south/a.txt", text="3\t4\towl\n")
    dataset = loaded("f", "detect")
    assert events_of(dataset) == {"a.wav": [(1, 2, "dog")]}
    assert "south/a.txt" in " ".join(map(str, dataset.warnings))


@pytest.mark.parametrize("others", [["south/b.wav"], []])
def test_nor_do_rows_with_paths_from_another_machine(others):
    touch("north/a.wav", *others)
    rows = [("path", "start", "end", "label"), ("/old/north/a.wav", 1, 2, "dog"), ("/old/south/a.wav", 3, 4, "owl")]
    dataset = loaded(write_table("t.csv", rows), "detect")
    assert [clip.labels for clip in dataset.clips if Path(clip.path).exists()] == [("dog",)]


@pytest.mark.parametrize("inside", ["", "labels/"])
def test_many_folders_with_one_name_keep_their_own_labels(inside):
    for site in range(1500):
        touch(f"f/{site}/audio.wav")
        touch(f"f/{inside}{site}/audio.txt", text=f"1\t2\tc{site % 7}\n")
    assert all(clip.labels == (f"c{int(Path(clip.path).parent.name) % 7}",) for clip in loaded("f").clips)


def test_a_copied_project_labels_its_own_audio():
    touch("old/a.wav", "new/a.wav")
    table = f"Begin Time (s)\tEnd Time (s)\tBegin Path\tTag\n1\t2\t{Path('old/a.wav').absolute()}\tx\n"
    touch("new/a.Table.1.selections.txt", text=table)
    assert [(clip.path, clip.labels) for clip in loaded("new").clips] == [("a.wav", ("x",))]


def visits(name, *rows, header=("path", "label", "patient")):
    touch(*(row[0] for row in rows))
    return str(write_table(name, [header, *rows]))


def test_equal_group_names_are_one_group_unless_the_user_says_otherwise():
    data = [visits(f"{n}.csv", (f"a{n}.wav", "sick", "P1"), (f"b{n}.wav", "well", "P2")) for n in (1, 2)]
    assert [clip.group for clip in loaded(data).clips] == ["p1", "p1", "p2", "p2"]
    assert all(clip.group not in ("p1", "p2") for clip in loaded(data, separate_groups=True).clips)


def test_a_source_without_a_split_follows_the_held_out_recordings_and_groups():
    header = "path", "label", "patient", "split"
    first = visits(
        "1.csv", ("a.wav", "x", 1, "train"), ("b.wav", "y", 2, "test"), ("c.wav", "y", 3, "test"), header=header
    )
    second = visits("2.csv", ("c.wav", "y", ""), ("d.wav", "x", 2), ("e.wav", "x", 4))
    assert [clip.split for clip in loaded([first, second]).clips] == ["train", "test", "test", "test", "train"]


def test_one_clip_with_two_labels_is_asked_about():
    data = [visits("1.csv", ("a.wav", "dog", 1), ("b.wav", "owl", 1)), visits("2.csv", ("./a.wav", "owl", 1))]
    [problem] = loaded(data).problems
    assert "row 2 of 1.csv) is dog" in problem and "row 2 of 2.csv) is owl" in problem and "multi_label" in problem
    assert loaded(data, multi_label=True).clips[0].labels == ("dog", "owl")


def test_tables_in_a_folder_that_disagree_are_not_joined():
    touch("f/a.wav", "f/b.wav")
    for name, end in (("old", 2), ("new", 3)):
        write_table(f"f/{name}.csv", [("filename", "onset", "offset", "label"), ("a.wav", 1, end, "x"), ("b.wav",)])
    with pytest.raises(ZooError, match=r"new.csv and .*old.csv give the same recordings other events"):
        loaded("f")
