"""`augment: robust` on ESC-50's five folds with `mn04`, under conditions that none of the zoo's augmentations makes.

On fold 5 it also fine-tunes the backbone with that preset.

Usage: python benchmarks/robust.py
"""

import io
import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr
from harness import record
from scipy import signal

from zoo import datasets, load_model, run
from zoo.allocator import reuse_freed_memory
from zoo.audio.decode import read
from zoo.audio.sources import Samples
from zoo.models.extraction import extract, inputs_of
from zoo.parallel import chunks

RATE = 16_000
TUNED = {"augment": "robust", "train": {"unfreeze": "all", "epochs": 3, "validation": 0}}


def through_codec(wave, rate, subtype):
    soundfile.write(file := io.BytesIO(), soxr.resample(wave, RATE, rate).clip(-1, 1), rate, subtype, format="WAV")
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], rate, RATE)[: len(wave)]


def adding(name, snr_db):
    dataset = datasets.create({"name": name})
    clips = [clip for clip in dataset.clips if clip.labels[0] not in ("car_horn", "dog_bark", "engine_idling", "siren")]

    def add(wave, rng):
        other = np.resize(read(dataset.segment(clips[rng.integers(len(clips))]), RATE), len(wave))
        return wave + other * wave.std() / (other.std() + 1e-9) / 10 ** (snr_db / 20)

    return add


IMAGES = np.array(list(itertools.product(range(-14, 15), repeat=3)))


def room(wave, rng):
    """A box whose walls mirror the source (Allen and Berkley's image method)."""
    size = rng.uniform([4, 4, 2.5], [12, 10, 5])
    source, microphone = rng.uniform(0.1, 0.9, (2, 3)) * size
    metres = np.linalg.norm(IMAGES * size + np.where(IMAGES % 2, size - source, source) - microphone, axis=1)
    gains = (-rng.uniform(0.8, 0.93)) ** np.abs(IMAGES).sum(axis=1) / metres
    wet = signal.fftconvolve(wave, np.bincount(((metres - metres.min()) * RATE / 343).astype(int), gains))[: len(wave)]
    return wet * wave.std() / (wet.std() + 1e-9)


def cheap_microphone(wave, rng):
    """A steep band with a resonance, an amplifier that saturates, mains hum, and ADPCM."""
    wave = signal.sosfilt(signal.cheby1(4, 3, [250, 5000], "band", fs=RATE, output="sos"), wave)
    wave = wave + 3 * signal.lfilter(*signal.iirpeak(rng.uniform(1500, 3500), 4, RATE), wave)
    hum = 0.002 * signal.sawtooth(2 * np.pi * 50 * np.arange(len(wave)) / RATE)
    return through_codec(0.2 * np.tanh(3 * wave) + hum, RATE, "IMA_ADPCM")


def conditions():
    street = adding("urbansound8k", 10)
    return {
        "Clean": lambda wave, _: wave,
        "Street sounds at 10 dB SNR": street,
        "Speech at 10 dB SNR": adding("emodb", 10),
        "A room, by the image method": room,
        "A GSM telephone": lambda wave, _: through_codec(wave, 8000, "GSM610"),
        "A cheap microphone": cheap_microphone,
        "The room, the street and that microphone": lambda wave, rng: cheap_microphone(
            street(room(wave, rng), rng), rng
        ),
    }


def judged(dataset, fold, models):
    """For each condition and model, whether each of the fold's clips is right."""
    rows, right = [row for row, clip in enumerate(dataset.clips) if clip.fold == fold], defaultdict(dict)
    waves = {row: read(dataset.segment(dataset.clips[row]), RATE) for row in rows}
    for name, change in conditions().items():
        changed = [Samples(change(waves[row], np.random.default_rng(row)).astype(np.float32), RATE) for row in rows]
        pooled = {}  # Frozen models share their backbone's pass.
        for title, model in models.items():
            if (key := model.backbone.weights_digest) not in pooled:
                pooled[key] = [one["pooled"] for one in extract(model.backbone, chunks(map(inputs_of, changed), 4))]
            right[name][title] = dataset.targets[rows, model.probabilities(pooled[key]).argmax(axis=1)]
    return right


def main(work):
    reuse_freed_memory()
    dataset, folds = datasets.create({"name": "esc50"}), []
    for fold in "12345":
        models, settings = {}, {"none": {}, "robust": {"augment": "robust"}} | ({"tuned": TUNED} if fold == "5" else {})
        for title, own in settings.items():
            recipe = {"data": "esc50", "backbone": "mn04", "split": {"test": [fold]}, **own}
            models[title] = load_model(run(recipe, out=work / title / fold, quiet=True).best_model).backend.predictor
        folds.append(judged(dataset, fold, models))
    whole = {
        name: {key: np.mean([fold[name][key] for fold in folds]) for key in both} for name, both in folds[0].items()
    }
    last = {name: {key: own.mean() for key, own in each.items()} for name, each in folds[-1].items()}
    record("robust", {"five folds": whole, "fold 5": last})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
