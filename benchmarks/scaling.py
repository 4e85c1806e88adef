"""`zoo run` with YAMNet and a linear head on 2,500 and on 25,000 clips, as whole processes from an empty cache.

The clips are distinct stretches of UrbanSound8K's, 1 s to 2 s long, listed by a table. Their scores mean nothing.

Usage: python benchmarks/scaling.py
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from harness import ZOO, record, timed

from zoo.audio.decode import read
from zoo.data.urbansound8k import urbansound8k

SIZES, RATE = (2_500, 25_000), 16_000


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
                "backbone=yamnet",
                "--out",
                work / f"run{size}",
                ZOO_CACHE_DIR=work / f"c{size}",
            )
            results[f"{size} clips"] = {"seconds": run.seconds, "peak_ram_mib": run.peak_mib}
    small, large = results.values()
    record("scaling", results | {"time_ratio": large["seconds"] / small["seconds"]})


if __name__ == "__main__":
    main()
