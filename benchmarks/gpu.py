"""Checks CUDA against the CPU for each family of backbones, and measures AST's step beside transformers' own.

It needs no data and no downloads: the sounds are synthetic and the weights random, so its accuracies mean nothing.
It stops starting new work in time to end within eight minutes, and exits with 1 if a check failed or was not reached.

Usage: python benchmarks/gpu.py [--small]     --small is for trying the script on a CPU, and records nothing.
"""

import gc
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
import torch
from harness import record
from throughput import transformers_training, zoo_training

from zoo import load_model, run
from zoo.training.loop import Loop
from zoo.training.trainable import Trainable

SMALL, RATE, BUDGET_S = "--small" in sys.argv, 16_000, 420
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
AST = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
# Without dropout, whose random numbers differ between devices.
STILL = dict.fromkeys(("hidden_dropout", "activation_dropout", "attention_dropout", "layerdrop", "mask_time_prob"), 0.0)
CONFIGS = {
    "mn04": None,
    "yamnet": None,
    "timm:test_resnet" if SMALL else "resnet18": None,
    "ast": AST,
    "ced_tiny": {"depth": 2, "embed_dim": 16, "num_heads": 2},
    "whisper": {"d_model": 32, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 64},
    "wav2vec2": AST | STILL | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2},
}
TUNING = {"unfreeze": "all", "epochs": 2, "batch_size": 4, "validation": 0, "precision": "fp32", "workers": 0}
# The largest relative difference that passes. CUDA's convolutions round to TF32.
LIMITS = {"frozen": 0.02, "fine-tuned": 0.05, "bfloat16": 0.2, "out of memory": 0.05, "resumed": 0.02}


def write_clips(folder, clips, seconds):
    rng, t = np.random.default_rng(0), np.arange(round(seconds * RATE)) / RATE
    for number in range(clips):
        (own := folder / f"c{number % 2}").mkdir(parents=True, exist_ok=True)
        wave = 0.3 * np.sin(2 * np.pi * rng.uniform(300, 600) * (1 + 4 * (number % 2)) * t) + rng.normal(
            0, 0.03, len(t)
        )
        soundfile.write(own / f"{number}.wav", wave, RATE)
    return {"path": str(folder), "infer_groups": False}


def gap(one, other):
    return float(np.abs(np.subtract(one, other)).max() / max(np.abs(other).max(), 1e-9))


class Family:
    """Each check gives its largest relative difference from the run that it should equal."""

    def __init__(self, name, data, work):
        self.backbone = {"name": name, "weights": "none"} | ({"config": CONFIGS[name]} if CONFIGS[name] else {})
        self.data, self.work = data, work

    def trained(self, device, out=None, **train):
        os.environ["ZOO_CACHE_DIR"] = tempfile.mkdtemp(dir=self.work)  # Runs would share cached features.
        recipe = {"data": self.data, "backbone": self.backbone, "split": {"test": 0.25}, "report": {"mistakes": 0}}
        results = run(recipe, train={"device": device, **train}, out=out or tempfile.mkdtemp(dir=self.work), quiet=True)
        if not results.finished:
            raise RuntimeError(results[0]["error"])
        if device == "cuda" and not results[0]["cost"]["peak_gpu_mib"]:
            raise RuntimeError("It reported no GPU memory.")
        return results

    def losses(self, device=DEVICE, **train):
        return [epoch["train_loss"] for epoch in self.trained(device, **TUNING | train)[0]["folds"][0]["history"]]

    @cached_property
    def plain(self):
        return self.losses()

    def frozen(self):
        folder, paths = self.trained(DEVICE).best_model, sorted(Path(self.data["path"]).rglob("*.wav"))
        return gap(*(load_model(folder, device).embed(paths) for device in (DEVICE, "cpu")))

    def fine_tuned(self):
        return gap(self.plain, self.losses("cpu"))

    def bfloat16(self):
        return gap(self.losses(precision="bf16"), self.plain)

    def out_of_memory(self):
        def forward(module, examples, real=Trainable.forward):
            if len(examples) > 2 and DEVICE == "cuda":
                torch.empty(1 << 40, device=DEVICE)
            if len(examples) > 2:
                raise torch.OutOfMemoryError
            return real(module, examples)

        with patch.object(Trainable, "forward", forward):
            halved = self.losses(micro_batch=4)
        return gap(halved, self.losses(micro_batch=2))

    def resumed(self):
        def epoch(loop, examples, rows, number, advance, real=Loop.epoch):
            begun.append(number)
            if len(begun) == 2:
                raise KeyboardInterrupt
            return real(loop, examples, rows, number, advance)

        out, begun, plain = tempfile.mkdtemp(dir=self.work), [], self.plain
        with patch.object(Loop, "epoch", epoch), patch("zoo.training.loop.SAVE_EVERY_S", 0):
            with suppress(KeyboardInterrupt):
                self.losses(out=out)
            losses = self.losses(out=out)
        if begun != [1, 2, 2]:
            raise RuntimeError(f"It began the epochs {begun}.")
        return gap(losses, plain)

    def check(self, name):
        difference = getattr(self, name.replace(" ", "_").replace("-", "_"))()
        return {"passed": difference <= LIMITS[name], "difference": difference}


def step_cost(make):
    """The median step after one to warm up, and the peak of memory, with the weights and the optimiser."""
    gc.collect()
    if DEVICE == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    (step, _), times = make(), []
    for number in range(1, 3 if SMALL else 7):
        started = time.perf_counter()
        step(number)  # It waits for its loss, and so for the device.
        times.append(time.perf_counter() - started)
    peak = torch.cuda.max_memory_allocated() / 2**30 if DEVICE == "cuda" else None
    return {"passed": True, "step_s": statistics.median(times[1:]), "peak_gib": peak}


def jobs(work):
    batch, sizes = (4, AST) if SMALL else (48, {})
    recipe = {"data": write_clips(work / "long", batch, 4), "head": {"name": "linear", "depths": "last"}}
    recipe |= {"backbone": {"name": "ast", "weights": "none", "config": sizes}, "train": {"workers": 0}}
    yield f"AST at batch {batch}, the zoo", lambda: step_cost(lambda: zoo_training(recipe, batch, 1, 4))
    for frames in (512, 1024):
        title = f"AST at batch {batch}, transformers with {frames} frames"
        yield title, lambda frames=frames: step_cost(lambda: transformers_training(frames, batch, **sizes))
    data = write_clips(work / "short", 8 if SMALL else 24, 0.5 if SMALL else 2)
    for name in CONFIGS:
        family = Family(name, data, work)
        for check in LIMITS:
            yield f"{name}, {check}", lambda family=family, check=check: family.check(check)


def main(work):
    if DEVICE == "cpu" and not SMALL:
        sys.exit("There is no CUDA device. --small tries this script on the CPU.")
    os.environ |= {"ZOO_CACHE_DIR": str(work / "cache"), "HF_HUB_OFFLINE": "1"}
    results, deadline = {}, time.monotonic() + BUDGET_S
    for title, job in jobs(work):
        try:
            results[title] = job() if time.monotonic() < deadline else {"passed": False, "error": "Time ran out."}
        except Exception as error:  # A smaller card cannot hold transformers' step, which is a result too.
            no_room = isinstance(error, torch.OutOfMemoryError) and "transformers" in title
            results[title] = {"passed": no_room, "error": str(error)[:300]}
        print(title, json.dumps(results[title]), flush=True)
    if not SMALL:
        record("gpu", {"card": torch.cuda.get_device_name(), "torch": torch.__version__, "checks": results}, False)
    sys.exit(not all(one["passed"] for one in results.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
