"""What commit 6e650f3 stored opens whole, with the same answers. `write_version_3.py` made the files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, noisy, write
from support import command, read_rows, scene, some_events, write_field

from zoo import load_model, run
from zoo.config.recipe_files import parse
from zoo.edge.archive import Archive
from zoo.edge.deployments import History, in_force
from zoo.edge.filters import read_filters
from zoo.edge.log import CsvLog
from zoo.edge.messages import Event, Status
from zoo.edge.model_store import ModelStore
from zoo.edge.overview import render
from zoo.edge.trial import model_from
from zoo.report.ranking import compare
from zoo.report.results import read_results
from zoo.store.training_clips import training_clips

STORED = Path(__file__).parent / "version_3"
ANSWERS = json.loads((STORED / "answers.json").read_text())
EVENTS = (STORED / "events.jsonl").read_text().splitlines()
RUNS = ["classifier", "detector"]
TRAINING = "train.epochs=6", "train.lr=0.02", "train.batch_size=8", "train.validation=0.25"


@pytest.fixture(autouse=True)
def copied():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def assert_holds(found, stored):
    """A later version may add fields, and loses or changes none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value)
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_holds(*pair)
    else:
        assert found == stored


@pytest.mark.parametrize(("name", "kind"), [("classifier/best", "model"), ("classifier.onnx", "onnx")])
def test_a_classifier_keeps_its_bands_channel_and_speed(name, kind):
    model = load_model(name)
    for seconds, expected in ANSWERS["classifier"][kind].items():
        path = write("stereo.wav", np.stack([noisy(4000, float(seconds)), noisy(1500, float(seconds))], axis=1))
        one = model.predict(path)
        assert one.scores == pytest.approx(expected["scores"], abs=1e-3)
        assert one.familiarity == pytest.approx(expected["familiarity"], abs=0.011)
        np.testing.assert_allclose(model.embed(path), expected["embedding"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("name", "kind"), [("detector/best", "model"), ("detector.onnx", "onnx")])
def test_a_detector_finds_the_same_events(name, kind):
    model, expected = load_model(name), ANSWERS["detector"][kind]
    wave = scene(some_events(15, 9), 15, 9)
    found = [[one.start_s, one.end_s, one.label, one.score] for one in model.detect(wave, RATE)]
    assert found == [pytest.approx(event, abs=1e-3) for event in expected["events"]]
    np.testing.assert_allclose(model.embed(wave, RATE), expected["embedding"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_a_model_and_its_export_keep_their_description_and_find_their_training_clips(name):
    stored = json.loads(Path(name, "best/config.json").read_text())
    del stored["format_version"]
    for place in (f"{name}/best", f"{name}.onnx"):
        config = load_model(place).config
        assert_holds(config.model_dump(), stored)
        clips = training_clips(config, Path(name, "best"))
        assert [[clip.identity.digest, len(clip.identity.peaks)] for clip in clips] == ANSWERS[name]["trained_on"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_is_reported_with_its_scores(name, capsys):
    [stored] = json.loads(Path(name, "results.json").read_text())["runs"]
    [one], _ = compare([Path(name)])
    assert_holds(one, {key: stored[key] for key in ("id", "task", "metrics", "intervals", "folds")})
    table = read_rows(Path(name, stored["id"], "events.csv" if name == "detector" else "predictions.csv"))
    assert read_results(Path(name)).predictions()["path"].tolist() == [row["path"] for row in table]
    assert command(capsys, "report", name)[0] == 0
    assert stored["id"] in Path("comparison.html").read_text()


def test_a_detectors_recipe_runs_again_in_its_folder_and_keeps_the_earlier_work():
    [before], root = read_results(Path("detector")), write_field(Path("field"), 2, 5).resolve()
    recipe = Path("detector", before["id"], "recipe.yaml")
    recipe.write_text(recipe.read_text().replace(before["data_root"], str(root)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.training.objective.LEAST_WINDOWS", 8)
        stored = parse(recipe.read_text(), "")
        settings = {key: stored[key] for key in ("data", "backbone", "head", "augment")}
        [again] = run(settings, ["split.folds=2", *TRAINING], out="detector")
    assert (again["id"], again["status"]) == (before["id"], "ok")
    [kept], original = Path("detector/earlier").glob(f"*/{before['id']}"), STORED / "detector" / before["id"]
    for path in [*original.rglob("*.npz"), *original.glob("model/*")]:
        assert (kept / path.relative_to(original)).read_bytes() == path.read_bytes()


def test_messages_and_a_log():
    for line in EVENTS:
        event = Event.model_validate_json(line)
        assert_holds(event.model_dump(), json.loads(line))
        assert event.id == event.content_id
    status = Path("status.json").read_text()
    assert_holds(Status.model_validate_json(status).model_dump(), json.loads(status))
    before = read_rows("events.csv")
    CsvLog(Path("events.csv")).put(event)
    *earlier, added = read_rows("events.csv")
    assert (earlier, added) == (before, before[-1] | {"id": event.id})


def test_an_event_database():
    tables = "events", "replays", "devices", "set_aside", "identity", "hourly"

    def contents(database):
        database.row_factory = sqlite3.Row
        return {table: list(map(dict, database.execute(f"SELECT * FROM {table}"))) for table in tables}

    with closing(sqlite3.connect("events.db")) as old:
        before = contents(old)
    archive, events = Archive(Path("events.db")), list(map(Event.model_validate_json, EVENTS))
    assert all(map(archive.add_event, events))  # They are there already, and are the same.
    with closing(archive.reader()) as database:
        page = render(database, read_filters("", 2e9), 2e9, None)
        assert_holds(contents(database), before)
    latest = [event for event in events if event.replay.settings == events[-1].replay.settings]
    assert f"{len(latest)} events" in page and all(event.label in page for event in latest)


def test_a_deployment_message_and_a_devices_models():
    message = Path("deployments.json").read_text()
    history = History.model_validate_json(message)
    assert_holds(history.model_dump(), json.loads(message))
    assert [one.number for one in in_force([history])] == [4, 2, 1]

    store = ModelStore(Path("outbox.db.models"))
    store.save()
    assert_holds(*(json.loads((folder / "outbox.db.models/record.json").read_text()) for folder in (Path(), STORED)))
    assert (store.record.running.number, store.record.wanted().number) == (2, 2)
    for deployment, task in zip(store.record.kept, ["detect", "classify"], strict=True):
        content = store.path(deployment).read_bytes()
        assert deployment.is_of(content) and model_from(content, 1).config.task == task
