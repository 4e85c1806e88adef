"""`zoo run` with its defaults, so with `auto`, on 10,000 and on 100,000 clips, as whole processes from an empty cache.

The clips are distinct stretches of UrbanSound8K's, 1 s to 2 s long, listed by a table. Their scores mean nothing.

Usage: python benchmarks/scaling.py
"""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from harness import ZOO, record, timed

from zoo.audio.decode import read
from zoo.data.datasets.urbansound8k import urbansound8k

SIZES, RATE = (10_000, 100_000), 16_000


def write_clips(folder):
    dataset, rng, rows = urbansound8k(), np.random.default_rng(0), []
    waves = [(clip, read(dataset.segment(clip), RATE)) for clip in dataset.clips]
    waves = [waves[i] for i in rng.permutation(len(waves)) if len(waves[i][1]) >= 3 * RATE]
    for number in range(max(SIZES)):
        (clip, wave), length = waves[number % len(waves)], rng.integers(RATE, 2 * RATE)
        soundfile.write(folder / f"{number}.wav", wave[rng.integers(len(wave) - length) :][:length], RATE)
        rows.append((f"{number}.wav", clip.labels[0], clip.group))
    for size in SIZES:
        with (folder / f"{size}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label", "group"), *rows[:size]])


def main():
    with tempfile.TemporaryDirectory() as name:
        work, results = Path(name), {}
        write_clips(work)
        for size in SIZES:
            run = timed(
                *ZOO,
                "run",
                work / f"{size}.csv",
                "--out",
                work / f"run{size}",
                ZOO_CACHE_DIR=work / f"c{size}",
            )
            chosen = json.loads((work / f"run{size}/results.json").read_text())["runs"][0]["chosen"]
            results[size] = {"seconds": run.seconds, "peak_mib": run.peak_mib, "chosen": chosen}
    record("scaling", {"clips": results})


if __name__ == "__main__":
    main()
