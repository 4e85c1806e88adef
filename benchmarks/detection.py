"""Detection with the defaults.

soundscapes: a detector beside release 0.2.0's monitor, whose classifier learns the same marked events. The test audio
shares no source recording with the training audio. The monitor's windows cannot meet DCASE's 0.2 s, so here a true
event is found if a detection of its class overlaps it, and a false alarm is a detection that overlaps none.
speed: an hour through the detector, and through YAMNet in LiteRT. Then ten hours, and a hundred.

Usage: python benchmarks/detection.py PEERS_PYTHON
"""

import json
import os
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import soundfile
from harness import HERE, ZOO, cold_cache, in_turns, record, release, timed
from soundscapes import RATE, mix, sources, write_table

RELEASE, SECONDS, TESTED = "1872ec4", 30, 120


def trained(work, data, name):
    process = timed(*ZOO, "run", data, "--out", work / name, ZOO_CACHE_DIR=cold_cache(work / f"{name}-cache"))
    [run] = json.loads((work / name / "results.json").read_text())["runs"]
    return {"seconds": process.seconds, "peak_mib": process.peak_mib, **{k: run[k] for k in ("metrics", "intervals")}}


def by_overlap(events, truth):
    pairs = [
        (i, j)
        for i, a in enumerate(truth)
        for j, b in enumerate(events)
        if a[2] == b[2] and a[0] < b[1] and b[0] < a[1]
    ]
    alarms = len(events) - len({j for _, j in pairs})
    return {
        "recall": len({i for i, _ in pairs}) / len(truth),
        "false_alarms_per_hour": alarms * 3600 / TESTED / SECONDS,
    }


def old_monitor(work, rows, hour, truth):
    """At its default, and when told to be sure."""
    source = release(RELEASE, work)

    def old(*words):
        return timed(
            sys.executable, "-P", "-m", "zoo", *words, PYTHONPATH=source, ZOO_CACHE_DIR=work / "old-cache"
        ).output

    old("run", write_table(work / "scapes/marked.csv", [row for row in rows if row[3]]), "--out", work / "old")
    old("export", work / "old/yamnet-linear/model", "--out", work / "old.onnx")
    points = {}
    for least in (0, 0.9):
        events = []
        output = old("monitor", work / "old.onnx", "--input", hour, "--known-only", "--min-confidence", least)
        for event in map(json.loads, output.splitlines()):
            seconds = (datetime.fromisoformat(event["end"]) - datetime.fromisoformat(event["start"])).total_seconds()
            events.append((event["offset_s"], event["offset_s"] + seconds, event["label"]))
        points[f"--min-confidence {least}"] = by_overlap(events, truth)
    return points


def soundscapes(work):
    rows = mix(work / "scapes", "train", sources("123", ["1", "2"]), 120, SECONDS, 4, seed=10)
    tested = mix(work / "scapes", "test", sources("45", ["10"]), TESTED, SECONDS, 2, seed=11)
    results = {"detector": trained(work, write_table(work / "scapes/events.csv", rows + tested), "detector")}
    names = list(dict.fromkeys(row[0] for row in tested))
    (hour := work / "hour/hour.wav").parent.mkdir()
    soundfile.write(hour, np.concatenate([soundfile.read(work / "scapes" / name)[0] for name in names]), RATE)
    truth = [
        (a + SECONDS * names.index(f), b + SECONDS * names.index(f), label) for f, a, b, label, _ in tested if label
    ]
    timed(*ZOO, "export", work / "detector/best", "--out", work / "detector.onnx")

    def detected(*options):
        lines = timed(*ZOO, "detect", work / "detector.onnx", hour, "--json", *options).output.splitlines()
        return [(one["start_s"], one["end_s"], one["label"], one["score"]) for one in map(json.loads, lines)]

    results["detector, by overlap"], candidates = by_overlap(detected(), truth), detected("--threshold", 0)
    curve = [by_overlap([one for one in candidates if one[3] >= least], truth) for least in np.linspace(1, 0, 101)]
    for name, point in old_monitor(work, rows + tested, hour, truth).items():
        ours = next((own for own in curve if own["recall"] >= point["recall"]), curve[-1])
        results[f"0.2.0's monitor, {name}"] = point | {"detector at that recall": ours}
    return results


def speed(work, peers):
    hour, model = work / "hour/hour.wav", work / "detector.onnx"
    litert = (
        peers,
        HERE / "peers/litert.py",
        Path(os.environ["ZOO_WEIGHTS_DIR"], "yamnet.tflite"),
        "timeline",
        hour.parent,
    )
    routes = {
        "LiteRT": litert,
        "ONNX": (*ZOO, "detect", model, hour),
        "the saved model": (*ZOO, "detect", work / "detector/best", hour),
        "monitor, one thread": (*ZOO, "monitor", model, "--input", hour),
    }
    times = dict(
        zip(
            routes,
            in_turns(*(lambda words=words: timed(*words) for words in routes.values()), budget_s=70),
            strict=True,
        )
    )
    with soundfile.SoundFile(long := work / "ten.wav", "w", RATE, 1) as file:
        for _ in range(10):
            file.write(soundfile.read(hour, dtype="int16")[0])
    times["ONNX, 10 h in one file"] = timed(*ZOO, "detect", model, long)
    for link in (links := [work / f"{number}.wav" for number in range(10)]):
        link.hardlink_to(long)
    times["ONNX, 100 h in ten files"] = timed(*ZOO, "detect", model, *links)
    return {name: {"seconds": one.seconds, "peak_mib": one.peak_mib} for name, one in times.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        results = {"soundscapes": soundscapes(work)}
        record("detection", results | {"speed": speed(work, sys.argv[1])})
