"""How well groups that are inferred from the audio stand in for the true ones, with YAMNet and a linear head.

Usage: python benchmarks/groups.py, with the Free Spoken Digit Dataset in $ZOO_DATA_DIR/digits. Its labels.csv has the
columns path, label and speaker.
"""

import csv
import os
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from harness import record

from zoo import datasets, load_model, run
from zoo.audio.decode import read
from zoo.audio.sources import Segment
from zoo.data.audit.corpus import audit
from zoo.data.readers.files import files

STEADY = "air_conditioner", "drilling", "engine_idling", "jackhammer"
BACKGROUNDS = "rain", "wind", "sea_waves", "crickets", "insects"
RATE = 16_000
# A copy's format, what is done to the wave, and its rate.
WHOLE_COPIES = {
    "louder": ("wav", lambda wave: np.clip(2 * wave, -1, 1), RATE),
    "MP3": ("mp3", lambda wave: wave, RATE),
}
COPIES = {
    "trimmed": ("wav", lambda wave: wave[len(wave) // 7 : -len(wave) // 5], RATE),
    **WHOLE_COPIES,
    "trimmed, quieter, Vorbis at 44.1 kHz": ("ogg", lambda wave: soxr.resample(wave[1234:] / 3, RATE, 44_100), 44_100),
}
SHORT_COPIES = WHOLE_COPIES | {
    "quieter, Vorbis at 44.1 kHz": ("ogg", lambda wave: soxr.resample(wave / 3, RATE, 44_100), 44_100),
}


def rows_of(name):
    if name == "slices":  # A third of the slices of four steady sounds: few recordings, each cut many times.
        return [row for row in rows_of("urbansound8k") if row[1] in STEADY][::3]
    dataset = datasets.create({"name": name})
    return [(dataset.root / clip.path, clip.labels[0], clip.group) for clip in dataset.clips]


def digits():
    """Four speakers who each say the ten digits 20 times."""
    folder = Path(os.environ["ZOO_DATA_DIR"]) / "digits"
    with (folder / "labels.csv").open() as file:
        return [(folder / row["path"], row["label"], row["speaker"]) for row in csv.DictReader(file)]


def presence(folder, esc50):
    """Fifths of 40 recordings of weather and insects, with a faint crow in some of each."""
    rng, rows = np.random.default_rng(0), []
    backgrounds = list({group: path for path, label, group in esc50 if label in BACKGROUNDS}.values())
    crows = [read(Segment(path), RATE) for path, label, _ in esc50 if label == "crow"]
    folder.mkdir()
    for source in rng.permutation(len(backgrounds))[:40]:
        pieces = np.array_split(read(Segment(backgrounds[source]), RATE), 5)
        for piece, present in zip(pieces, rng.permutation(5) < rng.integers(1, 5), strict=True):
            crow = crows[rng.integers(len(crows))]
            call = np.roll(crow, len(piece) // 2 - np.abs(crow).argmax())[: len(piece)]
            gain = 0.3 * piece.std() / call.std() if present else 0
            rows.append((folder / f"{len(rows)}.wav", "crow" if present else "none", f"recording {source}"))
            soundfile.write(rows[-1][0], (piece + gain * call) / 2, RATE)
    return rows


def with_random_labels(rows):
    labels = np.random.default_rng(0).permutation(len(rows)) % 2
    return [(path, "ab"[label], group) for (path, _, group), label in zip(rows, labels, strict=True)]


def table(path, rows, grouped=False):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(row[: 2 + grouped] for row in [("path", "label", "group"), *rows])
    return path


def trained(work, rows, *overrides, grouped=False):
    """Every run's table has one path, under which the audit remembers the clips that it has seen."""
    return run(
        table(work / "t.csv", rows, grouped),
        ["backbone=yamnet", "data.columns.fold=null", *overrides],
        out=Path(tempfile.mkdtemp(dir=work)) / "run",
        quiet=True,
    )


def accuracy(work, rows, infer, grouped):
    """The mean over three deals of the folds."""
    runs = (trained(work, rows, f"data.infer_groups={infer}", f"split.seed={s}", grouped=grouped) for s in range(3))
    return np.mean([results[0]["metrics"]["accuracy"] for results in runs])


def accuracies(work, rows):
    return {
        "one group to a file": accuracy(work, rows, infer=False, grouped=False),
        "inferred": accuracy(work, rows, infer=True, grouped=False),
        "true": accuracy(work, rows, infer=False, grouped=True),
    }


def known(work, rows, foreign, recordings):
    """The share of clips that are `known`, from new recordings of the model's classes and from other classes."""
    shares = {"one group to a file": [], "inferred": []}
    for seed in range(5):
        rng, chosen = np.random.default_rng(seed), set()
        for label in sorted({row[1] for row in rows}):
            sources = rng.permutation(sorted({row[2] for row in rows if row[1] == label}))
            chosen |= set(sources[: recordings or 2 * len(sources) // 3])
        new = [row[0] for row in rows if row[2] not in chosen]
        for way, found in shares.items():
            results = trained(work, [row for row in rows if row[2] in chosen], f"data.infer_groups={way == 'inferred'}")
            model = load_model(results.best_model)
            found.append([np.mean([one.known for one in model.predict(paths)]) for paths in (new, foreign)])
    return {way: dict(zip(("own", "foreign"), np.mean(found, axis=0), strict=True)) for way, found in shares.items()}


def copies(work, rows, changes):
    """The share of altered copies that fall in their original's group, under another label."""
    rows = [(path, label, f"original {index}") for index, (path, label, _) in enumerate(rows)]
    found = {}
    for name, (suffix, change, rate) in changes.items():
        folder = Path(tempfile.mkdtemp(dir=work))
        made = [(folder / f"{index}.{suffix}", "copy", f"copy {index}") for index in range(len(rows))]
        for (original, *_), (path, *_) in zip(rows, made, strict=True):
            soundfile.write(path, change(read(Segment(original), RATE)), rate)
        groups = audit(files(path=str(table(folder / "t.csv", rows + made, grouped=True)))).group_ids
        found[name] = np.mean(groups[: len(rows)] == groups[len(rows) :])
    return found


def main(work):
    os.environ["ZOO_CACHE_DIR"] = str(work / "cache")
    data = {name: rows_of(name) for name in ("slices", "urbansound8k", "emodb", "esc10", "esc50")}
    data |= {"digits": digits(), "presence": presence(work / "presence", data["esc50"])}
    data["presence, random labels"] = with_random_labels(data["presence"])
    small = [row for row in data["esc10"] if row[1] in ("dog", "rain", "rooster")]
    other = [row[0] for row in data["esc10"] if row not in small]
    return {
        "accuracy": {name: accuracies(work, rows) for name, rows in data.items()},
        "known": {
            "slices": known(work, data["slices"], [row[0] for row in small if row[1] != "rain"], None),
            "ten recordings of three classes": known(work, small, other, 10),
        },
        "copies": copies(work, data["esc10"], COPIES),
        "short copies": copies(work, data["digits"], SHORT_COPIES),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record("groups", main(Path(scratch)))
