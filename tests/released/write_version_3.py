"""Writes `version_3/`, the stored formats as commit 6e650f3 made them. It runs with that commit's `zoo` alone.

The folder is named for the newest format in it, a detector's. Its files are never written again.

Usage: PYTHONPATH=<a checkout of 6e650f3>:<its tests> python -P tests/released/write_version_3.py
"""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from sounds import RATE, noisy, write
from support import scene, some_events, write_field

from zoo import load_model, run
from zoo.edge.archive import Archive
from zoo.edge.deployments import PART_BYTES, Deployment, History, history_topic
from zoo.edge.messages import Event, Status
from zoo.edge.model_store import ModelStore
from zoo.store.training_clips import training_clips

OUT = Path(__file__).resolve().parent / "version_3"
AST = {"hidden_size": 4, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8, "max_length": 128}
PITCHES = {"low": 600, "mid": 2500, "high": 6000}
COMMON = {"split": {"folds": 2}, "report": {"audio": False}}
CLASSIFIER = COMMON | {
    "data": {"path": "tones", "channel": 2},
    "backbone": {"name": "ast", "weights": "none", "config": AST, "bands": 2},
    "cleanup": {"slow_down": 2},
}
DETECTOR = COMMON | {
    "data": {"path": "field", "infer_groups": False},
    "backbone": {"name": "ast", "weights": "none", "config": AST},
    "head": {"name": "cnn", "units": 8, "dropout": 0},
    "augment": [],
    "train": {"epochs": 6, "lr": 0.02, "batch_size": 8, "validation": 0.25},
}


def zoo(*words):
    return subprocess.run([sys.executable, "-P", "-m", "zoo", *map(str, words)], check=True, capture_output=True).stdout


def stereo(hertz, seconds, seed=0):
    """The first channel has another tone, so a model that forgets its channel answers otherwise."""
    return np.stack([noisy(4000, seconds, seed), noisy(hertz, seconds, seed)], axis=1)


def classifier_answers(model):
    found = {}
    for seconds in (0.2, 2, 9):
        path = write("stereo.wav", stereo(1500, seconds))
        one = model.predict(path)
        found[seconds] = {"scores": one.scores, "familiarity": one.familiarity, "embedding": model.embed(path).tolist()}
    return found


def detector_answers(model):
    wave = scene(some_events(15, 9), 15, 9)
    events = [[one.start_s, one.end_s, one.label, one.score] for one in model.detect(wave, RATE)]
    return {"events": events, "embedding": model.embed(wave, RATE).tolist()}


def write_run(name, recipe, answers):
    model = run(recipe, out=OUT / name).best_model
    zoo("export", model, "--out", OUT / f"{name}.onnx")
    clips = training_clips(load_model(model).config, model)
    return {
        "model": answers(load_model(model)),
        "onnx": answers(load_model(OUT / f"{name}.onnx")),
        "trained_on": [[clip.identity.digest, len(clip.identity.peaks)] for clip in clips],
    }


def write_database():
    """One recording is played twice, so the first events are replaced by the second."""
    recording = write("street.wav", scene(some_events(6, 9), 6, 9))
    options = "--input", recording, "--name", "gate", "--place", "Yard", "--start", "2026-05-17T08:00:00Z"
    lines, archive = [], Archive(Path("events.db"))
    for settings, calibration in enumerate([(), ("--calibration-db", 120)]):
        printed = zoo("monitor", OUT / "detector.onnx", *options, *calibration, "--csv", OUT / "events.csv")
        for line in printed.splitlines():
            replay = {"recording": "street", "settings": str(settings), "time": f"2026-05-18T0{settings}:00:00Z"}
            event = Event.model_validate_json(json.dumps(json.loads(line) | {"replay": replay}))
            event.id = event.content_id
            archive.add_event(event)
            lines.append(event.model_dump_json() + "\n")
    (OUT / "events.jsonl").write_text("".join(lines))
    update = {"model": event.model, "accepts_updates": True, "deployment": 2, "failed": 4, "update_error": "Too slow."}
    status = Status(
        device="gate", place="Yard", online=True, time=event.end, waiting=2, dropped=1, missed_s=0, **update
    )
    (OUT / "status.json").write_text(status.model_dump_json())
    archive.set_status(status)
    archive.set_aside("sound-zoo/gate/events", b"{", "not JSON")
    archive.pack()
    with closing(sqlite3.connect("events.db")) as live, closing(sqlite3.connect(OUT / "events.db")) as copy:
        live.backup(copy)


def write_deployments():
    """The device ran 1 and runs 2. Then 3 was rolled back, and it refused 4."""
    store, deployments = ModelStore(OUT / "outbox.db.models"), []
    for number, name in enumerate(["classifier.onnx", "detector.onnx"] * 2, start=1):
        content = (OUT / name).read_bytes()
        sha256, title = hashlib.sha256(content).hexdigest(), load_model(OUT / name).title
        deployment = Deployment(number=number, model=title, size=len(content), sha256=sha256)
        deployments.insert(0, deployment)
        while (part := store.next_part(deployment)) is not None:
            store.add_part(deployment, content[part * PART_BYTES :][:PART_BYTES])
        if number <= 2:
            store.now_running(deployment)
    history = History(deployments=deployments, undone=[3])
    (OUT / "deployments.json").write_text(history.model_dump_json())
    store.save(histories={history_topic("sound-zoo", None): history}, refused={4: "Too slow."})


OUT.mkdir()
os.chdir(tempfile.mkdtemp())
for label, hertz in PITCHES.items():
    for take in range(4):
        write(f"tones/{label}/{take}.wav", stereo(hertz, 0.6, take))
write_field(Path("field"), 4, 10)
expected = {
    "classifier": write_run("classifier", CLASSIFIER, classifier_answers),
    "detector": write_run("detector", DETECTOR, detector_answers),
}
(OUT / "answers.json").write_text(json.dumps(expected))
write_database()
write_deployments()
for path in [*OUT.glob("*/results.json"), *OUT.glob("*/*/recipe.yaml")]:
    path.write_text(path.read_text().replace(str(Path.cwd()), "/data"))
for lock in OUT.glob("*/.lock"):
    lock.unlink()
