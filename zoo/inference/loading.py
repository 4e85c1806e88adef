"""Finding the model that a name stands for."""

import os
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, require, suggest
from zoo.inference.backend import Backend
from zoo.inference.classifier import ClassifierModel
from zoo.inference.detector import DetectorModel
from zoo.inference.model import Model
from zoo.inference.onnx_backend import OnnxBackend
from zoo.inference.predictor_backend import PredictorBackend
from zoo.models.device import pick_device
from zoo.models.loading import load_predictor, tagger
from zoo.models.predictor import Predictor
from zoo.store.catalogue import TAGGERS, ready_models
from zoo.store.places import provided
from zoo.store.saved import read_json

CHECKPOINT_TYPES = {"audio-spectrogram-transformer": "ast", "ced": "ced_base"}


def load_model(
    model: str | os.PathLike[str],
    device: str = "auto",
    trust_remote_code: bool = False,
    *,
    revision: str | None = None,
    threads: int | None = None,
    channel: int | None = None,
) -> Model:
    """A model by catalogue name, saved folder, .onnx file or Hub id. None of its code runs unless you trust it.

    `revision` is a Hub model's branch, tag or commit. `threads` limits the cores that it runs on.
    `channel`, counted from 1, is taken in place of the mix of a recording's channels.
    """
    located = locate(os.fspath(model), revision)
    origin = located.absolute() if isinstance(located, Path) else None
    loaded = model_on(_backend_at(located, device, trust_remote_code, threads), origin, channel)
    loaded.name = _short_name(os.fspath(model))
    return loaded


def predictor_at(located: Path | dict[str, Any], trust_remote_code: bool = False, device: str = "cpu") -> Predictor:
    """From a saved folder, or from a backbone's name and options to tag with its own classes."""
    try:
        if isinstance(located, Path):
            return load_predictor(located, trust_remote_code, device)
        return tagger(located, device)
    except ModuleNotFoundError as error:
        require(str(error.name), "This model", "Where sound-zoo is installed, `zoo export` makes an .onnx file of it.")
        raise


def _backend_at(located: Path | dict[str, Any], device: str, trust_remote_code: bool, threads: int | None) -> Backend:
    if not (isinstance(located, Path) and located.is_file()):
        return PredictorBackend(predictor_at(located, trust_remote_code, pick_device(device)), threads)
    if device not in ("auto", "cpu"):
        raise ZooError(f"An .onnx file runs on the CPU here, not on '{device}'.")
    return OnnxBackend(located, threads)


def _short_name(name: str) -> str:
    """Without the rest of its path. A run's `best` and `model` go by the folder above them."""
    if not (path := Path(name).expanduser()).exists():
        return name
    path = path.resolve()
    return {"best": f"{path.parent.name}-best", "model": path.parent.name}.get(path.name, path.name)


def model_on(backend: Backend, origin: Path | None = None, channel: int | None = None) -> Model:
    return {"classify": ClassifierModel, "detect": DetectorModel}[backend.config.task](backend, origin, channel)


def _is_hub_id(name: str) -> bool:
    return name.count("/") == 1 and not name.startswith((".", "/", "~")) and not name.lower().endswith(".onnx")


def locate(name: str, revision: str | None = None) -> Path | dict[str, Any]:
    """An .onnx file, a saved folder, or the backbone of a tagger."""
    path = Path(name).expanduser()
    if revision and not _is_hub_id(name):
        raise ZooError(f"A revision goes with a Hub id, and '{name}' is not one.")
    if path.is_file() and path.suffix.lower() == ".onnx":
        return path
    catalogue: dict[str, Any] = {**{name: dict(tagger.backbone) for name, tagger in TAGGERS.items()}, **ready_models()}
    if name in catalogue and not (path / "config.json").exists():
        return catalogue[name]
    if revision or not path.exists():
        if not _is_hub_id(name) or (path.parent.is_dir() and not revision):
            hint = suggest(name, catalogue)
            raise ZooError(f"There is no model '{name}': it is not a folder, an .onnx file or a Hub id. {hint}")
        require("huggingface_hub", "A model on the Hub", "Install sound-zoo.")
        from zoo.store.hub import fetch

        path = (not revision and provided("ZOO_WEIGHTS_DIR", name)) or fetch(name, revision)
    folder = next((f for f in (path, path / "model") if (f / "config.json").exists()), None)
    if folder is None:
        inside = ", ".join(str(config.parent) for config in sorted(path.glob("*/model/config.json"))[:10])
        raise ZooError(
            f"{name} is not a saved model: it has no config.json.{f' It holds: {inside}.' if inside else ''}"
        )
    if backbone := CHECKPOINT_TYPES.get(str(read_json(folder / "config.json").get("model_type"))):
        return {"name": backbone, "weights": str(folder.resolve()), "bands": None}
    return folder
