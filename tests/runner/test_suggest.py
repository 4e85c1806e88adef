import os
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, noisy, write
from support import command, read_rows, scene, write_table

from zoo import ZooError, run, suggest
from zoo.data.readers.files import files
from zoo.runner.suggest import covering


def filled_in(path, label):
    rows = [row | {"label": label(row)} for row in read_rows(path)]
    return write_table(path, [list(rows[0]), *(row.values() for row in rows)])


def test_picks_are_unsure_and_unlike_each_other():
    kinds = np.repeat(np.arange(4), [60, 20, 10, 30])
    embeddings = np.eye(8)[kinds] + np.random.default_rng(0).normal(0, 0.01, (120, 8))
    assert sorted(kinds[covering(embeddings, np.where(kinds == 3, 0.05, 0.9), 3)]) == [0, 1, 2]


def test_the_table_is_data_once_its_labels_are_filled_in(exported, clips, capsys):
    for take in range(6):
        write(f"pool/{take}.wav", noisy(300 + 700 * take, 0.6, take + 9))
    write("pool/long.flac", np.concatenate([noisy(2800, 3), np.zeros(3 * RATE, "float32")]))
    Path("pool/bad.wav").write_text("text")
    status, _, err = command(capsys, "suggest", exported[1], "pool", "--count", 99, "--out", "tables/next.csv")
    rows = read_rows("tables/next.csv")
    assert (status, "bad.wav" in err, len(rows), {row["label"] for row in rows}) == (1, True, 11, {""})
    assert max(float(row["end"] or 0) for row in rows) == 3  # Nothing of the silence.
    with pytest.raises(ZooError, match="has no label"):
        run("tables/next.csv", backbone="tiny")
    filled_in("tables/next.csv", lambda row: row["predicted"])
    assert "has been edited" in command(capsys, "suggest", exported[1], "pool", "--out", "tables/next.csv")[2]
    assert run({"data": ["clips", "tables/next.csv"], "backbone": "tiny"})[0]["clips"] == 24 + 11


def test_names_survive_a_spreadsheet_and_clips_that_it_learnt_from_are_passed_over(trained):
    write("-1 é.wav", noisy(1000, 0.6))
    picks = suggest(trained.best_model, ["-1 é.wav", trained[0]["data_root"]], 5, out="next.csv")
    assert (list(picks.to_dataframe().path), Path("next.csv").read_bytes()[:3]) == (["./-1 é.wav"], b"\xef\xbb\xbf")


def test_a_detectors_picks_label_their_own_stretches_and_no_other_time(detector_file):
    write("night.wav", scene([(3, 4, "low"), (5, 5.6, "high"), (20, 21, "low")], 40))
    suggest(detector_file, "night.wav", 20, out="next.csv")
    with pytest.raises(ZooError, match="has no label"):
        run("next.csv", backbone="tiny")
    filled_in(
        "next.csv", lambda row: row["predicted"] if float(row["score"]) > 0.5 and float(row["start"]) < 10 else "|"
    )
    dataset = files(path="next.csv")
    assert (dataset.task, [event.label for clip in dataset.clips for event in clip.events]) == (
        "detect",
        ["low", "high"],
    )
    [judged] = [clip.judged(dataset.labels, 40, 1).all(axis=1) for clip in dataset.clips]
    assert judged[20] and not judged[12] and judged.sum() < 28


def test_reviewed_stretches_train_and_score_at_their_own_times(detecting):
    write("a.flac", scene([(30, 31, "low"), (33, 34, "high"), (50, 51, "low")], 60))
    rows = [("a.flac", 30, 31, "low", 28, 36), ("a.flac", 33, 34, "high", "", ""), ("a.flac", 10, 11, "|", 8, 13)]
    header = "path", "start", "end", "label", "reviewed_from", "reviewed_to"
    data = [detecting[0]["data_root"], os.fspath(write_table("t.csv", [header, *rows]))]
    results = run({"data": data, "backbone": "tiny"}, ["split.folds=2", "train.epochs=5"])
    found = results.predictions().query("path.str.endswith('a.flac')")
    assert found[["start", "end"]].to_numpy().ravel() == pytest.approx([30, 31, 33, 34], abs=0.2)
    assert results[0]["hours"] * 3600 == pytest.approx(6 * 29 + 8 + 5, abs=0.2)
