"""Run as a program: labels one clip after another on one thread, and prints the latency and peak memory as JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from zoo.evaluation.cost import Meter
from zoo.inference.loading import model_on
from zoo.inference.onnx_backend import OnnxBackend


def main(model_file: str, waves_file: str) -> None:
    latencies = []
    with Meter().measuring() as cost, np.load(waves_file) as waves:
        model = model_on(OnnxBackend(Path(model_file), threads=1))  # A draft's name need not end in .onnx.
        for name in ["0", *waves]:  # The first call also allocates, and is not counted.
            wave, started = waves[name], time.perf_counter()
            getattr(model, "detect" if model.config.task == "detect" else "predict")(wave, model.config.sample_rate)
            latencies.append(1000 * (time.perf_counter() - started))
    median, slow = np.percentile(latencies[1:], [50, 95])
    print(json.dumps({"latency_ms": median, "latency_p95_ms": slow, "peak_ram_mib": cost.peak_ram_mib}))


if __name__ == "__main__":
    main(*sys.argv[1:])
