"""A transfer-learning model zoo for sound classification and detection."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo.errors import ZooError
    from zoo.inference.loading import load_model
    from zoo.registry import augmentations, backbones, datasets, heads
    from zoo.runner.evaluate import evaluate
    from zoo.runner.run import run
    from zoo.runner.suggest import suggest

__version__ = "0.4.0.dev0"
__all__ = ["ZooError", "augmentations", "backbones", "datasets", "evaluate", "heads", "load_model", "run", "suggest"]

_HOMES = {
    "ZooError": "zoo.errors",
    "load_model": "zoo.inference.loading",
    "run": "zoo.runner.run",
    "evaluate": "zoo.runner.evaluate",
    "suggest": "zoo.runner.suggest",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    with warnings.catch_warnings():  # Libraries add filters as they are imported.
        return getattr(import_module(_HOMES.get(name, "zoo.registry")), name)
