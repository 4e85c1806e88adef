"""How models fare on audio from another recorder or place.

`recorders` scores the defaults at other levels and without an upper band, beside models trained with neither
`cleanup.normalize` nor `train.degraded_views`. It takes a few minutes.

`preset` scores `augment: robust` on ESC-50's five folds with `mn04`, under conditions that none of the zoo's
augmentations makes. On fold 5 it also fine-tunes the backbone with that preset.

Usage: python benchmarks/robust.py [recorders] [preset]
"""

import io
import itertools
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr
from harness import record
from scipy import signal
from soundscapes import sounds

from zoo import datasets, evaluate, load_model, run
from zoo.allocator import reuse_freed_memory
from zoo.audio.decode import read
from zoo.audio.sources import Samples
from zoo.models.features import Audio, extract
from zoo.progress import silenced

RATE = 16_000
TUNED = {"augment": "robust", "train": {"unfreeze": "all", "epochs": 3, "validation": 0}}
SETTINGS = {"plain": {"cleanup": {"normalize": False}, "train": {"degraded_views": False}}, "defaults": {}}
FULL_RATE, LOWER_RATES = 44_100, (16_000, 8000)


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
            if (key := model.extractors[0].encoder.spec.weights_key) not in pooled:
                pooled[key] = [one["pooled"] for one in extract(model.extractors, map(Audio.of, changed))]
            right[name][title] = dataset.targets[rows, model.probabilities(pooled[key]).argmax(axis=1)]
    return right


def preset(work):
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


def trained(work, recipe, settings=SETTINGS):
    """Under each of the settings: its title, the model, and the seconds of a run from an empty cache."""
    for title, own in settings.items():
        folder = Path(tempfile.mkdtemp(dir=work))
        os.environ["ZOO_CACHE_DIR"] = str(folder / "cache")
        started = time.perf_counter()
        results = run(recipe | own, out=folder / "run", quiet=True)
        seconds = time.perf_counter() - started
        yield title, load_model(results.best_model), seconds


def write_recording(path, wave, rate, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate, "PCM_24")
    path.with_suffix(".txt").write_text("".join(f"{start}\t{end}\t{label}\n" for start, end, label in events))


def classifier_conditions(work, backbone):
    """Accuracy on ESC-10's folds 4 and 5. At +20 dB most clips are clipped, and at -40 dB few bits are left."""
    split, figures = {"test": [4, 5]}, {}
    for title, model, seconds in trained(work, {"data": "esc10", "backbone": backbone, "split": split}):
        out = tempfile.mkdtemp(dir=work)
        [result] = evaluate(model, "esc10", split=split, conditions=["level", "bandwidth"], out=out, quiet=True)
        changed = {one["name"]: one["metrics"]["accuracy"] for one in result["conditions"]}
        figures[title] = {"seconds": seconds, "As recorded": result["metrics"]["accuracy"], **changed}
    return figures


def detector_levels(work):
    """Event F1 on 25 recordings of coughs at three gains, after training on 50 others."""
    dataset, gains, figures = datasets.create({"name": "coughs"}), (0, -20, -40), {}
    for number, clip in enumerate(sorted(dataset.clips, key=lambda clip: clip.path)[:75]):
        wave = read(dataset.segment(clip), 32_000).clip(-1, 1)
        for folder, gain in [("train", 0)] if number < 50 else zip(map(str, gains), gains, strict=True):
            write_recording(work / f"coughs/{folder}/{number}.flac", wave * 10 ** (gain / 20), 32_000, clip.events)
    for title, model, seconds in trained(work, {"data": {"path": work / "coughs/train"}, "split": {"test": 0.2}}):
        figures[title] = {"seconds": seconds}
        for gain in gains:
            [result] = evaluate(model, work / f"coughs/{gain}", out=tempfile.mkdtemp(dir=work), quiet=True)
            figures[title][f"{gain} dB"] = result["metrics"]["event_f1"]
    return figures


