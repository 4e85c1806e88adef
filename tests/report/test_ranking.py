from pathlib import Path

import pytest
from support import command, write_table

from zoo import run
from zoo.report.ranking import compare


def run_table(name, columns, *settings, order=1):
    cells = {"fold": lambda take: take % 2, "half": lambda take: take // 4, "group": lambda take: take // 2}
    paths = sorted(Path("clips").rglob("*.wav"))[::order]
    rows = [(path, path.parent.name, *(cells[column](int(path.stem)) for column in columns)) for path in paths]
    write_table(f"{name}.csv", [("path", "label", *(column.replace("half", "fold") for column in columns)), *rows])
    return run(f"{name}.csv", ["backbone=tiny", "data.infer_groups=false", *settings]).folder


@pytest.mark.parametrize("settings", [[], ["split.test=[1]"]])
def test_a_leak_belongs_to_the_clips_and_folds(clips, settings):
    results, _ = compare(
        [run_table("knows", ["fold", "group"], *settings), run_table("not", ["fold"], *settings, order=-1)]
    )
    assert [(one["leak"], one["comparison"]) for one in results] == [(1, 1), (1, 1)]
    assert results[0]["intervals"]["accuracy"] == results[1]["intervals"]["accuracy"]
    assert all("This split leaks" in one["warnings"][0] for one in results)


def test_groups_that_one_run_knows_judge_anothers_folds(clips, capsys):
    folders = run_table("crossing", ["fold"]), run_table("honest", ["half", "group"])
    assert [(one["id"], one["leak"], one["comparison"]) for one in compare(folders)[0]] == [
        ("honest/tiny-linear", 0, 1),
        ("crossing/tiny-linear", 1, 2),
    ]
    assert "stands apart because it has the same clips, but these scores leak" in command(capsys, "report", *folders)[1]
    assert "stands apart because" in Path("comparison.html").read_text()
