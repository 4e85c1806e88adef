"""What the comparisons run on, each made when first asked for.

The audio is UrbanSound8K's, cut and converted to shapes that the zoo was not designed on. A clip's class is that of
where it was cut from, so the scores mean nothing.
"""

import csv
import os
import shutil
import sys
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile
import soxr
from harness import ZOO, cold_cache, timed

from zoo.audio.decode import read
from zoo.data.datasets.esc import esc10, esc50
from zoo.data.datasets.urbansound8k import urbansound8k
from zoo.store.atomic import replacing

RATE = 16_000


@dataclass(frozen=True)
class Shape:
    clips: int
    seconds: float
    classes: int
    rate: int = RATE
    channels: int = 1

    def __str__(self):
        stereo = " stereo" * (self.channels > 1)
        return f"{self.clips:,} x {self.seconds:g} s, {self.rate / 1000:g} kHz{stereo}"


ONE = Shape(1, 4, 1, 44_100)
FEW = Shape(40, 0.7, 2)
MANY = Shape(2000, 2.5, 50, 22_050)
LONG = Shape(30, 60, 2, 96_000, 2)
HOUR = Shape(1, 3600, 1)


@dataclass
class Inputs:
    """`peers` and `autrainer` are the Pythons of those environments."""

    work: Path
    peers: str
    autrainer: str
    python = sys.executable

    @property
    def tflite(self):
        return Path(os.environ["ZOO_WEIGHTS_DIR"]) / "yamnet.tflite"

    def fresh(self):
        """A name that nothing has. The last case's are cleared."""
        (self.work / "scratch").mkdir(exist_ok=True)
        return self.work / "scratch" / uuid.uuid4().hex

    def cold(self):
        return cold_cache(self.fresh())

    def clear(self):
        shutil.rmtree(self.work / "scratch", ignore_errors=True)

    @cached_property
    def _street(self):
        dataset = urbansound8k()
        return np.concatenate([read(dataset.segment(clip), RATE) for clip in dataset.clips[::2]])

    def clips(self, shape):
        """A folder of WAV files, and `table.csv` with their paths, labels and folds."""
        folder = self.work / "-".join(map(str, vars(shape).values()))
        if not folder.exists():
            with replacing(folder) as draft:
                draft.mkdir()
                size = round(shape.seconds * RATE)
                for number, first in enumerate(np.linspace(0, len(self._street) - size, shape.clips).astype(int)):
                    wave = 0.7 * soxr.resample(self._street[first : first + size], RATE, shape.rate)
                    frames = np.column_stack([np.roll(wave, 9 * channel) for channel in range(shape.channels)])
                    soundfile.write(
                        draft / f"{number}.wav", frames, shape.rate, "PCM_24" if shape.rate > 48_000 else "PCM_16"
                    )
                rows = [(f"{n}.wav", f"c{n * shape.classes // shape.clips}", n % 5) for n in range(shape.clips)]
                _write_table(draft / "table.csv", rows)
        return folder

    def table(self, name):
        """Of ESC-10 or ESC-50, for the peers."""
        dataset = {"esc10": esc10, "esc50": esc50}[name]()
        rows = [(dataset.segment(clip).path, clip.labels[0], clip.fold) for clip in dataset.clips]
        return _write_table(self.work / f"{name}.csv", rows)

    def exported(self, model, precision, data="esc10"):
        path = self.work / f"{Path(model).name}-{precision}.onnx"
        if not path.exists():
            timed(*ZOO, "export", model, "--out", path, *["--int8", "--data", data] * (precision == "int8"))
        return path


def _write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "fold"), *rows])
    return path
