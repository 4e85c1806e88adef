"""Cross-validation on `mn04` as a careful user would script it in plain torch, with batches and all the cores.

It takes the authors' weights as they are, and fits a logistic regression to the last layer. Prints the accuracy.

Usage: lean_mn04.py TABLE WEIGHTS
"""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch.nn import functional
from torchaudio.compliance.kaldi import get_mel_banks

RATE, SECONDS, BATCH = 32_000, 5, 8
STRIDED, HARD_SWISH_FROM = (2, 4, 7, 13), 7


def load(path):
    wave, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return torch.from_numpy(np.resize(soxr.resample(wave.mean(axis=1), rate, RATE), SECONDS * RATE))


def embed(waves, weights, bank):
    def layer(x, name, stride=1):
        kernel = weights[f"{name}.0.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2, groups=x.shape[1] // kernel.shape[1])
        norm = (weights[f"{name}.1.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *norm, eps=1e-3)

    def dense(x, name):
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    window = torch.hann_window(800, periodic=False)
    power = torch.stft(waves[:, 1:] - 0.97 * waves[:, :-1], 1024, 320, 800, window, return_complex=True).abs() ** 2
    x = functional.hardswish(layer((((bank @ power) + 1e-5).log()[:, None] + 4.5) / 5, "features.0", 2))
    for block in range(1, 16):
        activation, stem, y = (
            functional.hardswish if block >= HARD_SWISH_FROM else functional.relu,
            f"features.{block}.block",
            x,
        )
        last = max(step for step in range(4) if f"{stem}.{step}.0.weight" in weights)
        for step in range(last):
            if f"{stem}.{step}.0.weight" not in weights:
                gate = f"{stem}.{step}.conc_se_layers.0"
                y = y * dense(dense(y.mean((2, 3)), f"{gate}.fc1").relu(), f"{gate}.fc2").sigmoid()[..., None, None]
            else:
                depthwise = weights[f"{stem}.{step}.0.weight"].shape[2] > 1
                y = activation(layer(y, f"{stem}.{step}", 2 if depthwise and block in STRIDED else 1))
        y = layer(y, f"{stem}.{last}")
        x = x + y if x.shape == y.shape else y
    return functional.hardswish(layer(x, "features.16")).mean((2, 3))


def main(table, weights):
    rows, weights = list(csv.DictReader(Path(table).read_text().splitlines())), torch.load(weights, weights_only=True)
    bank = functional.pad(get_mel_banks(128, 1024, RATE, 0, 15_000, 100, -500, 1)[0], (0, 1))
    with ThreadPoolExecutor() as pool, torch.inference_mode():
        waves = list(pool.map(load, [Path(table).parent / row["path"] for row in rows]))
        x = torch.cat([embed(torch.stack(waves[i : i + BATCH]), weights, bank) for i in range(0, len(waves), BATCH)])
    y, folds = np.array([row["label"] for row in rows]), PredefinedSplit([int(row["fold"]) for row in rows])
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    with threadpool_limits(1):  # Two threads take longer.
        print((cross_val_predict(probe, x.numpy(), y, cv=folds) == y).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
