"""Training throughput and peak memory, each variant in a process of its own, on a GPU if there is one.

ast: the zoo's AST on 4 s clips, beside transformers' at the original recipe's 512 frames and at its default 1,024.
augmentation: ResNet-50 on 5 s clips, with and without time stretch and pitch shift.

The zoo's times include decoding and the front end. The peers get ready-made spectrograms, fused attention, a fused
optimiser and the same precision.

Usage: python benchmarks/fine_tuning.py ast|augmentation
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
from harness import record, timed

from zoo.allocator import reuse_freed_memory
from zoo.models.device import has_fast_bf16, pick_device
from zoo.runner.plan import experiments
from zoo.runner.recipe import read_grid
from zoo.training.supply import Supply
from zoo.training.trainer import Trainer

ROUNDS = 2


def zoo_training(recipe, batch, steps, seconds):
    recipe |= {"train": {"unfreeze": "all", "batch_size": batch}}
    [experiment] = experiments(read_grid(recipe))
    corpus, combination = experiment.corpus, experiment.combination
    rows = np.flatnonzero(np.abs(corpus.seconds - seconds) < 0.01)[: batch * steps]
    supply = Supply(corpus, combination.parts, combination.train, 0)
    loop, examples = Trainer(supply, combination.parts["head"]).rehearsal(rows)
    return lambda number: loop.epoch(examples, rows, number), len(rows)


def transformers_training(frames, batch):
    from transformers import ASTConfig, ASTForAudioClassification

    device = pick_device()
    model = ASTForAudioClassification(ASTConfig(max_length=frames, num_labels=10)).to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    x, y = torch.randn(batch, frames, 128, device=device), torch.randint(10, (batch,), device=device)

    def step(_):
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bf16(device)):
            loss = model(x, labels=y).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        loss.item()

    return step, batch


def variants(suite):
    batch = 48 if torch.cuda.is_available() else 6

    def ast(patchout):
        backbone = {"name": "ast", "weights": "imagenet", "patchout": patchout}
        recipe = {"data": "urbansound8k", "backbone": backbone, "head": {"name": "linear", "depths": "last"}}
        return zoo_training(recipe, batch, 1, 4)

    def resnet(*augment):
        return zoo_training({"data": "esc10", "backbone": "resnet50", "augment": list(augment)}, 16, 4, 5)

    return {
        "ast": {
            "transformers, 512 frames": lambda: transformers_training(512, batch),
            "transformers, 1024 frames": lambda: transformers_training(1024, batch),
            "zoo": lambda: ast(0.0),
            "zoo, patchout 0.4": lambda: ast(0.4),
        },
        "augmentation": {
            "none": resnet,
            "stretch and shift": lambda: resnet("time_stretch", "pitch_shift"),
            "stretch and shift, every clip": lambda: resnet(
                *({"name": n, "p": 1} for n in ("time_stretch", "pitch_shift"))
            ),
        },
    }[suite]


def measure(suite, name):
    reuse_freed_memory()
    train, clips = variants(suite)[name]()
    times = []
    for number in range(1, ROUNDS + 2):  # The first round warms up.
        started = time.perf_counter()
        train(number)
        times.append(time.perf_counter() - started)
    gpu = torch.cuda.max_memory_allocated() / 2**20 if torch.cuda.is_available() else None
    print(json.dumps({"clips_per_s": clips / statistics.median(times[1:]), "peak_gpu_mib": gpu}))


def main(suite):
    results = {}
    for name in variants(suite):
        process = timed(sys.executable, __file__, suite, name)
        results[name] = json.loads(process.output) | {"peak_ram_mib": process.peak_mib}
        results[name]["speed_against_first"] = (
            results[name]["clips_per_s"] / next(iter(results.values()))["clips_per_s"]
        )
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else pick_device().type
    record(f"fine_tuning_{suite}", {"device": device, "bf16": has_fast_bf16(pick_device()), **results})


if __name__ == "__main__":
    (measure if len(sys.argv) > 2 else main)(*sys.argv[1:])
