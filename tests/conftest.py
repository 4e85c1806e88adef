import os

import pytest
import torch
from support import Tiny, write_classes, write_field

from zoo.registry import backbones

backbones.register("tiny")(Tiny)


@pytest.fixture
def clips(tmp_path):
    """A folder for each of three classes, with eight noisy tones in each."""
    return write_classes(tmp_path / "clips")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run of the tiny backbone under both heads."""
    from zoo import run

    folder = tmp_path_factory.mktemp("trained")
    recipe = {
        "data": {"path": write_classes(folder / "clips")},
        "backbone": "tiny",
        "grid": {"head": ["linear", "bilstm"]},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(folder / "cache"))
        return run(recipe, ["split.folds=2", "train.lr=0.01", "train.with_linear=false"], out=folder / "out")


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """The trained linear model, and the path of its export."""
    from zoo import load_model
    from zoo.export.write import write_onnx

    model = load_model(trained.folder / next(one["id"] for one in trained if one["head"] == "linear") / "model")
    write_onnx(model.backend.predictor, path := tmp_path_factory.mktemp("exported") / "model.onnx")
    return model, path


@pytest.fixture(scope="session")
def detecting(tmp_path_factory):
    """A finished run of the tiny backbone as a detector, with one split."""
    from zoo import run

    folder = tmp_path_factory.mktemp("detecting")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(folder / "cache"))
        settings = ["backbone=tiny", "split.test=0.3", "train.epochs=6", "data.infer_groups=false"]
        return run(write_field(folder / "field"), settings, out=folder / "out")


@pytest.fixture(scope="session")
def detector_file(detecting, tmp_path_factory):
    from zoo import load_model
    from zoo.export.write import write_onnx

    write_onnx(load_model(detecting.best_model).backend.predictor, path := tmp_path_factory.mktemp("onnx") / "d.onnx")
    return path


def pytest_configure():
    """Workers start after this, and each keeps to one core."""
    torch.set_num_threads(int(os.environ.setdefault("OMP_NUM_THREADS", "1")))
