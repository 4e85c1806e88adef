import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sounds import noisy, write
from support import ROOT, command, need_hub, scene, write_field

from zoo.config.combination import combinations
from zoo.config.recipe import read_grid
from zoo.registry import backbones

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()) if not (page.parent / link).exists()
    ] == []


@pytest.mark.parametrize(("maker", "page"), [("leaderboard", "leaderboard.md"), ("compare", "performance.md")])
def test_a_page_of_figures_is_made_from_the_kept_results(maker, page):
    script = f"import sys, {maker}; sys.stdout.buffer.write({maker}.page().encode())"
    made = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "benchmarks", capture_output=True, check=True)
    assert made.stdout == (ROOT / "docs" / page).read_bytes()
