"""The least that a cold run of `mn04` must do: each clip decoded, resampled and sent through the network, on all cores.

Usage: bare_features.py TABLE
"""

import csv
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr

from zoo.allocator import reuse_freed_memory
from zoo.models.device import across_cores
from zoo.models.encoder import open_encoder
from zoo.models.spec import describe


def main(table):
    reuse_freed_memory()
    spec = describe({"name": "mn04", "window_s": 5})
    front, encoder = spec.front_end(), open_encoder(spec)

    def features(row):
        wave, rate = soundfile.read(row["path"], dtype="float32")
        return encoder(front(np.resize(soxr.resample(wave, rate, front.rate), front.size)))

    print(len(list(across_cores(features, csv.DictReader(Path(table).read_text().splitlines())))))


if __name__ == "__main__":
    main(*sys.argv[1:])
