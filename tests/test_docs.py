import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sounds import noisy, write
from support import ROOT, command, need_hub, read_rows, scene, write_classes, write_field, write_table

from zoo.config.combination import combinations
from zoo.config.recipe import read_grid
from zoo.registry import backbones
from zoo.report.ranking import compare
from zoo.report.results import read_results

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    found = [
        (page.name, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]
    return [pytest.param(code, id=name) for name, code in found]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run(code, request, monkeypatch):
    if "yamnet" in code:
        request.getfixturevalue("yamnet_weights")
    if "quickstart" in code:
        need_hub("timm/resnet18.a1_in1k")
    monkeypatch.setattr(backbones, "entries", dict(backbones.entries))
    write("dog.wav", noisy())
    if "runs/field" in code:
        shutil.copytree(request.getfixturevalue("detecting").best_model, "runs/field/best")
        write("night/a.wav", scene([(1, 2, "low")], 9))
    if "pandas" in code:
        request.getfixturevalue("mn04_weights")
        write_table(
            "labels.csv", [("path", "label"), *((p, p.parent.name) for p in write_classes(Path("c")).rglob("*.wav"))]
        )
    exec(code, names := {"__name__": __name__})
    if "events" in names:
        assert [event.label for event in names["events"]] == ["low"]
        return
    assert names["results"][0]["status"] == "ok" if "results" in names else names["prediction"].label


@pytest.mark.parametrize("code", examples("yaml"))
def test_recipe_examples_are_valid(code, tmp_path):
    (tmp_path / "r.yaml").write_text(code)
    assert combinations(read_grid("r.yaml"))


@pytest.mark.parametrize("page", ["README.md", "docs/inference.md"])
def test_commands_run_in_their_order(page, clips, yamnet_weights, capsys):
    need_hub("timm/resnet18.a1_in1k")
    for name in ("dog.wav", "street.flac"):
        write(name, noisy(seconds=3))
    lines = re.findall(r"^zoo (.*)", (ROOT / page).read_text(), re.M)
    statuses = [command(capsys, *shlex.split(line, comments=True))[0] for line in lines]
    assert statuses == [0] * max(len(lines), 1)


def test_the_way_from_audacity_and_back(mn04_weights, capsys):
    write_field(Path("field"), 4, 15)
    write("night/rec9.wav", scene([(3, 4, "high")], 12))
    train, detect = re.findall(r"^zoo (.*)", (ROOT / "docs/detection.md").read_text(), re.M)
    assert (
        command(capsys, *train.split(), "train.epochs=5", "split.test=0.25")[0]
        == command(capsys, *detect.split())[0]
        == 0
    )
    start, end, label = Path("labels/rec9.detections.txt").read_text().split()
    assert (float(start), float(end), label) == (pytest.approx(3, abs=0.2), pytest.approx(4, abs=0.2), "high")


def test_the_loop_after_the_first_model(mn04_weights, capsys):
    """As a user would, it corrects the top suspect, and fills in the suggested rows from what the sounds are."""
    hertz = {"dog": 400, "bell": 1500, "bird": 4000}

    def recorded(folder, takes):
        return [
            (write(f"{folder}/{label}{take}.wav", noisy(pitch + 9 * take, 1, take)), label, f"site {take % 5}")
            for label, pitch in hertz.items()
            for take in takes
        ]

    labelled, header = recorded("clips", range(10)), ("path", "label", "group")
    write_table("labels.csv", [header, (labelled[0][0], "bird", "site 0"), *labelled[1:]])
    write_table("elsewhere.csv", [header, *recorded("elsewhere", range(10, 15))])
    recorded("unlabelled", range(15, 19))
    lines = re.findall(r"^zoo (.*)", (ROOT / "docs/improving.md").read_text(), re.M)
    for words in map(shlex.split, lines):
        assert command(capsys, *words)[0] == 0, words
        if words[0] == "suggest":
            assert read_rows("runs/first/mn04-linear/suspects.csv")[0]["path"] == "clips/dog0.wav"
            write_table("labels.csv", [header, *labelled])
            rows = [row | {"label": re.sub(r"\d", "", Path(row["path"]).stem)} for row in read_rows("next.csv")]
            write_table("next.csv", [list(rows[0]), *(row.values() for row in rows)])
    results, _ = compare([Path("runs/old"), Path("runs/new")])
    assert (len(lines), [one["comparison"] for one in results], results[0]["metrics"]["accuracy"]) == (7, [1, 1], 1)
    assert read_results(Path("runs/second"))[0]["clips"] == 42


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()) if not (page.parent / link).exists()
    ] == []


@pytest.mark.parametrize("page", ["leaderboard.md", "performance.md"])
def test_a_page_of_figures_is_made_from_the_kept_results(page):
    script = f"import sys, pages; sys.stdout.buffer.write(pages.page({page!r}).encode())"
    made = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "benchmarks", capture_output=True, check=True)
    assert made.stdout == (ROOT / "docs" / page).read_bytes()


def test_each_kept_result_names_its_commit_and_machine():
    for path in (ROOT / "benchmarks/results").rglob("*.json"):
        stored = json.loads(path.read_text())
        assert re.fullmatch(r"[0-9a-f]{7,}", stored["commit"]) and stored["hardware"]["processor"], path


def test_the_readmes_figures_stand_on_those_pages():
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("leaderboard.md", "performance.md"))
    figures = re.findall(r"(\d+\.\d+)(?:%| s\b| times)", (ROOT / "README.md").read_text())
    assert figures and set(figures) <= set(re.findall(r"\d+\.\d+", pages))
