"""ESC-10's five folds with YAMNet, as whole processes: the zoo from an empty cache, beside the two usual routes.

Usage: python benchmarks/esc10_job.py PEERS_PYTHON
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import HERE, ZOO, record, timed

from zoo.models import yamnet_weights

ROUNDS = 3


def main(peers):
    data, tflite = Path(os.environ["ZOO_DATA_DIR"]) / "esc10", Path(os.environ["ZOO_WEIGHTS_DIR"]) / "yamnet.tflite"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        layers = yamnet_weights.read("audioset").layers
        arrays = {
            f"{part}{i}": x for i, pair in enumerate(layers) for part, x in zip(("weight", "bias"), pair, strict=True)
        }
        np.savez(work / "layers.npz", **arrays)
        timed(peers, HERE / "peers/make_saved_model.py", work / "layers.npz", work / "yamnet")

        def zoo(turn, *overrides):
            out = work / f"run{turn}{len(overrides)}"
            result = timed(*ZOO, "run", "esc10", *overrides, "--out", out, ZOO_CACHE_DIR=work / f"cache{turn}")
            result.output = json.loads((out / "results.json").read_text())["runs"][0]["metrics"]["accuracy"]
            return result

        routes = {
            "zoo": zoo,
            "zoo, a second head on the cache": lambda turn: zoo(turn, "head.depths=last"),
            "lean script": lambda _: timed(peers, HERE / "peers/lean_script.py", data, tflite),
            "tensorflow": lambda _: timed(peers, HERE / "peers/tensorflow_route.py", data, work / "yamnet"),
        }
        # An untimed turn reads the files and compiles librosa's code. Then the routes take turns.
        routes["lean script"](0)
        turns = [{route: run(turn) for route, run in routes.items()} for turn in range(ROUNDS)]
    results = {}
    for route in routes:
        seconds = statistics.median(turn[route].seconds for turn in turns)
        results[route] = {"seconds": seconds, "accuracy": float(turns[0][route].output)}
        results[route]["times_the_zoo"] = seconds / results["zoo"]["seconds"]
    record("esc10_job", results)


if __name__ == "__main__":
    main(sys.argv[1])
