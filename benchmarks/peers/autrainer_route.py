"""ResNet-50 on ESC-10 through autrainer's own commands, from the ImageNet weights that the zoo uses.

race: its shipped log-mel spectrograms and Adam at its default batch and rate. Each fold stops at the first epoch whose
held-out accuracy is 90%, which no user could know, or else after MOST_EPOCHS.
equal: the zoo's input size, batch and optimiser, for one epoch of one fold. The first steps are not timed.

Usage: autrainer_route.py race|equal TABLE FOLDER
"""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from autrainer.core.callbacks import CallbackMixin

MOST_EPOCHS, TARGET, UNTIMED_STEPS = 5, 0.9, 4


class Watch(CallbackMixin):
    """A callback that ends autrainer's process as soon as the answer is known, and spares it the closing plots."""

    def cb_on_train_begin(self, trainer):
        self.accuracies, self.ends = [], []

    def cb_on_step_end(self, trainer, iteration, batch_idx, loss):
        self.ends.append(time.perf_counter())

    def cb_on_dev_end(self, trainer, iteration, dev_results):
        self.accuracies.append(float(dev_results["accuracy"]))
        if self.accuracies[-1] >= TARGET or iteration == trainer.cfg.iterations:
            clips = (len(self.ends) - UNTIMED_STEPS) * trainer.cfg.batch_size
            seconds = (self.ends[-1] - self.ends[UNTIMED_STEPS - 1]) / clips
            Path("answer.json").write_text(json.dumps({"accuracies": self.accuracies, "seconds_a_clip": seconds}))
            os._exit(0)


def configuration(equal):
    frames = 250 if equal else 501
    dataset = {
        "id": "esc10",
        "_target_": "autrainer.datasets.BaseClassificationDataset",
        "path": "data",
        "features_subdir": "equal" if equal else "log_mel_32k",
        "index_column": "path",
        "target_column": "label",
        "file_type": "npy",
        "file_handler": "autrainer.datasets.utils.NumpyFileHandler",
        "criterion": "autrainer.criterions.CrossEntropyLoss",
        "metrics": ["autrainer.metrics.Accuracy"],
        "tracking_metric": "autrainer.metrics.Accuracy",
        "transform": {"type": "grayscale", "base": [{"autrainer.transforms.RandomCrop": {"size": frames, "axis": -2}}]},
    }
    model = {"id": "resnet50", "_target_": "autrainer.models.TimmModel", "timm_name": "resnet50.a1_in1k"}
    model |= {"transfer": True, "transform": {"type": "grayscale" if equal else "image"}, "in_chans": 1 if equal else 3}
    mel = {"sample_rate": 32000, "window_size": 1600, "hop_size": 640, "mel_bins": 128, "fmin": 20, "fmax": 16000}
    mel |= {"ref": 1.0, "amin": 1e-10, "top_db": None}
    reader = {"autrainer.datasets.utils.AudioFileHandler": {"target_sample_rate": 32000}}
    grid = {"+seed": 1, "+batch_size": 16 if equal else 32, "+learning_rate": 1e-4 if equal else 1e-3}
    grid |= {"dataset": "esc10", "model": "resnet50", "optimizer": "AdamW" if equal else "Adam"}
    main = {"defaults": ["_autrainer_", "_self_"], "results_dir": "results", "experiment_id": "fold"}
    main |= {"iterations": 1 if equal else MOST_EPOCHS, "save_frequency": 1 if equal else MOST_EPOCHS, "device": "cpu"}
    main |= {"progress_bar": False, "callbacks": ["autrainer_route.Watch"], "hydra": {"sweeper": {"params": grid}}}
    pipeline = ["autrainer.transforms.StereoToMono", {"autrainer.transforms.PannMel": mel}]
    preprocessing = {"file_handler": reader, "pipeline": pipeline}
    return {"config": main, "dataset/esc10": dataset, "model/resnet50": model, "preprocessing/equal": preprocessing}


def autrainer(*words):
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run([Path(sys.executable).with_name("autrainer"), *words], check=True, stdout=sys.stderr, env=variables)


def main(mode, table, folder):
    rows = list(csv.DictReader(Path(table).read_text().splitlines()))
    Path(folder, "data").mkdir(parents=True)
    os.chdir(folder)
    Path("data/default").symlink_to(Path(rows[0]["path"]).parent)
    for name, settings in configuration(mode == "equal").items():
        Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("conf", f"{name}.yaml").write_text(json.dumps(settings))
    answers = []
    for fold in "1" if mode == "equal" else "12345":
        for part in ("train", "dev", "test"):
            own = [f"{Path(r['path']).name},{r['label']}" for r in rows if (r["fold"] == fold) != (part == "train")]
            Path(f"data/{part}.csv").write_text("\n".join(["path,label", *own]))
        if not answers:
            autrainer("preprocess")
        autrainer("train", f"experiment_id=fold{fold}")
        answers.append(json.loads(Path("answer.json").read_text()))
    print(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
