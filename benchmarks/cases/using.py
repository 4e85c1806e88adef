"""Predictions, embeddings and timelines."""

import json
import statistics
from functools import partial

from harness import HERE, ZOO, Row, Timed, in_turns, timed, timed_python
from inputs import HOUR, LONG, MANY, ONE, Shape

from zoo import load_model

LITERT = "LiteRT"
ROUTES = {"torch": "torch", "float32": "ONNX", "int8": "ONNX int8"}


def _models(inputs, name, *data):
    return {shown: name if kind == "torch" else inputs.exported(name, kind, *data) for kind, shown in ROUTES.items()}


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


def predict(inputs):
    models = _models(inputs, "yamnet-esc10")
    for shape in (ONE, MANY, LONG):
        audio = inputs.clips(shape)
        commands = [partial(timed, *ZOO, "predict", model, audio, "--json") for model in models.values()]
        calls = [partial(_called, inputs, model, "model.predict(paths)", audio) for model in (LITERT, *models.values())]
        for way, routes in {
            "Command": [partial(_litert, inputs, "predict", audio), *commands],
            "Python": calls,
        }.items():
            if way == "Command" or shape is not LONG:
                theirs, *ours = in_turns(*routes)
                for route, one in zip(models, ours, strict=True):
                    yield Row.of("Predict, YAMNet", f"{way}, {route}", str(shape), one, LITERT, theirs)
    clip = inputs.clips(Shape(1, 4, 1)) / "0.wav"
    bare = partial(timed, inputs.python, HERE / "peers/bare_onnx.py", models["ONNX"], clip)
    theirs, ours = in_turns(bare, partial(timed, *ZOO, "predict", models["ONNX"], clip))
    yield Row.of("Predict, YAMNet", "Command, ONNX", str(Shape(1, 4, 1)), ours, "Bare ONNX Runtime", theirs)


def embed(inputs):
    audio, out = inputs.clips(MANY), inputs.fresh().with_suffix(".npz")
    theirs = _litert(inputs, "embed", audio)
    for route, model in _models(inputs, "yamnet-esc10").items():
        ours = timed(*ZOO, "embed", model, audio, "--out", out)
        yield Row.of("Embed, YAMNet", f"Command, {route}", str(MANY), ours, LITERT, theirs)


def timeline(inputs):
    audio, models = inputs.clips(HOUR), _models(inputs, "yamnet")
    options = "--timeline", "--json", "--top-k", 1
    commands = [partial(timed, *ZOO, "predict", model, audio, *options) for model in models.values()]
    theirs, *ours = in_turns(partial(_litert, inputs, "timeline", audio), *commands)
    labels = load_model(models["ONNX"]).labels
    for route, one in zip(models, ours, strict=True):
        pairs = zip(one.output.splitlines(), json.loads(theirs.output), strict=False)
        same = statistics.fmean(json.loads(line)["label"] == labels[index] for line, index in pairs)
        note = f"The same top class of 521 in {same:.0%}"
        yield Row.of("Timeline, YAMNet", f"Command, {route}", str(HOUR), one, LITERT, theirs, note)


def transformers(inputs):
    audio = inputs.clips(shape := Shape(10, 4, 2))
    for name, backbone in (("AST", "{name: ast, weights: imagenet}"), ("Whisper", "whisper")):
        if not (folder := inputs.work / name).exists():
            timed(*ZOO, "run", audio / "table.csv", f"backbone={backbone}", "--out", out := inputs.fresh())
            next(out.glob("*/model")).rename(folder)
        done = timed(inputs.python, HERE / "peers/transformers_pipeline.py", name, audio)
        for route, model in _models(inputs, folder, audio).items():
            ours, theirs = _called(inputs, model, "model.predict(paths)", audio), Timed(float(done.output), 0, "")
            yield Row.of(f"Predict, {name}", f"Python, {route}", str(shape), ours, "transformers' pipeline", theirs)
