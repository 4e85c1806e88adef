"""Writes `version_1/`, the stored formats as commit 1872ec4 made them. It runs with that commit's `zoo` alone.

Usage: PYTHONPATH=<a checkout of 1872ec4>:tests python -P tests/released/write_version_1.py
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from sounds import RATE, noisy
from support import write_classes

from zoo import load_model, run
from zoo.edge.archive import Archive
from zoo.edge.messages import Event, Status
from zoo.edge.outbox import Outbox

OUT = Path(__file__).resolve().parent / "version_1"
SIZES = {"d_model": 4, "encoder_layers": 1, "encoder_attention_heads": 1, "encoder_ffn_dim": 8, "num_mel_bins": 16}
SMALL = {"name": "whisper", "weights": "none", "config": SIZES}


def answers(model):
    model, found = load_model(model), {}
    for seconds in (0.3, 2, 65):
        one = model.predict(wave := noisy(1000, seconds), RATE)
        found[seconds] = {
            "scores": one.scores,
            "familiarity": one.familiarity,
            "embedding": model.embed(wave, RATE)[:8].tolist(),
        }
    return found


def zoo(*words):
    return subprocess.run([sys.executable, "-P", "-m", "zoo", *map(str, words)], check=True, capture_output=True).stdout


os.chdir(tempfile.mkdtemp())
clips = write_classes(Path("tones"), each=4)
recipe = {"data": "tones/", "backbone": SMALL, "split": {"folds": 2}, "report": {"mistakes": 0}}
results = run(recipe, grid={"head": ["linear", {"name": "bilstm", "units": 4}]}, out=OUT / "run")
joined = {"name": "concat", "of": [{"name": "mfcc", "coefficients": 8}, SMALL]}
shutil.copytree(run(recipe, backbone=joined, head="ridge", cleanup={"min_max": True}).best_model, OUT / "model")
models = ["model", *(f"run/{one['id']}/model" for one in results)]
for one in results:
    zoo("export", OUT / "run" / one["id"] / "model", "--out", OUT / f"{one['head']}.onnx")
    models.append(f"{one['head']}.onnx")
expected = {name: answers(OUT / name) for name in models}
expected |= {name: answers(name) for name in ("yamnet-esc10", "yamnet-urban", "best-urban", "whisper-emodb")}
(OUT / "answers.json").write_text(json.dumps(expected))

options = "--name", "gate", "--place", "Yard", "--start", "2026-05-17T08:00:00Z"
lines = b"".join(zoo("monitor", OUT / "linear.onnx", "--input", clips / c / "0.wav", *options) for c in ("low", "mid"))
(OUT / "events.jsonl").write_bytes(lines)
outbox, archive = Outbox(Path("outbox.db"), "gate", 10), Archive(Path("events.db"))
for event in map(Event.model_validate_json, lines.splitlines()):
    outbox.put(event)
    archive.add_event(event)
status = Status(device="gate", place="Yard", online=True, time=event.end, waiting=2, dropped=1, missed_s=0.5)
(OUT / "status.json").write_text(status.model_dump_json())
archive.set_status(status, retained=True)
archive.set_aside("sound-zoo/gate/events", b"{", "not JSON")
for name in ("outbox.db", "events.db"):
    with closing(sqlite3.connect(name)) as live, closing(sqlite3.connect(OUT / name)) as copy:
        live.backup(copy)
