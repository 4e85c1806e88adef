"""The monitor, with YAMNet and a linear head trained on UrbanSound8K's folds 1 and 2 and exported.

unknown: fold 10's clips against sounds of other kinds: speech, ESC-10 without its dogs, and digital silence.
stream: fold 10's clips of 4 s, with 4 to 8 s of silence between them, so that they fall anywhere among the windows;
then the same over white noise at -70 dBFS.
memory: that stream over and over on standard input, for half an hour and for five hours.

Usage: python benchmarks/monitor.py
"""

import json
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import soundfile
from harness import ZOO, record, timed
from sklearn.metrics import roc_auc_score

from zoo import datasets, load_model, run
from zoo.audio.decode import read

RATE, CLIPS = 16_000, 200
HISS = 10 ** (-70 / 20)


def unknown(model, urban, tested):
    def heard(name, keep):
        dataset = datasets.create({"name": name})
        return model.predict([dataset.segment(clip) for clip in dataset.clips if keep(clip)])

    own = model.predict([urban.segment(clip) for clip in tested])
    others = {
        "speech": heard("emodb", lambda _: True),
        "foreign classes": heard("esc10", lambda clip: clip.labels != ("dog",)),
        "foreign classes, folds 3-5": heard("esc10", lambda clip: clip.labels != ("dog",) and clip.fold > "2"),
        "silence": model.predict([np.zeros(round(s * RATE), "float32") for s in (0.1, 1, 4, 30)], RATE),
    }
    results = {"own clips": {"clips": len(own), "kept": np.mean([p.known for p in own])}}
    for name, other in others.items():
        auroc = roc_auc_score([1] * len(own) + [0] * len(other), [p.familiarity for p in own + other])
        results[name] = {"clips": len(other), "rejected": np.mean([not p.known for p in other]), "auroc": auroc}
    return results


def scene(urban, tested):
    """The audio, and each clip's start, end and label."""
    rng, parts, truth = np.random.default_rng(0), [], []
    for clip in (tested[i] for i in rng.permutation(len(tested))):
        if len(wave := read(urban.segment(clip), RATE)) == 4 * RATE and len(truth) < CLIPS:
            parts += [np.zeros(rng.integers(4 * RATE, 8 * RATE), "float32"), wave]
            end = sum(map(len, parts)) / RATE
            truth.append((end - 4, end, clip.labels[0]))
    return np.concatenate(parts), truth


def matched(output, truth):
    """A clip is found if an event with its label overlaps it, and an event is right if it overlaps such a clip."""
    events = []
    for event in map(json.loads, output.splitlines()):
        seconds = (datetime.fromisoformat(event["end"]) - datetime.fromisoformat(event["start"])).total_seconds()
        events.append((event["offset_s"], event["offset_s"] + seconds, event["label"]))
    pairs = [(clip, event) for clip in truth for event in events if event[0] < clip[1] and clip[0] < event[1]]
    right = [(clip, event) for clip, event in pairs if clip[2] == event[2]]
    errors = [abs(clip[edge] - event[edge]) for clip, event in right for edge in (0, 1)]
    return {
        "events": len(events),
        "clips_found": len({clip for clip, _ in right}) / len(truth),
        "events_right": len({event for _, event in right}) / len(events),
        "events_in_silence": len(events) - len({event for _, event in pairs}),
        "median_and_largest_edge_error_s": np.quantile(errors, [0.5, 1]).tolist(),
    }


def main(work):
    urban, model = datasets.create({"name": "urbansound8k"}), work / "float32.onnx"
    tested = [clip for clip in urban.clips if clip.fold == "10"]
    trained = run("urbansound8k", ["split={train: [1, 2], test: [10]}", "backbone=yamnet"], out=work / "run")
    timed(*ZOO, "export", trained.best_model, "--out", model)
    results = {"clip accuracy": trained[0]["metrics"]["accuracy"], "unknown": unknown(load_model(model), urban, tested)}
    wave, truth = scene(urban, tested)
    soundfile.write(work / "scene.wav", wave, RATE)
    soundfile.write(work / "hiss.wav", wave + np.random.default_rng(0).normal(0, HISS, len(wave)), RATE)
    streams = {"default": ["scene"], "--hop-s 2": ["scene", "--hop-s", 2], "default, with hiss": ["hiss"]}
    for name, (file, *options) in streams.items():
        output = timed(*ZOO, "monitor", model, "--input", work / f"{file}.wav", "--known-only", *options).output
        results[f"stream, {name}"] = matched(output, truth)
    for hours in (0.5, 5):
        with (work / "pcm").open("w+b") as pcm:
            np.resize(soundfile.read(work / "scene.wav", dtype="int16")[0], round(hours * 3600 * RATE)).tofile(pcm)
            pcm.seek(0)
            process = timed(*ZOO, "monitor", model, "--input", "-", stdin=pcm)
        results[f"{hours} h"] = {"peak_mib": process.peak_mib}
    record("monitor", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
