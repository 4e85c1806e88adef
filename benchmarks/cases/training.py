"""Five folds of a frozen backbone and a linear head, and the commands around a run."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from harness import HERE, RELEASE, ZOO, Row, in_turns, release, timed, timed_python
from inputs import FEW, LONG, MANY

from zoo.models.backbones import yamnet_weights

LEAN, EARLIER, IMPORT = "Lean script", "Release 0.3.0", "`import torch` alone"


def accuracy(out):
    return json.loads((out / "results.json").read_text())["runs"][0]["metrics"]["accuracy"]


def zoo_run(inputs, *words, cache=None, launcher=(), out=None, **environment):
    """Its output is the accuracy."""
    out = out or inputs.fresh()
    command = ZOO[0], *launcher, "-m", "zoo", "run", *words, "--out", out
    result = timed(*command, ZOO_CACHE_DIR=cache or inputs.cold(), PYTHONSAFEPATH=1, **environment)
    result.output = accuracy(out)
    return result


def earlier_run(inputs, *words):
    return zoo_run(inputs, *words, PYTHONPATH=release(RELEASE, inputs.work))


def lean(inputs, table, cache=None):
    return timed(inputs.peers, HERE / "peers/lean_script.py", table, inputs.tflite, cache or inputs.fresh())


def _scores(ours, theirs):
    return f"Accuracy {100 * ours.output:.1f} against {100 * float(str(theirs.output).split()[0]):.1f}"


def tutorial(inputs):
    table, layers, saved = inputs.table("esc10"), inputs.fresh().with_suffix(".npz"), inputs.fresh()
    pairs = enumerate(yamnet_weights.read(inputs.tflite))
    np.savez(layers, **{f"{part}{i}": x for i, pair in pairs for part, x in zip(("weight", "bias"), pair, strict=True)})
    timed(inputs.peers, HERE / "peers/make_saved_model.py", layers, saved)
    return timed(inputs.peers, HERE / "peers/tensorflow_route.py", table, saved)


def _cold(inputs, data, shown):
    """`mn04` and `auto`, beside the lean script and the earlier release."""

    def row(name, ours, peer, theirs, same="job"):
        return Row.of(f"Train {name}, cold", "Command", shown, ours, peer, theirs, _scores(ours, theirs), same)

    table, recipe = inputs.table(data), inputs.work / f"{data}.yaml"
    recipe.write_text(f"data: {data}")
    mn04, old_mn04, plain, script, bare = in_turns(
        partial(zoo_run, inputs, recipe, "backbone=mn04"),
        partial(earlier_run, inputs, recipe, "backbone=mn04"),
        partial(zoo_run, inputs, recipe, "backbone=mn04", "cleanup.normalize=false", "train.degraded_views=false"),
        partial(lean, inputs, table),
        lambda: timed(inputs.python, HERE / "peers/bare_features.py", table, ZOO_CACHE_DIR=inputs.cold()),
        budget_s=150,
    )
    yield row("mn04", mn04, LEAN, script)
    yield row("mn04", mn04, EARLIER, old_mn04, "network")
    yield row("mn04, plain", plain, EARLIER, old_mn04, "network")
    yield Row.of("Train mn04, cold", "Command", shown, mn04, "Its features alone", bare, same="")
    auto, old_auto = in_turns(partial(zoo_run, inputs, recipe), partial(earlier_run, inputs, recipe), budget_s=100)
    yield row("auto", auto, LEAN, replace(script, turns=[]))
    yield row("auto", auto, EARLIER, old_auto)


def esc10(inputs):
    table, weights = inputs.table("esc10"), inputs.tflite.with_name("mn04_as_mAP_432.pt")
    lean(inputs, table)  # Untimed: it reads the files, and compiles librosa's code.
    yield from _cold(inputs, "esc10", "ESC-10")
    script, plain_torch, yamnet, mn04 = in_turns(
        partial(lean, inputs, table),
        partial(timed, inputs.python, HERE / "peers/lean_mn04.py", table, weights),
        *(partial(zoo_run, inputs, "esc10", f"backbone={name}") for name in ("yamnet", "mn04")),
    )
    for name, ours, peer, theirs in (
        ("mn04", mn04, "Lean mn04 script", plain_torch),
        ("YAMNet", yamnet, LEAN, script),
        ("YAMNet", yamnet, "TensorFlow's tutorial", tutorial(inputs)),
    ):
        yield Row.of(f"Train {name}, cold", "Command", "ESC-10", ours, peer, theirs, _scores(ours, theirs))
    first = zoo_run(inputs, "esc10", "backbone=mn04", cache=inputs.fresh())
    yield Row.of("Train mn04, a machine's first run", "Command", "ESC-10", first, note="torch converts the weights")


def esc50(inputs):
    yield from _cold(inputs, "esc50", "ESC-50")


def _in_python(inputs, table, name):
    def call():
        return f"zoo.run({str(table)!r}, backbone='yamnet', out={str(inputs.fresh())!r})"

    warm_up = f"import os, zoo; {call()}; os.environ['ZOO_CACHE_DIR'] += '2'"
    ours = timed_python(inputs.python, warm_up, call(), ZOO_CACHE_DIR=inputs.fresh())
    script = f"import runpy; main = runpy.run_path({str(HERE / 'peers/lean_script.py')!r})['main']"
    calls = [f"main({str(table)!r}, {str(inputs.tflite)!r}, {str(inputs.fresh())!r})" for _ in range(2)]
    theirs = timed_python(inputs.peers, f"{script}; {calls[0]}", calls[1])
    return Row.of("Train YAMNet, cold", "Python", name, ours, LEAN, theirs)


def _after_training(inputs, out, table, name):
    """Each with nothing cached."""

    def command(verb, *words):
        return timed(*ZOO, verb, out / "best", *words, ZOO_CACHE_DIR=inputs.cold())

    predicting = command("predict", table.parent)
    (out / "mn04-linear/trained_on.npz").unlink()  # With these two gone, the clips count as new.
    yield Row.of("Report", "Command", name, timed(*ZOO, "report", out, "--out", f"{inputs.fresh()}.html"))
    (out / "mn04-linear/held_out.npz").unlink()
    for task, ours in (
        ("Evaluate", command("evaluate", table, "--out", inputs.fresh())),
        ("Suggest", command("suggest", table.parent, "--count", 20, "--out", f"{inputs.fresh()}.csv")),
    ):
        yield Row.of(
            f"{task}, mn04",
            "Command",
            name,
            ours,
            note=f"{ours.seconds / predicting.seconds:.2f} times `zoo predict`",
        )


def own_data(inputs):
    for shape in (FEW, MANY, LONG):
        table, name = inputs.clips(shape) / "table.csv", f"{shape}, {shape.classes} classes"
        script, yamnet, mn04 = (
            partial(lean, inputs, table),
            *(partial(zoo_run, inputs, table, f"backbone={one}") for one in ("yamnet", "mn04")),
        )
        cache, out, embeddings = inputs.cold(), inputs.fresh(), inputs.fresh()
        script(embeddings), mn04(cache=cache, out=out)  # Untimed: they fill the caches.
        theirs, *ours = in_turns(script, yamnet, mn04)
        yield Row.of("Train YAMNet, cold", "Command", name, ours[0], LEAN, theirs)
        yield Row.of("Train mn04, cold", "Command", name, ours[1], LEAN, theirs, same="job")
        theirs, importing, warm, again = in_turns(
            partial(script, embeddings),
            partial(timed, inputs.python, "-c", "import torch"),
            partial(mn04, cache=cache),
            partial(mn04, cache=cache, out=out),
            budget_s=30,
        )
        yield Row.of("Train mn04, warm", "Command", name, warm, LEAN, theirs, same="job")
        yield Row.of("Train mn04, again", "Command", name, again, IMPORT, importing, same="")
        if shape is FEW:
            yield _in_python(inputs, table, name)
        if shape is MANY:
            yield Row.of("Check", "Command", name, timed(*ZOO, "check", table, ZOO_CACHE_DIR=inputs.fresh()))
        if shape is not LONG:
            yield from _after_training(inputs, out, table, name)


def spread(inputs):
    """On one machine there is nothing to gain, so these show the overhead."""
    grid = "esc10", "backbone=yamnet", "grid.head=[linear, mlp]"
    ours, alone = zoo_run(inputs, *grid, "--ray", "local"), zoo_run(inputs, *grid)
    yield Row.of("Train a grid of 2, on Ray", "Command", "ESC-10", ours, "The zoo alone", alone)
    tuned = "esc10", "backbone=resnet18", "split.test=[5]", "train={unfreeze: all, epochs: 1}"
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    ours, alone = zoo_run(inputs, *tuned, launcher=launcher), zoo_run(inputs, *tuned)
    note = f"Accuracy {100 * ours.output:.1f} against {100 * alone.output:.1f}"
    yield Row.of("Fine-tune ResNet-18, 2 processes", "Command", "ESC-10, one fold", ours, "The zoo alone", alone, note)
