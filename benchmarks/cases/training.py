"""Five folds of YAMNet and a linear head, and the commands around a run."""

import json

import numpy as np
from harness import HERE, ZOO, Row, in_turns, timed, timed_python
from inputs import FEW, LONG, MANY

from zoo.models import yamnet_weights

LEAN = "Lean script"


def accuracy(out):
    return json.loads((out / "results.json").read_text())["runs"][0]["metrics"]["accuracy"]


def zoo_run(inputs, *words, cache=None, launcher=()):
    """Its output is the accuracy."""
    out = inputs.fresh()
    result = timed(ZOO[0], *launcher, *ZOO[1:], "run", *words, "--out", out, ZOO_CACHE_DIR=cache or inputs.fresh())
    result.output = accuracy(out)
    return result


def lean(inputs, table, cache=None):
    return timed(inputs.peers, HERE / "peers/lean_script.py", table, inputs.tflite, cache or inputs.fresh())


def _scores(ours, theirs):
    return f"Accuracy {100 * ours.output:.1f} against {100 * float(theirs.output.split()[0]):.1f}"


def tutorial(inputs):
    table, layers, saved = inputs.esc10_table, inputs.fresh().with_suffix(".npz"), inputs.fresh()
    pairs = enumerate(yamnet_weights.read("audioset").layers)
    np.savez(layers, **{f"{part}{i}": x for i, pair in pairs for part, x in zip(("weight", "bias"), pair, strict=True)})
    timed(inputs.peers, HERE / "peers/make_saved_model.py", layers, saved)
    return timed(inputs.peers, HERE / "peers/tensorflow_route.py", table, saved)


def esc10(inputs):
    table = inputs.esc10_table
    lean(inputs, table)  # Untimed: it reads the files, and compiles librosa's code.
    ours, script = in_turns(lambda: zoo_run(inputs, "esc10"), lambda: lean(inputs, table), budget_s=90)
    for name, theirs in (("TensorFlow's tutorial", tutorial(inputs)), (LEAN, script)):
        yield Row.of("Train, cold", "Command", "ESC-10", ours, name, theirs, _scores(ours, theirs))


def own_data(inputs):
    for shape in (FEW, MANY, LONG):
        table, name = inputs.clips(shape) / "table.csv", f"{shape}, {shape.classes} classes"
        caches = [inputs.fresh(), inputs.fresh()]
        for state in ("cold", "warm"):
            ours, theirs = zoo_run(inputs, table, "backbone=yamnet", cache=caches[0]), lean(inputs, table, caches[1])
            yield Row.of(f"Train, {state}", "Command", name, ours, LEAN, theirs)
        if shape is FEW:
            call = f"zoo.run({str(table)!r}, backbone='yamnet', out={str(inputs.fresh())!r})"
            warm_up = f"zoo.run({str(table)!r}, backbone='yamnet', out={str(inputs.fresh())!r})"
            warm_up += "; os.environ['ZOO_CACHE_DIR'] += '2'"
            ours = timed_python(inputs.python, f"import os, zoo; {warm_up}", call, ZOO_CACHE_DIR=inputs.fresh())
            script = f"import runpy; main = runpy.run_path({str(HERE / 'peers/lean_script.py')!r})['main']"
            calls = [f"main({str(table)!r}, {str(inputs.tflite)!r}, {str(inputs.fresh())!r})" for _ in range(2)]
            yield Row.of(
                "Train, cold", "Python", name, ours, LEAN, timed_python(inputs.peers, f"{script}; {calls[0]}", calls[1])
            )
        if shape is MANY:
            yield Row.of("Check", "Command", name, timed(*ZOO, "check", table, ZOO_CACHE_DIR=inputs.fresh()))
            timed(
                *ZOO,
                "run",
                table,
                "backbone=yamnet",
                "split.folds=2",
                "split.name=groups",
                "--out",
                out := inputs.fresh(),
                ZOO_CACHE_DIR=caches[0],
            )
            yield Row.of("Report", "Command", name, timed(*ZOO, "report", out, "--out", f"{inputs.fresh()}.html"))


def spread(inputs):
    """On one machine there is nothing to gain, so these show the overhead."""
    grid = "esc10", "grid.head=[linear, mlp]"
    ours, alone = zoo_run(inputs, *grid, "--ray", "local"), zoo_run(inputs, *grid)
    yield Row.of("Train a grid of 2, on Ray", "Command", "ESC-10", ours, "The zoo alone", alone)
    tuned = "esc10", "backbone=resnet18", "split.test=[5]", "train={unfreeze: all, epochs: 2}"
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    ours, alone = zoo_run(inputs, *tuned, launcher=launcher), zoo_run(inputs, *tuned)
    note = f"Accuracy {100 * ours.output:.1f} against {100 * alone.output:.1f}"
    yield Row.of("Fine-tune ResNet-18, 2 processes", "Command", "ESC-10, one fold", ours, "The zoo alone", alone, note)
