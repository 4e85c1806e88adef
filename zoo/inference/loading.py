"""Finding the model that a name stands for."""

import os
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, suggest
from zoo.inference.model import Model
from zoo.store.catalogue import TAGGERS, ready_models
from zoo.store.saved import read_json
from zoo.store.weights import weights_folder

AST_MODEL_TYPE = "audio-spectrogram-transformer"


def load_model(model: str | os.PathLike[str], device: str = "auto", trust_remote_code: bool = False) -> Model:
    """A model by catalogue name, saved folder or Hub id. None of its code runs unless you trust it."""
    located = _locate(os.fspath(model))
    from zoo.inference.torch_backend import TorchBackend

    return Model(TorchBackend(located, device, trust_remote_code))


def _locate(name: str) -> Path | dict[str, Any]:
    path = Path(name).expanduser()
    catalogue: dict[str, Any] = {**{name: dict(tagger.backbone) for name, tagger in TAGGERS.items()}, **ready_models()}
    if name in catalogue and not (path / "config.json").exists():
        return catalogue[name]
    if not path.exists():
        if name.count("/") != 1 or name.startswith((".", "/", "~")) or path.parent.is_dir():
            raise ZooError(f"There is no model '{name}': it is not a folder or a Hub id. {suggest(name, catalogue)}")
        path = weights_folder(name, "preprocessor_config.json")
    folder = next((f for f in (path, path / "model") if (f / "config.json").exists()), None)
    if folder is None:
        inside = ", ".join(str(config.parent) for config in sorted(path.glob("*/model/config.json"))[:10])
        raise ZooError(
            f"{name} is not a saved model: it has no config.json.{f' It holds: {inside}.' if inside else ''}"
        )
    if read_json(folder / "config.json").get("model_type") == AST_MODEL_TYPE:
        return {"name": "ast", "weights": str(folder.resolve())}
    return folder
