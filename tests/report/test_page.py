import re
from pathlib import Path

import pytest
from sounds import noisy, write
from support import in_chromium, write_classes

from zoo import run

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


def test_audio_can_be_left_out():
    page = mislabelled(2, report={"audio": False}).read_text()
    assert "data:image/jpeg" in page
    assert "data:audio" not in page


def test_learning_curves_are_drawn_for_a_trained_head(trained):
    assert (trained.folder / "report.html").read_text().count('aria-label="Loss against Epoch"') == 1
