"""Predictions, embeddings and timelines."""

import json
import statistics
from functools import partial

from harness import HERE, ZOO, Row, Timed, in_turns, timed, timed_python
from inputs import FEW, HOUR, LONG, MANY, ONE, Shape

from zoo import load_model

LITERT = "LiteRT"


def _litert(inputs, task, audio):
    return timed(inputs.peers, HERE / "peers/litert.py", inputs.tflite, task, audio)


def _called(inputs, model, call, audio):
    """After loading and one clip, as a program that stays up would find it."""
    paths = f"paths = sorted(glob.glob({str(audio / '*.wav')!r}))"
    first = str(inputs.clips(ONE) / "0.wav")
    if model == LITERT:
        script = f"runpy.run_path({str(HERE / 'peers/litert.py')!r})"
        load = f"import runpy; model = {script}['Model']({str(inputs.tflite)!r})"
    else:
        load = f"import zoo; model = zoo.load_model({str(model)!r})"
    python = inputs.peers if model == LITERT else inputs.python
    return timed_python(python, f"import glob; {paths}; {load}; model.predict([{first!r}])", call)


def _routes(inputs, yamnet, mn04):
    """For each row: its network, route and share with the peer, and the model."""
    return {
        ("YAMNet", "saved", "network"): yamnet,
        ("YAMNet", "ONNX int8", "network"): inputs.exported(yamnet, "int8"),
        ("mn04", "saved", "job"): mn04,
        ("mn04", "ONNX", "job"): inputs.exported(mn04, "float32"),
    }


def _rows(task, way, shape, routes, results):
    theirs, *ours = results
    for (network, route, same), one in zip(routes, ours, strict=True):
        yield Row.of(f"{task}, {network}", f"{way}, {route}", str(shape), one, LITERT, theirs, same=same)


def predict(inputs):
    routes = _routes(inputs, "yamnet-esc10", "mn04-esc50")
    for shape in (ONE, MANY, LONG):
        audio = inputs.clips(shape)
        commands = [partial(timed, *ZOO, "predict", model, audio, "--json") for model in routes.values()]
        yield from _rows(
            "Predict", "Command", shape, routes, in_turns(partial(_litert, inputs, "predict", audio), *commands)
        )
        if shape is not LONG:
            calls = [
                partial(_called, inputs, model, "model.predict(paths)", audio) for model in (LITERT, *routes.values())
            ]
            yield from _rows("Predict", "Python", shape, routes, in_turns(*calls))
    clip = inputs.clips(shape := Shape(1, 4, 1, 32_000)) / "0.wav"
    timed(*ZOO, "run", inputs.clips(FEW) / "table.csv", "backbone=mn04", "--out", out := inputs.fresh())
    ours, bare, importing = in_turns(
        lambda: timed(*ZOO, "predict", out / "best", clip, ZOO_CACHE_DIR=inputs.fresh()),
        partial(timed, inputs.python, HERE / "peers/bare_onnx.py", inputs.exported("mn04-esc50", "float32"), clip),
        partial(timed, inputs.python, "-c", "import torch"),
    )
    task = "A new mn04 model's first prediction"
    yield Row.of(task, "Command, saved", str(shape), ours, "Bare ONNX Runtime", bare)
    yield Row.of(task, "Command, saved", str(shape), ours, "`import torch` alone", importing, same="")


def embed(inputs):
    def out():
        return inputs.fresh().with_suffix(".npz")

    audio, routes = inputs.clips(MANY), _routes(inputs, "yamnet-esc10", "mn04-esc50")
    ours = [lambda model=model: timed(*ZOO, "embed", model, audio, "--out", out()) for model in routes.values()]
    yield from _rows("Embed", "Command", MANY, routes, in_turns(partial(_litert, inputs, "embed", audio), *ours))


def timeline(inputs):
    audio, routes, options = (
        inputs.clips(HOUR),
        _routes(inputs, "yamnet", "mn04"),
        ("--timeline", "--json", "--top-k", 1),
    )
    commands = [partial(timed, *ZOO, "predict", model, audio, *options) for model in routes.values()]
    results, labels = in_turns(partial(_litert, inputs, "timeline", audio), *commands), load_model("yamnet").labels
    for row, one in zip(_rows("Timeline", "Command", HOUR, routes, results), results[1:], strict=True):
        row.note = "Windows of 10 s, against 1 s"
        if row.same == "network":
            pairs = zip(one.output.splitlines(), json.loads(results[0].output), strict=False)
            same = statistics.fmean(json.loads(line)["label"] == labels[index] for line, index in pairs)
            row.note = f"The same top class of 521 in {same:.0%}"
        yield row


def transformers(inputs):
    audio = inputs.clips(shape := Shape(10, 4, 2))
    for name, backbone in (("AST", "{name: ast, weights: imagenet}"), ("Whisper", "whisper")):
        if not (folder := inputs.work / name).exists():
            timed(*ZOO, "run", audio / "table.csv", f"backbone={backbone}", "--out", out := inputs.fresh())
            next(out.glob("*/model")).rename(folder)
        done = timed(inputs.python, HERE / "peers/transformers_pipeline.py", name, audio)
        for route, model in {"saved": folder, "ONNX int8": inputs.exported(folder, "int8", audio)}.items():
            ours, theirs = _called(inputs, model, "model.predict(paths)", audio), Timed(float(done.output), 0, "")
            yield Row.of(f"Predict, {name}", f"Python, {route}", str(shape), ours, "transformers' pipeline", theirs)
