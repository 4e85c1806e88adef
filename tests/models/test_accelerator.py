"""Each family of backbones, heads and tasks keeps its tensors on one device."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import IMPORTS, ROOT, TIMEOUT_S, small_backbone, write_classes, write_field

from zoo.registry import frame_heads, heads

TRAINABLE = "mn04", "ced_tiny", "yamnet", "ast", "timm:<model>", "whisper", "wav2vec2"


def recipe(data, backbone, head="linear", **train):
    train = {"epochs": 1, "degraded_views": False, **train}
    spec = backbone if backbone == "tiny" else small_backbone(backbone)
    return {
        "data": data,
        "backbone": spec,
        "head": head,
        "split": {"test": 0.34},
        "train": train,
        "report": {"mistakes": 0},
    }


def backbone_recipes(clips, _):
    frozen = {name: recipe(clips, name) for name in ("mfcc", "handcrafted", "concat", "auto")}
    return frozen | {name: recipe(clips, name, unfreeze="all") for name in TRAINABLE}


def head_recipes(clips, field):
    return {
        **{name: recipe(clips, "tiny", name) for name in heads.entries},
        **{f"detector {name}": recipe(field, "tiny", name) for name in frame_heads.entries},
        "cached prefix": recipe(clips, "tiny", unfreeze=1) | {"augment": ["mixup", "specaugment"]},
        "multi-label": recipe(clips | {"multi_label": True}, "tiny", "mlp"),
        "fine-tuned detector": recipe(field, "tiny", "linear", unfreeze=1),
    }


@pytest.mark.parametrize("recipes", [backbone_recipes, head_recipes])
def test_a_model_trains_and_runs_on_an_accelerator_as_on_the_cpu(recipes):
    folders = write_classes(Path("clips"), ("high", "low"), each=6), write_field(Path("field"), 3, 6)
    planned = recipes(*({"path": str(folder), "infer_groups": False} for folder in folders))
    Path("recipes.json").write_text(json.dumps(planned))
    command = [sys.executable, ROOT / "tests/on_accelerator.py", "recipes.json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | IMPORTS, timeout=TIMEOUT_S)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert {name: one["error"] for name, one in found.items() if "error" in one} == {}
    assert {name: one["devices"] for name, one in found.items()} == dict.fromkeys(planned, ["standin"] * 3)
    assert [name for name, one in found.items() if max(one["embedding_gap"], one["logit_gap"]) > 1e-3] == []
    assert all(one["embeds_there"] for one in found.values())
