"""The folders that the zoo reads and writes."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_state_path


def cache_dir() -> Path:
    return Path(os.environ.get("ZOO_CACHE_DIR") or user_cache_path("sound-zoo")).expanduser().absolute()


def state_dir() -> Path:
    """For what must outlive a cleared cache."""
    return user_state_path("sound-zoo")


def provided(variable: str, name: str) -> Path | None:
    """`name` in the folder that an environment variable points to, if it is there."""
    if folder := os.environ.get(variable):
        path = Path(folder).expanduser().absolute() / name
        return path if path.exists() else None
    return None


def shipped(name: str) -> Path:
    """`recipes` or `checkpoints`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
