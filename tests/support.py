"""Sounds, a small backbone and other things that many tests need."""

import csv
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, noisy, write
from torch import nn

from zoo.audio.cleanup import Cleanup
from zoo.audio.sources import Samples
from zoo.cli import main
from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.encoder import open_encoder
from zoo.models.features import Audio, FeatureExtractor, extract
from zoo.models.frontends import LogMel
from zoo.models.spec import describe, describe_parts
from zoo.models.torch_encoder import build_network
from zoo.store.weights import weights_folder
from zoo.training.cache import read_index

ROOT = Path(__file__).parents[1]
IMPORTS = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}  # For the processes that a test starts.
TIMEOUT_S = 300  # It only ends a test that hangs. On a busy machine, a process may take a minute to import torch.
SMALL_AST = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
SMALL_WAV2VEC2 = SMALL_AST | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
PITCHES = {"low": 500, "high": 3000}
SMALL_CED = {"depth": 2, "embed_dim": 16, "num_heads": 2}
SMALL_WHISPER = {"d_model": 32, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}


class Tiny(Backbone):
    """Three small convolutions, with the bands as channels."""

    def __init__(self, *, width: int = 16):
        first = nn.Sequential(nn.Flatten(1, 2), nn.Conv1d(128, width, 3, 2), nn.ReLU())
        rest = [nn.Sequential(nn.Conv1d(width, width, 3, 2), nn.BatchNorm1d(width), nn.ReLU()) for _ in range(2)]
        super().__init__(LogMel(rate=RATE), nn.Sequential(first, *rest))

    def steps(self, index, x):
        return x.mT


def write_classes(folder, labels=("high", "low", "mid"), each=8, seconds=0.6):
    for index, label in enumerate(labels):
        for take in range(each):
            write(folder / label / f"{take}.wav", noisy(300 + 5000 * index / len(labels), seconds, take))
    return folder


def scene(events, seconds, seed=0):
    """Faint noise with a tone for each (start, end, label). A tone swells in at once and fades, so onsets show."""
    rng = np.random.default_rng(seed)
    wave = rng.normal(0, 0.01, round(seconds * RATE))
    for start, end, label in events:
        t = np.arange(round(end * RATE) - round(start * RATE)) / RATE
        envelope = 0.1 + 0.3 * np.exp(-8 * t)
        wave[round(start * RATE) :][: len(t)] += envelope * np.sin(2 * np.pi * PITCHES[label] * t)
    return wave.astype("float32")


def some_events(seconds, seed, labels=("low", "high")):
    """Those of different classes may overlap, and every third of a class touches the one before."""
    rng, events = np.random.default_rng(seed), []
    for label in labels:
        end, count = 0, 0
        while (start := round(end + rng.uniform(0.8, 3) * (count % 3 != 2), 2)) < seconds - 1.5:
            end, count = round(start + rng.uniform(0.4, 1), 2), count + 1
            events.append((start, end, label))
    return sorted(events)


def write_field(folder, count=6, seconds=20):
    """Recordings with Audacity's label files beside them. Each ends in 9 s of background."""
    for number in range(count):
        events = some_events(seconds, number)
        write(folder / f"rec{number}.wav", scene(events, seconds + 9, number))
        (folder / f"rec{number}.txt").write_text("".join(f"{a:.6f}\t{b:.6f}\t{label}\n" for a, b, label in events))
    return folder