class Calls:
    """Three classes made of ESC-10's babies, over its rain and waves, which differ mainly above 8 kHz.

    `both` is a cry with a copy of it around 11.5 kHz, `high` is that copy alone, and `low` a cry half an octave up.
    """

    def __init__(self, folds, seed):
        dataset, self.rng = datasets.create({"name": "esc10"}), np.random.default_rng(seed)
        waves = defaultdict(list)
        for clip in dataset.clips:
            if clip.fold in folds and clip.labels[0] in ("crying_baby", "rain", "sea_waves"):
                waves[clip.labels[0]].append(read(dataset.segment(clip), FULL_RATE))
        narrow = (soxr.resample(wave, FULL_RATE, RATE) for wave in waves["crying_baby"])
        self.cries = [cry[:RATE] for wave in narrow for cry in sounds(wave) if len(cry) > RATE // 2]
        self.backgrounds = waves["rain"] + waves["sea_waves"]

    def _call(self, label):
        cry = soxr.resample(self.cries[self.rng.integers(len(self.cries))], RATE, 7000)
        cry = soxr.resample(cry, 7000 * (2**0.5 if label == "low" else 1), FULL_RATE)[: FULL_RATE // 2]
        cry = cry / cry.std() * signal.windows.tukey(len(cry), 0.1)
        shifted = 2 * cry * np.cos(2 * np.pi * 11_500 * np.arange(len(cry)) / FULL_RATE)
        return {"low": cry, "high": shifted, "both": cry + shifted}[label]

    def scene(self, labels):
        """Two seconds for each of the labels, and the events."""
        background = self.backgrounds[self.rng.integers(len(self.backgrounds))]
        wave, events = np.resize(background / background.std(), 2 * FULL_RATE * len(labels)) * 0.005, []
        for place, label in enumerate(labels):
            call, first = self._call(label), round((2 * place + self.rng.uniform(0.1, 1.3)) * FULL_RATE)
            wave[first : first + len(call)] += call * self.rng.uniform(0.01, 0.04)
            events.append((first / FULL_RATE, (first + len(call)) / FULL_RATE, label))
        return wave.astype(np.float32), events


def missing_band(work, task):
    """How often each class is named in 60 calls of `both`, at the full rate and at lower ones.

    A detector's recordings have 60 calls of `high` too. None has a `low`. A model that is trained at 16 kHz shows how
    far `both` and `low` can be told apart there at all.
    """
    calls, held_out, classes, figures = Calls("123", 0), Calls("45", 1), ["low", "both", "high"], {}
    for number in range(24 if task == "detect" else 120):
        labels = calls.rng.choice(classes, 10) if task == "detect" else [classes[number % 3]]
        wave, events = calls.scene(labels)
        for rate in (FULL_RATE, RATE):
            folder, own = work / f"{task}-{rate}", soxr.resample(wave, FULL_RATE, rate)
            kept = [event for event in events if rate == FULL_RATE or event[2] != "high"]
            if task == "detect":
                write_recording(folder / f"{number}.wav", own, rate, kept)
            elif kept:
                (folder / labels[0]).mkdir(parents=True, exist_ok=True)
                soundfile.write(folder / labels[0] / f"{number}.wav", own, rate)
    scenes = [["both", "high"] * 5] * 12 if task == "detect" else [["both"]] * 60
    waves = [held_out.scene(labels)[0] for labels in scenes]

    def models(rate, settings):
        data = {"path": work / f"{task}-{rate}", "infer_groups": False}
        return trained(work, {"data": data, "backbone": "mn04", "split": {"test": 0.2}}, settings)

    for title, model, seconds in itertools.chain(models(FULL_RATE, SETTINGS), models(RATE, {"narrow": {}})):
        figures[title] = {"seconds": seconds}
        for rate in (FULL_RATE, *LOWER_RATES):
            resampled = [soxr.resample(wave, FULL_RATE, rate) for wave in waves]
            with silenced():
                found = model.detect(resampled, rate) if task == "detect" else model.predict(resampled, rate)
            counts = Counter(one.label for one in found)
            figures[title][f"{rate} Hz"] = {label: counts[label] for label in classes}
    return figures


def recorders(work):
    figures = {
        "esc10": {backbone: classifier_conditions(work, backbone) for backbone in ("mn04", "yamnet")},
        "coughs": detector_levels(work),
        "missing band": {task: missing_band(work, task) for task in ("classify", "detect")},
    }
    record("recorders", figures)


PARTS = {"recorders": recorders, "preset": preset}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reuse_freed_memory()
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch))
