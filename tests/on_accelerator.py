"""Trains each of the recipes in a JSON file on the stand-in accelerator and on the CPU, and prints how they compare."""

import json
import os
import sys
import tempfile
import traceback
from pathlib import Path

import accelerator
import numpy as np
import pytest
import torch

from zoo.models import device

# Before the modules that import it by name.
device.pick_device = lambda name="auto": "cpu" if name == "cpu" else accelerator.NAME


def compared(recipe):
    from zoo import load_model, run

    os.environ["ZOO_CACHE_DIR"] = tempfile.mkdtemp(dir=".")  # Recipes would share cached features.
    results = run(recipe, out=tempfile.mkdtemp(dir="."), quiet=True)
    if not results.finished:
        return {"error": results[0]["error"]}
    clip = next(Path(recipe["data"]["path"]).rglob("*.wav"))
    there, here = (load_model(results.best_model, device=name) for name in ("auto", "cpu"))
    accelerator.calls.clear()
    embedded = there.embed(clip)
    used = bool(accelerator.calls)
    (there.detect if there.config.task == "detect" else there.predict)(clip)
    wave = torch.randn(1, here.config.sample_rate, generator=torch.Generator().manual_seed(0)) / 10
    logits = (module := there.module())(wave.to(accelerator.DEVICE))
    # cuDNN has no backward pass otherwise.
    assert all(layer.training for layer in module.modules() if isinstance(layer, torch.nn.LSTM))
    logits.sum().backward()
    return {
        "devices": [results[0]["cost"]["device"], there.backend.predictor.networks[0].device.type, logits.device.type],
        "embeds_there": used,
        "embedding_gap": float(np.abs(embedded - here.embed(clip)).max() / np.abs(embedded).max()),
        "logit_gap": (logits.cpu() - here.module()(wave)).abs().max().item(),
    }


if __name__ == "__main__":
    from support import Tiny

    from zoo.registry import backbones
    from zoo.training import objective

    objective.LEAST_WINDOWS = 8  # Each operation passes through Python here.
    backbones.register("tiny")(Tiny)
    with pytest.raises(RuntimeError, match="on the accelerator and on the CPU"):
        torch.ones(2) + torch.ones(2, device=accelerator.DEVICE)
    found = {}
    for name, recipe in json.loads(Path(sys.argv[1]).read_text()).items():
        try:
            found[name] = compared(recipe)
        except Exception:
            found[name] = {"error": traceback.format_exc()}
    print(json.dumps(found))