def write_table(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return Path(path)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def probabilities(results, index=0):
    with np.load(results.folder / results[index]["id"] / "held_out.npz") as stored:
        return stored["probabilities"]


def command(capsys, *arguments):
    """Runs `zoo` in this process. Returns its exit status, output and error text."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit:
        patch.setattr(sys, "argv", ["zoo", *map(str, arguments)])
        main()
    return (int(exit.value.code or 0), *capsys.readouterr())


def imported_torch(log):
    """From the output of `python -X importtime`, which indents a nested import."""
    return any(line.rpartition("|")[2].strip() == "torch" for line in log.splitlines())


def need_hub(name):
    try:
        return weights_folder(name)
    except ZooError:
        pytest.skip(f"{name} cannot be fetched from the Hugging Face Hub")


def save_small_ast(folder, labels=5, **config):
    """A transformers AST with random weights, positions included."""
    import torch
    from transformers import ASTConfig, ASTForAudioClassification

    torch.manual_seed(0)
    model = ASTForAudioClassification(ASTConfig(**SMALL_AST, num_labels=labels, **config)).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def small_backbone(name):
    """A registry entry's name and options at a size for tests, with no download."""
    from zoo.registry import backbones

    name = {"timm:<model>": "timm:test_efficientnet", "hf:<repo>": "hf:some/wavlm"}.get(name, name)
    options = {
        "ast": {"config": SMALL_AST},
        "whisper": {"config": SMALL_WHISPER},
        "wav2vec2": {"config": SMALL_WAV2VEC2},
        "hf:some/wavlm": {"config": SMALL_WAV2VEC2 | {"model_type": "wavlm"}},
        **{f"ced_{size}": {"config": SMALL_CED} for size in ("tiny", "mini", "small", "base")},
        "auto": {"of": ["mfcc", {"name": "whisper", "weights": "none", "config": SMALL_WHISPER}]},
        "concat": {"of": ["mfcc", {"name": "whisper", "weights": "none", "config": SMALL_WHISPER}]},
    }
    spec = {"name": name, **options.get(name, {})}
    return spec | ({"weights": "none"} if "weights" in backbones.defaults(name) else {})


def network(backbone, seed=0):
    return build_network(describe(backbone, seed))


def extractors_of(backbone, cleanup=None, keeps_time=False, clip_s=1.5):
    """One for each backbone that it joins, with windows for clips of `clip_s`."""
    fitting = cleanup or Cleanup(), keeps_time, np.array([clip_s]), np.inf
    specs = describe_parts(backbone)
    return [FeatureExtractor(spec.fitted_front_end(*fitting), open_encoder(spec, keeps_time)) for spec in specs]


def audio_of(wave):
    return Audio.of(Samples(wave, RATE))


def features_of(extractors, waves, keep=("sequence", "segments")):
    return list(extract(extractors, map(audio_of, waves), keep))


def new_head(name, shape, examples, **options):
    """For three classes, with random weights. It is standardised on the features of some clips."""
    import torch

    from zoo.models.linear import Linear, mean_and_scale
    from zoo.registry import heads

    torch.manual_seed(0)
    head = heads.create({"name": name, **options}, shape, 3)
    rows = np.concatenate([clip[head.needs].reshape(-1, clip[head.needs].shape[-1]) for clip in examples])
    if isinstance(head, Linear):
        head.mean, head.scale = mean_and_scale([rows])
        head.weight += np.random.default_rng(0).uniform(-1, 1, head.weight.shape) / len(head.mean) ** 0.5
        return head
    head.standardise_on([torch.tensor(rows)])
    return head.eval()


def cached_keys(cache="cache"):
    """Of every array in a cache of features."""
    packs = Path(cache, "features").glob("*/*.pack")
    return [(pack.parent.name, key) for pack in packs for key in read_index(pack)["key"]]


def rows(query, database="events.db"):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as reader:
        return reader.execute(query).fetchall()
    return []


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time"
        time.sleep(0.05)


def in_chromium(address, seconds=20):
    """The page as a headless browser holds it once it has loaded."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    quiet = [f"--disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]
    flags = ["--headless", "--no-first-run", *quiet, f"--user-data-dir={Path('profile').resolve()}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--allow-file-access-from-files", f"--virtual-time-budget={seconds}000", "--dump-dom"]
    return subprocess.run([browser, *flags, address], capture_output=True, text=True, timeout=TIMEOUT_S).stdout
