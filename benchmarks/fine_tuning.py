"""The three heads on a frozen backbone, and the linear one after fine-tuning, all with their defaults.

Usage: python benchmarks/fine_tuning.py DATA BACKBONE...
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import ZOO, cold_cache, record, timed

VARIANTS = {"linear": [], "mlp": ["head=mlp"], "bilstm": ["head=bilstm"], "fine-tuned": ["train.unfreeze=all"]}


def measure(data, backbone, settings, work):
    source = Path(os.environ["ZOO_DATA_DIR"], "digits/labels.csv") if data == "digits" else data
    out = Path(tempfile.mkdtemp(dir=work))
    done = timed(*ZOO, "run", source, f"backbone={backbone}", *settings, "--out", out, ZOO_CACHE_DIR=work)
    [run] = json.loads((out / "results.json").read_text())["runs"]
    kept = [bool(fold.get("tuned") or fold.get("network_share")) for fold in run["folds"]]
    return {name: run["metrics"][name] for name in ("accuracy", "uar")} | {"kept": kept, "seconds": done.seconds}


def main(data, *backbones):
    for backbone in backbones:
        with tempfile.TemporaryDirectory() as name:
            cold_cache(work := Path(name))
            scores = {variant: measure(data, backbone, settings, work) for variant, settings in VARIANTS.items()}
        record(f"fine_tuning/{data}-{backbone}", {"data": data, "backbone": backbone, "variants": scores})


if __name__ == "__main__":
    main(*sys.argv[1:])
