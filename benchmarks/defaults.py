"""ESC-10's five folds from an empty cache, with `mn04`, `yamnet` and `auto` beside the peers; and the head alone.

Usage: python benchmarks/defaults.py PEERS_PYTHON CHECKOUT_OF_0.2.0
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from cases.training import accuracy, lean, tutorial, zoo_run
from harness import HERE, in_turns, record, timed
from inputs import Inputs
from sklearn.linear_model import LogisticRegression

from zoo.registry import heads
from zoo.store.saved import Shape
from zoo.training.probe import ProbeRows, fit_probe

WIDTH, CLASSES = 2176, 50  # Those of mn04 on ESC-50.


def whole_runs(inputs, released):
    table, weights = inputs.esc10_table, Path(os.environ["ZOO_WEIGHTS_DIR"], "mn04_as_mAP_432.pt")

    def earlier():
        variables = {"ZOO_CACHE_DIR": inputs.fresh(), "PYTHONPATH": released}
        done = timed(sys.executable, "-P", "-m", "zoo", "run", "esc10", "--out", out := inputs.fresh(), **variables)
        done.output = accuracy(out)
        return done

    routes = {
        **{name: lambda name=name: zoo_run(inputs, "esc10", f"backbone={name}") for name in ("mn04", "yamnet", "auto")},
        "yamnet in 0.2.0": earlier,
        "lean YAMNet script": lambda: lean(inputs, table),
        "lean mn04 script": lambda: timed(sys.executable, HERE / "peers/lean_mn04.py", table, weights),
    }
    for route in routes.values():  # Untimed: they read the files, and compile code.
        route()
    done = dict(zip(routes, in_turns(*routes.values(), budget_s=600), strict=True))
    done["TensorFlow's tutorial"] = tutorial(inputs)
    return {
        name: {"seconds": one.seconds, "peak_mib": one.peak_mib, "accuracy": float(str(one.output).split()[0])}
        for name, one in done.items()
    }


def one_fit(clips):
    """On made-up features, with the inner folds and the search. scikit-learn fits once, with a fixed penalty."""
    rng, rows = np.random.default_rng(0), np.arange(clips)
    x = (
        rng.standard_normal((clips, 64), np.float32)
        + rng.standard_normal((CLASSES, 64), np.float32)[rows % CLASSES] / 2
    )
    x = x @ rng.standard_normal((64, WIDTH), np.float32) / 8 + rng.standard_normal((clips, WIDTH), np.float32) / 2
    started, seconds = time.perf_counter(), {}
    if clips <= 2000:
        LogisticRegression(max_iter=1000).fit(x, rows % CLASSES)
        started, seconds = time.perf_counter(), {"scikit_learn_s": time.perf_counter() - started}
    head = heads.create({"name": "linear"}, Shape(pooled=WIDTH, last=[], steps=1, width=1), CLASSES)
    targets, parts = torch.eye(CLASSES)[rows % CLASSES], rows // CLASSES % 4
    fit_probe(head, ProbeRows(rows, 0 * rows, torch.from_numpy(x), targets, torch.ones(clips), parts), [WIDTH], 0)
    return seconds | {"zoo_s": time.perf_counter() - started}


def warm_esc50(inputs):
    cache = inputs.fresh()
    return {state: zoo_run(inputs, "esc50_mn04", cache=cache).seconds for state in ("cold_s", "warm_s")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        given = Inputs(Path(scratch), sys.argv[1], "")
        results = {"esc10": whole_runs(given, sys.argv[2]), "esc50": warm_esc50(given)}
        record("defaults", results | {"one_fit": {clips: one_fit(clips) for clips in (1600, 10_000, 100_000)}})
