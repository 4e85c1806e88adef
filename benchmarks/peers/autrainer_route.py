"""ResNet-50 on ESC-10 through autrainer's own commands, from the ImageNet weights that the zoo uses.

It has the zoo's input size, batch, optimiser and precision, for part of an epoch. Prints the seconds for each clip,
without the first steps.

Usage: autrainer_route.py TABLE FOLDER
"""

import csv
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from autrainer.core.callbacks import CallbackMixin

STEPS, UNTIMED_STEPS = 12, 4


class Watch(CallbackMixin):
    """A callback that ends autrainer's process as soon as the answer is known, and spares it the closing plots."""

    def cb_on_train_begin(self, trainer):
        self.ends, forward = [], trainer.model.forward

        @functools.wraps(forward)
        def at_our_precision(*inputs, **named):
            with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
                return forward(*inputs, **named).float()

        trainer.model.forward = at_our_precision

    def cb_on_step_end(self, trainer, iteration, batch_idx, loss):
        self.ends.append(time.perf_counter())

        if len(self.ends) == STEPS:
            clips = (STEPS - UNTIMED_STEPS) * trainer.cfg.batch_size
            Path("answer").write_text(str((self.ends[-1] - self.ends[UNTIMED_STEPS - 1]) / clips))
            os._exit(0)


def configuration():
    dataset = {
        "id": "esc10",
        "_target_": "autrainer.datasets.BaseClassificationDataset",
        "path": "data",
        "features_subdir": "equal",
        "index_column": "path",
        "target_column": "label",
        "file_type": "npy",
        "file_handler": "autrainer.datasets.utils.NumpyFileHandler",
        "criterion": "autrainer.criterions.CrossEntropyLoss",
        "metrics": ["autrainer.metrics.Accuracy"],
        "tracking_metric": "autrainer.metrics.Accuracy",
        "transform": {"type": "grayscale", "base": [{"autrainer.transforms.RandomCrop": {"size": 250, "axis": -2}}]},
    }
    model = {"id": "resnet50", "_target_": "autrainer.models.TimmModel", "timm_name": "resnet50.a1_in1k"}
    model |= {"transfer": True, "transform": {"type": "grayscale"}, "in_chans": 1}
    mel = {"sample_rate": 32000, "window_size": 1600, "hop_size": 640, "mel_bins": 128, "fmin": 20, "fmax": 16000}
    mel |= {"ref": 1.0, "amin": 1e-10, "top_db": None}
    reader = {"autrainer.datasets.utils.AudioFileHandler": {"target_sample_rate": 32000}}
    grid = {"+seed": 1, "+batch_size": 16, "+learning_rate": 1e-4}
    grid |= {"dataset": "esc10", "model": "resnet50", "optimizer": "AdamW"}
    main = {"defaults": ["_autrainer_", "_self_"], "results_dir": "results", "experiment_id": "fold"}
    main |= {"iterations": 1, "save_frequency": 1, "device": "cpu"}
    main |= {"progress_bar": False, "callbacks": ["autrainer_route.Watch"], "hydra": {"sweeper": {"params": grid}}}
    pipeline = ["autrainer.transforms.StereoToMono", {"autrainer.transforms.PannMel": mel}]
    preprocessing = {"file_handler": reader, "pipeline": pipeline}
    return {"config": main, "dataset/esc10": dataset, "model/resnet50": model, "preprocessing/equal": preprocessing}


def autrainer(*words):
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run([Path(sys.executable).with_name("autrainer"), *words], check=True, stdout=sys.stderr, env=variables)


def main(table, folder):
    rows = list(csv.DictReader(Path(table).read_text().splitlines()))
    Path(folder, "data").mkdir(parents=True)
    os.chdir(folder)
    Path("data/default").symlink_to(Path(rows[0]["path"]).parent)
    for name, settings in configuration().items():
        Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("conf", f"{name}.yaml").write_text(json.dumps(settings))
    for part in ("train", "dev", "test"):
        own = [f"{Path(r['path']).name},{r['label']}" for r in rows if (r["fold"] == "1") != (part == "train")]
        Path(f"data/{part}.csv").write_text("\n".join(["path,label", *own]))
    autrainer("preprocess")
    autrainer("train")
    print(Path("answer").read_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
