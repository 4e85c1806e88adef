"""Prints the seconds that fine-tuning takes for each clip, on a GPU if there is one. compare.py runs it.

The zoo's times include decoding and the front end. transformers gets ready-made spectrograms, fused attention, a fused
optimiser and the same precision.

Usage: python benchmarks/throughput.py VARIANT
"""

import statistics
import sys
import time
from dataclasses import replace

import numpy as np
import torch

from zoo.allocator import reuse_freed_memory
from zoo.config.recipe import read_grid
from zoo.models.device import pick_device
from zoo.runner.plan import plan
from zoo.runner.workspace import Workspace
from zoo.training.loop import has_fast_bf16
from zoo.training.setup import trial_loop

ROUNDS = 2


def zoo_training(recipe, batch, steps, seconds):
    [experiment] = plan(read_grid(recipe, {"train.unfreeze": "all", "train.batch_size": batch, "augment": []}))
    rows = np.flatnonzero(np.abs(experiment.corpus.seconds - seconds) < 0.01)[: batch * steps]
    workspace = Workspace().load(experiment, 0, pick_device() != "cpu")
    fold = replace(experiment.folds_to_fit[0], train=rows)
    loop, examples = trial_loop(workspace.trainer(list(workspace.specs), fold), rows)
    return lambda number: loop.epoch(examples, rows, number), len(rows)


def transformers_training(frames, batch, **sizes):
    from transformers import ASTConfig, ASTForAudioClassification

    device = torch.device(pick_device())
    model = ASTForAudioClassification(ASTConfig(max_length=frames, num_labels=10, **sizes)).to(device).train()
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


def main(variant):
    batch = 48 if torch.cuda.is_available() else 6

    def ast(**options):
        backbone = {"name": "ast", "weights": "imagenet", **options}
        recipe = {"data": "urbansound8k", "backbone": backbone, "head": {"name": "linear", "depths": "last"}}
        return zoo_training(recipe, batch, 1, 4)

    def resnet(*augment):
        return zoo_training({"data": "esc10", "backbone": "resnet50", "augment": list(augment)}, 16, 4, 5)

    reuse_freed_memory()
    train, clips = {
        "transformers 512": lambda: transformers_training(512, batch),
        "ast": ast,
        "ast patchout": lambda: ast(patchout=0.4),
        "ast stride": lambda: ast(stride=16),
        "resnet50": resnet,
        "resnet50 augmented": lambda: resnet("time_stretch", "pitch_shift"),
    }[variant]()
    times = []
    for number in range(1, ROUNDS + 2):  # The first round warms up.
        started = time.perf_counter()
        train(number)
        times.append(time.perf_counter() - started)
    print(statistics.median(times[1:]) / clips)


if __name__ == "__main__":
    main(sys.argv[1])
