"""What int8 costs mn04 and YAMNet under a linear head on ESC-10, each fold calibrated on its own training clips.

Usage: python benchmarks/int8.py
"""

import tempfile
from pathlib import Path

from harness import record

from zoo import load_model, run
from zoo.data.datasets.esc import esc10
from zoo.export.write import write_onnx


def accuracies(work, backbone):
    dataset, right = esc10(), {"float32": 0, "int8": 0}
    for fold in "12345":
        model = load_model(
            run("esc10", [f"split.test=[{fold}]"], backbone=backbone, out=work / backbone / fold).best_model
        )
        training = [dataset.segment(clip) for clip in dataset.clips if clip.fold != fold]
        write_onnx(model.backend.predictor, work / "int8.onnx", training)
        tested = [clip for clip in dataset.clips if clip.fold == fold]
        for name, one in (("float32", model), ("int8", load_model(work / "int8.onnx"))):
            said = one.predict([dataset.segment(clip) for clip in tested])
            right[name] += sum(clip.labels == (p.label,) for clip, p in zip(tested, said, strict=True))
    scores = {f"{name} accuracy": count / len(dataset.clips) for name, count in right.items()}
    return scores | {"bytes": (work / "int8.onnx").stat().st_size}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record("int8", {name: accuracies(Path(scratch), name) for name in ("mn04", "yamnet")})
