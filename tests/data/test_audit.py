import multiprocessing
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from sounds import noisy, write
from support import write_table

from zoo.data.audit import probe, scan
from zoo.data.audit.corpus import audit
from zoo.data.readers.files import files
from zoo.data.sources import load_dataset
from zoo.errors import ZooError
from zoo.store.digest import file_digest


@pytest.fixture
def table(clips):
    (clips / "text.wav").write_text("words")
    write(clips / "empty.wav", np.zeros(0))
    write(clips / "silent.wav", np.zeros(8000))
    rows = [(f"{label}/{take}.wav", label) for label in ("low", "high") for take in range(8)]
    bad = [("text.wav", "low"), ("empty.wav", "low"), ("absent.wav", "low"), ("silent.wav", "low"), ("low/0.wav", "")]
    return str(write_table(clips / "t.csv", [("path", "label"), *bad, *rows]))


def test_all_problems_come_in_one_message(table):
    with pytest.raises(ZooError) as error:
        audit(files(path=table))
    for part in ("text.wav (row 2)", "empty.wav (row 3)", "absent.wav (row 4)", "silent.wav (row 5)", "row 6"):
        assert part in str(error.value)


def test_skipping_is_asked_for_and_told(table):
    dataset = audit(files(path=table, skip_bad=True)).dataset
    assert len(dataset.clips) == 17
    assert any("skipped (4)" in str(warning) for warning in dataset.warnings)


def test_duplicates_conflicts_and_rare_classes(clips):
    shutil.copy(clips / "low/0.wav", clips / "low/copy.wav")
    shutil.copy(clips / "low/1.wav", clips / "high/wrong.wav")
    write(clips / "rare/a.wav", noisy(5000))
    warnings = "\n".join(map(str, audit(files(path=str(clips))).dataset.warnings))
    for part in ("low/0.wav = low/copy.wav", "high/wrong.wav is high, low/1.wav is low", "rare has 1"):
        assert part in warnings


def test_processes_find_what_threads_do_and_end_with_the_scan(table, clips, monkeypatch, tmp_path):
    def scanned():
        dataset = files(path=table)
        own = scan.Scan(dataset)
        found = [one if isinstance(one, str) else (one.digest, one.fingerprint.peaks.tolist()) for one in own.results()]
        return found, own.scratch.source(dataset.segment(dataset.clips[-1]))

    write(clips / "packed.flac", noisy())
    with Path(table).open("a") as file:
        file.write("packed.flac,low\n")
    expected, decoded = scanned()
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "another"))
    for name in ("PROCESSES_FROM", "TWO_PROCESSES_FROM"):
        monkeypatch.setattr(scan, name, -100)
    monkeypatch.setattr(scan, "cores", lambda: 2)
    found, returned = scanned()
    assert found == expected == scanned()[0]
    assert np.array_equal(returned.wave, decoded.wave)
    assert not multiprocessing.active_children()


def test_an_overlong_clip_is_refused(clips, monkeypatch):
    monkeypatch.setattr("zoo.data.audit.probe.MAX_CLIP_S", 1)
    write(clips / "low/long.wav", noisy(seconds=2))
    with pytest.raises(ZooError, match=r"long\.wav: it is longer than the limit"):
        audit(files(path=str(clips)))


def test_labels_that_differ_only_in_case_need_a_decision(clips):
    rows = [
        ("low/0.wav", "Dog", "Ann"),
        ("low/1.wav", "dog", "ann"),
        ("low/2.wav", "dog", "bo"),
        ("mid/0.wav", "cat", ""),
    ]
    table = str(write_table(clips / "t.csv", [("path", "label", "group"), *rows]))
    with pytest.raises(ZooError, match="letter case: Dog and dog"):
        audit(files(path=table))
    merged = audit(files(path=table, letter_case="merge"))
    assert (merged.dataset.labels, merged.group_ids.tolist()) == (["cat", "dog"], [0, 0, 1, 2])
    assert audit(files(path=table, letter_case="keep")).dataset.labels == ["cat", "Dog", "dog"]


def test_multi_hot_labels_are_not_taken_for_the_classes_0_and_1(clips):
    (clips / "t.jsonl").write_text(
        '{"path": "low/0.wav", "label": [0, 1, 0]}\n{"path": "mid/0.wav", "label": [1, 0, 0]}'
    )
    with pytest.raises(ZooError, match="lists of 0 and 1"):
        audit(files(path=str(clips / "t.jsonl")))


def test_a_large_file_is_read_whole_again_only_once_it_has_changed(clips, monkeypatch):
    hashed, dataset = [], load_dataset({"name": "files", "path": str(clips)}, None, {})
    monkeypatch.setattr(probe, "LARGE_FILE_BYTES", 1)
    monkeypatch.setattr(probe, "file_digest", lambda path: hashed.append(path.name) or file_digest(path))
    first = scan.Scan(dataset).results()
    assert [one.file for one in scan.Scan(dataset).results()] == [one.file for one in first]
    before = (path := clips / "low/3.wav").stat()
    path.write_bytes(path.read_bytes()[:-2] + b"ab")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = [old.digest != new.digest for old, new in zip(first, scan.Scan(dataset).results(), strict=True)]
    assert (len(hashed), hashed[-1], sum(changed)) == (25, "3.wav", 1)
