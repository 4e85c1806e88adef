"""`zoo run` with its defaults, so with `auto`, on 10,000 and on 100,000 clips, as whole processes from an empty cache.

Release 0.3.0 takes its turn after each. The clips are distinct stretches of UrbanSound8K's, 1 s to 2 s long, listed by
a table. Their scores mean nothing.

Usage: python benchmarks/scaling.py
"""

import csv
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from harness import RELEASE, ZOO, cold_cache, record, release, timed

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


def measure(work, size, **environment):
    own = Path(tempfile.mkdtemp(dir=work))
    run = timed(*ZOO, "run", work / f"{size}.csv", "--out", own / "run", ZOO_CACHE_DIR=cold_cache(own), **environment)
    [result] = json.loads((own / "run/results.json").read_text())["runs"]
    shutil.rmtree(own)
    return {"seconds": run.seconds, "peak_mib": run.peak_mib, "chosen": result["chosen"]}


def main():
    with tempfile.TemporaryDirectory() as name:
        write_clips(work := Path(name))
        earlier = release(RELEASE, work)
        results = {size: measure(work, size) | {"earlier": measure(work, size, PYTHONPATH=earlier)} for size in SIZES}
    record("scaling", {"clips": results})


if __name__ == "__main__":
    main()
