import re
import shutil
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sounds import noisy, write
from support import command, in_chromium, write_classes, write_table

from zoo import run
from zoo.report import wording
from zoo.report.classification import confusions
from zoo.report.entries import Entry
from zoo.report.html import without_places

# Runs in the browser after the page, and writes what it finds into the title.
INSPECTION = """<iframe src="report.html" width="1200"></iframe><script>
document.querySelector("iframe").onload = async event => {
  const page = event.target.contentDocument, all = name => [...page.querySelectorAll(name)];
  const played = await Promise.all(all("audio").map(a => a.duration || new Promise(r => a.onloadedmetadata = r)));
  document.title = JSON.stringify([
    all("script").length, all("img").filter(i => i.naturalWidth).length, played.length, all("svg.matrix").length,
    page.documentElement.scrollWidth <= 1200, page.body.innerText.includes("<script>")]);
};</script>"""


def mislabelled(classes, **settings):
    labels = ["<script>", *(f"class {i}" for i in range(1, classes))]
    write_classes(Path("clips"), labels, each=6, seconds=0.3)
    write("clips/class 1/wrong.wav", noisy(300, 0.3, 50))
    return run("clips", ["split.folds=2", "report.mistakes=1"], backbone="tiny", **settings).folder / "report.html"


@pytest.mark.parametrize("classes", [2, 10, 50])
def test_the_page_opens_in_chromium(classes):
    page = mislabelled(classes).resolve()
    assert not re.search(r'(src|href)="(?!data:|#)', page.read_text())
    page.with_name("inspect.html").write_text(INSPECTION)
    assert "<title>[0,1,1,1,true,true]</title>" in in_chromium(page.with_name("inspect.html").as_uri())


def test_a_run_without_audio_stays_so_in_a_comparison_and_a_page_with_audio_says_so(capsys):
    private = mislabelled(2, report={"audio": False})
    assert "data:image/jpeg" in private.read_text()
    assert command(capsys, "report", private.parent)[0] == 0
    for page in (private, Path("comparison.html")):
        assert "data:audio" not in page.read_text() and "holds audio" not in page.read_text()
    page = run("clips", ["split.folds=2", "backbone=tiny"], out="open").folder / "report.html"
    assert page.read_text().index("This page holds audio") < page.read_text().index("<section")


def test_a_page_names_no_place_on_this_machine(tmp_path, capsys):
    paths = sorted(write_classes(tmp_path / "Ann Lee" / "secret").rglob("*.wav"))
    write_table(
        "t.csv",
        [("path", "label"), *((path, "low" if i < 1 else path.parent.name) for i, path in enumerate(paths[:-1]))],
    )
    grid = {"backbone": ["tiny", {"name": "whisper", "weights": tmp_path / "Ann Lee"}]}
    folders = [run("t.csv", ["split.folds=2"], grid=grid, out=tmp_path / side / "out").folder for side in "ab"]
    command(capsys, "report", *folders, "--no-audio")
    for page in (Path("comparison.html").read_text(), (folders[0] / "report.html").read_text()):
        assert tmp_path.name not in page and str(paths[0]) not in page and "…/0.wav" in page
        assert page.index("combinations failed") < page.index("held-out clips")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See: /home/Ann Lee/a.wav and /mnt/x/b.wav (row 2); dog/c.wav", "See: …/a.wav and …/b.wav (row 2); dog/c.wav"),
        (r"weights=C:\Users\ann\w.pt, ../../home/ann/a.wav", "weights=…/w.pt, …/a.wav"),
        (
            "an 80/20 split, hf:owner/name, https://example.org/a/b",
            "an 80/20 split, hf:owner/name, https://example.org/a/b",
        ),
    ],
)
def test_paths_lose_their_folders(text, shown):
    assert without_places(text) == shown


@pytest.mark.parametrize("released", [False, True])
def test_a_replaced_file_is_not_played(capsys, released):
    folder = mislabelled(2).parent
    for path in folder.glob("*/held_out.npz") if released else ():
        np.savez(path, **{name: value for name, value in np.load(path).items() if name not in ("files", "group_names")})
    for played in (True, False):
        command(capsys, "report", folder)
        page = Path("comparison.html").read_text()
        assert ("data:audio" in page, "has changed since the run" in page) == (played, not played)
        write("clips/class 1/wrong.wav", noisy(900, 0.3))


def test_several_right_labels_are_no_confusion():
    truth, said = np.array(
        [[[1, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 1]], [[1, 1, 0], [1, 0, 1], [0, 0, 0], [0, 1, 1]]], bool
    )
    held = SimpleNamespace(truth=truth, decisions=[said], labels=np.array(list("abc")), multi_label=True)
    assert confusions(held)[1].tolist() == [[2, 0, 0, 1], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]]


def test_warnings_name_their_runs():
    runs = [Entry.model_construct(id="a", warnings=["both", "one"]), Entry.model_construct(id="b", warnings=["both"])]
    assert wording.warnings(runs) == [("All 2 models", "both"), ("a", "one")]


LAYOUT = """<iframe src="report.html" width="%d"></iframe><script>
document.querySelector("iframe").onload = event => {
  const page = event.target.contentDocument, width = page.documentElement.clientWidth;
  for (const rule of page.styleSheets[0].cssRules) {
    if (rule.media) rule.media.mediaText = rule.media.mediaText.replace(/^print|.*dark.*/, "all");
  }
  const outside = [...page.querySelectorAll("td, p, h2, figure")].filter(e => e.getBoundingClientRect().right > width);
  document.title = JSON.stringify([outside.length, getComputedStyle(page.body).color]);
};</script>"""


def test_every_column_fits_a_phone_and_paper_and_there_is_a_dark_theme(detecting):
    labels = ["狗叫声" * 9, "صوت المطر", "a_very_long_name_" * 6, *(f"c{i}" for i in range(17))]
    write_classes(Path("clips"), labels, each=4, seconds=0.3)
    pages = run("clips", ["split.folds=2", "backbone=tiny"]).folder / "report.html", detecting.folder / "report.html"
    for page, (width, media) in product(pages, [(360, ".*dark.*"), (700, "^print")]):
        shutil.copy(page, "report.html")
        Path("inspect.html").write_text((LAYOUT % width).replace("^print|.*dark.*", media))
        ink = "rgb(229, 234, 243)" if "dark" in media else "rgb(15, 23, 42)"
        assert f'<title>[0,"{ink}"]</title>' in in_chromium(Path("inspect.html").resolve().as_uri())


def test_learning_curves_are_drawn_for_a_trained_head(trained):
    assert (trained.folder / "report.html").read_text().count('aria-label="Loss against Epoch"') == 1
