"""Exported models beside their peers, on the same cores.

yamnet: an hour of real audio, window by window, beside Google's file in LiteRT; memory at 6 and 60 minutes; and one
clip beside a bare ONNX Runtime script. All are whole processes.
ast: 4 s clips beside transformers' pipeline at its default length. Loading is not timed.
int8: what it costs YAMNet with a linear head on ESC-10, each fold calibrated on its own training clips.

Usage: python benchmarks/inference.py yamnet PEERS_PYTHON | ast | int8
"""

import json
import os
import statistics
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
from harness import HERE, ZOO, record, timed

from zoo import load_model, run
from zoo.audio.decode import read
from zoo.data.esc import esc10
from zoo.data.urbansound8k import urbansound8k
from zoo.export.write import write_onnx

RATE = 16_000


def medians(routes, rounds):
    """The routes take turns. Each gives the turn of its median time."""
    turns = [{name: route() for name, route in routes.items()} for _ in range(rounds)]
    return {name: sorted((turn[name] for turn in turns), key=lambda t: t.seconds)[rounds // 2] for name in routes}


def yamnet(work, peers):
    dataset = urbansound8k()
    hour = np.concatenate([read(dataset.segment(clip), RATE) for clip in dataset.clips[::2]])[: 3600 * RATE]
    for name, seconds in (("60", 3600), ("6", 360), ("clip", 4)):
        soundfile.write(work / f"{name}.wav", hour[: seconds * RATE], RATE)
    models = {"float32": work / "float32.onnx", "int8": work / "int8.onnx", "torch": "yamnet"}
    timed(*ZOO, "export", "yamnet", "--out", models["float32"])
    timed(*ZOO, "export", "yamnet", "--out", models["int8"], "--int8", "--data", "esc10")

    def zoo(model, recording, *options):
        return lambda: timed(
            *ZOO, "predict", models[model], work / f"{recording}.wav", "--json", "--top-k", 1, *options
        )

    tflite = Path(os.environ["ZOO_WEIGHTS_DIR"]) / "yamnet.tflite"
    litert = [peers, HERE / "peers/litert_timeline.py", tflite, work / "60.wav", os.cpu_count()]
    hours = medians({"litert": lambda: timed(*litert), **{m: zoo(m, "60", "--timeline") for m in models}}, 3)
    labels = load_model(models["int8"]).labels
    theirs = [labels[index] for index in json.loads(hours["litert"].output)]
    results = {"litert": {"seconds": hours["litert"].seconds, "windows": len(theirs)}}
    for model in models:
        ours = [json.loads(line)["label"] for line in hours[model].output.splitlines()]
        results[model] = {
            "seconds": hours[model].seconds,
            "times_faster": hours["litert"].seconds / hours[model].seconds,
            "same_label_as_litert": statistics.fmean(a == b for a, b in zip(ours, theirs, strict=False)),
            "timeline_mib_at_6_and_60_minutes": [zoo(model, "6", "--timeline")().peak_mib, hours[model].peak_mib],
            "one_answer_mib_at_6_and_60_minutes": [zoo(model, minutes)().peak_mib for minutes in ("6", "60")],
        }
    bare = [sys.executable, HERE / "peers/bare_onnx.py", models["float32"], work / "clip.wav"]
    clip = medians({"bare": lambda: timed(*bare), "zoo": zoo("float32", "clip")}, 9)
    seconds = {name: one.seconds for name, one in clip.items()}
    return results | {"one clip": seconds | {"times_the_bare_script": seconds["zoo"] / seconds["bare"]}}


def ast(work):
    """The peer's weights are random, which changes nothing of its speed."""
    from transformers import ASTConfig, ASTFeatureExtractor, ASTForAudioClassification, pipeline

    dataset = urbansound8k()
    waves = (read(dataset.segment(clip), RATE) for clip in dataset.clips[::50])
    waves = list(islice((wave for wave in waves if len(wave) == 4 * RATE), 14))
    for number, wave in enumerate(waves[:6]):
        (work / f"clips/{number % 2}").mkdir(parents=True, exist_ok=True)
        soundfile.write(work / f"clips/{number % 2}/{number}.wav", wave, RATE)
    folder = run(
        work / "clips", ["backbone={name: ast, weights: imagenet}", "split.folds=2"], out=work / "run"
    ).best_model
    models = {"torch": load_model(folder)}
    for name, clips in (("float32", None), ("int8", [dataset.segment(clip) for clip in dataset.clips[:4]])):
        write_onnx(models["torch"].backend.classifier, work / f"{name}.onnx", clips)
        models[name] = load_model(work / f"{name}.onnx")
    peer = pipeline(
        "audio-classification", ASTForAudioClassification(ASTConfig()).eval(), feature_extractor=ASTFeatureExtractor()
    )
    routes = {"pipeline": peer, **{name: lambda w, m=model: m.predict(w, RATE) for name, model in models.items()}}
    results = {}
    for name, route in routes.items():
        route(waves[:2])
        started = time.perf_counter()
        route(waves[6:])
        results[name] = {"seconds_a_clip": (time.perf_counter() - started) / len(waves[6:])}
        results[name]["times_faster"] = results["pipeline"]["seconds_a_clip"] / results[name]["seconds_a_clip"]
    return results


def int8(work):
    dataset, right = esc10(), {"float32": 0, "int8": 0}
    for fold in "12345":
        model = load_model(run("esc10", [f"split.test=[{fold}]"], out=work / fold).best_model)
        training = [dataset.segment(clip) for clip in dataset.clips if clip.fold != fold]
        write_onnx(model.backend.classifier, work / "int8.onnx", training)
        tested = [clip for clip in dataset.clips if clip.fold == fold]
        for name, one in (("float32", model), ("int8", load_model(work / "int8.onnx"))):
            said = one.predict([dataset.segment(clip) for clip in tested])
            right[name] += sum(clip.labels == (p.label,) for clip, p in zip(tested, said, strict=True))
    return {f"{name} accuracy": count / len(dataset.clips) for name, count in right.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        suite = {"yamnet": yamnet, "ast": ast, "int8": int8}[sys.argv[1]]
        record(f"inference_{sys.argv[1]}", suite(Path(scratch), *sys.argv[2:]))
