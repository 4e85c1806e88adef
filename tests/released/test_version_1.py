"""What release 0.2.0 stored opens whole, with the same scores. `write_version_1.py` made the files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, noisy
from support import command, need_hub, write_classes

from zoo import load_model, run
from zoo.config.recipe_files import parse
from zoo.edge.archive import Archive
from zoo.edge.filters import read_filters
from zoo.edge.messages import Event, Status
from zoo.edge.outbox import Outbox
from zoo.edge.overview import render
from zoo.report.ranking import compare
from zoo.report.results import read_results

STORED = Path(__file__).parent / "version_1"
ANSWERS = json.loads((STORED / "answers.json").read_text())
EVENTS = (STORED / "events.jsonl").read_text().splitlines()
HUB = {"best-urban": ["openai/whisper-base", "timm/resnet50.a1_in1k"], "whisper-emodb": ["openai/whisper-base"]}


@pytest.fixture(autouse=True)
def copied():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_or_export_gives_the_same_answers(name, request):
    if "yamnet" in name or "urban" in name:
        request.getfixturevalue("yamnet_weights")
    for repo in HUB.get(name, ()):
        need_hub(repo)
    model = load_model(name)
    for seconds, expected in list(ANSWERS[name].items())[: 2 if name in HUB else None]:
        one = model.predict(wave := noisy(1000, float(seconds)), RATE)
        assert one.scores == pytest.approx(expected["scores"], abs=1e-3)
        assert one.familiarity == pytest.approx(expected["familiarity"], abs=0.011)
        np.testing.assert_allclose(model.embed(wave, RATE)[:8], expected["embedding"], rtol=1e-3, atol=1e-3)


def test_a_run_folder_is_reported_with_its_scores(capsys):
    stored = json.loads(Path("run/results.json").read_text())["runs"]
    results, held_out = compare([Path("run")])
    assert [(one["id"], one["metrics"], one["folds"]) for one in results] == [
        (one["id"], one["metrics"], one["folds"]) for one in stored
    ]
    assert [len(held.truth) for held in held_out.values()] == [12, 12]
    assert command(capsys, "report", "run")[0] == 0
    assert all(one["id"] in Path("comparison.html").read_text() for one in stored)


def test_its_recipe_runs_again_in_its_folder_and_keeps_the_earlier_models():
    before, root = read_results(Path("run")), write_classes(Path("tones"), each=4).resolve()
    for path in Path("run").glob("*/recipe.yaml"):
        path.write_text(path.read_text().replace(before[0]["data_root"], str(root)))
    stored = [parse(path.read_text(), "") for path in Path("run").glob("*/recipe.yaml")]
    recipe = {"data": "tones/", "backbone": stored[0]["backbone"], "split": {"folds": 2}}
    again = run(recipe, grid={"head": [one["head"] for one in stored]}, out="run")
    assert {one["id"] for one in again.finished} == {one["id"] for one in before}
    for one in before:
        [kept] = Path("run/earlier").glob(f"*/{one['id']}/model/model.safetensors")
        assert kept.read_bytes() == (STORED / "run" / one["id"] / "model/model.safetensors").read_bytes()


def test_messages_and_an_outbox():
    events = list(map(Event.model_validate_json, EVENTS))
    assert Status.model_validate_json(Path("status.json").read_text()).waiting == 2
    with closing(Outbox(Path("outbox.db"), "gate", 10)) as outbox:
        assert [Event.model_validate_json(payload) for _, _, payload in outbox.after(0, 10)] == events
        assert outbox.waiting == len(events) == 2


def test_an_event_database():
    sums = "SELECT hour, place, label, events, seconds, round(energy, 6), loudest FROM hourly ORDER BY label"
    with closing(sqlite3.connect("events.db")) as old:
        before = old.execute("SELECT * FROM events").fetchall(), old.execute(sums).fetchall()
    archive, events = Archive(Path("events.db")), list(map(Event.model_validate_json, EVENTS))
    assert all(map(archive.add_event, events))  # They are there already, and are the same.
    with closing(archive.reader()) as database:
        counts = [
            database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("events", "devices", "set_aside")
        ]
        page = render(database, read_filters("", 2e9), 2e9, None)
        after = (
            [tuple(row)[:12] for row in database.execute("SELECT * FROM events")],
            list(map(tuple, database.execute(sums))),
        )
    assert (counts, after, "2 events" in page) == ([2, 1, 1], before, True)
    assert all(event.label in page and event.place in page for event in events)
