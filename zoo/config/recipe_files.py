"""Reading recipes and overrides: YAML within limits, shared settings, and paths."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from zoo.audio.listing import AUDIO_SUFFIXES
from zoo.data.readers.pairing import SUFFIXES as LABEL_SUFFIXES
from zoo.data.readers.table import is_table
from zoo.errors import ZooError, suggest
from zoo.registry import datasets
from zoo.store.catalogue import TAGGERS, ready_models
from zoo.store.places import shipped
from zoo.store.saved import MODEL_FILES, saved_model
from zoo.store.text import read_text

MAX_BYTES, MAX_DEPTH, MAX_VALUES, MAX_EXTENDS = 1 << 20, 20, 20_000, 10
NAMED_WEIGHTS = ("audioset", "imagenet", "none", "pretrained", "tfhub")
Raw = dict[str, Any]


def parse(text: str, origin: str) -> Any:
    """YAML 1.2, in which `no` is a word, 1e-4 is a number and a repeated key is an error."""
    try:
        depth = 0
        for count, event in enumerate(YAML(typ="safe", pure=True).parse(text)):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            _within_limits(depth, count, origin)
        value = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise ZooError(f"{origin}{where} is not valid YAML: {getattr(error, 'problem', None) or error}.") from None
    # Aliases can make a short text stand for a huge or endless value.
    for count, depth in enumerate(_depths(value, 0)):
        _within_limits(depth, count, origin)
    return value


def _within_limits(depth: int, count: int, origin: str) -> None:
    if depth > MAX_DEPTH:
        raise ZooError(f"{origin} is nested deeper than the limit of {MAX_DEPTH} levels.")
    if count > MAX_VALUES:
        raise ZooError(f"{origin} has more than the limit of {MAX_VALUES:,} values.")


def _depths(value: Any, depth: int) -> Iterator[int]:
    yield depth
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _depths(inner, depth + 1)


def dump(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = False, False
    yaml.dump(value, text)
    return text.getvalue()


def shipped_recipes() -> dict[str, Path]:
    """By name. A file that starts with an underscore only holds settings that others share."""
    folder = shipped("recipes")
    files = sorted(file for file in folder.rglob("*.yaml") if not file.name.startswith("_"))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


def _find(name: str, folder: Path) -> Path:
    path, known = folder / Path(name).expanduser(), shipped_recipes()
    short = name.removeprefix("recipes/").removesuffix(".yaml")
    if path.is_file() or (path.exists() and (short not in known or name.endswith("/"))):
        return path
    if short not in known:
        nearby = [f"{one.name}{'/' * one.is_dir()}" for one in islice(folder.glob("[!.]*"), 1000)]
        hint = suggest(short, [*known, *nearby], otherwise="`zoo list recipes` shows the shipped ones.")
        hint += " To score a model from the Hub, use `zoo evaluate MODEL DATA`." * (name.strip("/").count("/") == 1)
        raise ZooError(f"There is no recipe, folder or table '{name}'. {hint}")
    return known[short]


def _refuse_model(name: str, folder: Path) -> None:
    path = folder / Path(name).expanduser()
    catalogued = name in (*TAGGERS, *ready_models()) and not path.exists()
    if catalogued or path.suffix.lower() == ".onnx" or saved_model(path.parent if path.name in MODEL_FILES else path):
        raise ZooError(
            f"{name} is a model, and this takes a recipe or data. `zoo evaluate MODEL DATA` scores a model as it is, "
            "and `zoo run DATA backbone.weights=MODEL` trains on from a saved one."
        )


def read_recipe(name: str, folder: Path = Path(), depth: int = 0) -> tuple[Raw, str]:
    """A recipe's settings, with absolute paths, and a name for its run. A folder or table is data for the defaults."""
    _refuse_model(name, folder)
    path = _find(name, folder)
    if path.is_dir() or is_table(path) or path.suffix.lower() in LABEL_SUFFIXES:
        return {"data": {"path": str(path.resolve())}}, path.resolve().stem
    if path.suffix.lower() in (*AUDIO_SUFFIXES, ".xls", ".ods"):
        raise ZooError(f"{path} is not a recipe. Give one, a folder of classes, or a table as CSV, xlsx or JSON Lines.")
    raw = parse(read_text(path, MAX_BYTES), str(path))
    if not isinstance(raw, dict):
        raise ZooError(f"{path} is not a recipe: it should hold keys such as data and backbone.")
    return extended(raw, path.parent, depth), path.stem


def extended(raw: Mapping[str, Any], folder: Path, depth: int = 0) -> Raw:
    """`raw` on top of the recipes that it extends."""
    own = anchored("", dict(raw), folder)
    parents = own.pop("extends", [])
    base: Raw = {}
    if depth > MAX_EXTENDS:
        raise ZooError(f"Recipes extend each other in a circle, or past the limit of {MAX_EXTENDS} levels.")
    for parent in parents if isinstance(parents, list) else [parents]:
        base = _extended_by(base, read_recipe(str(parent), folder, depth + 1)[0])
    # What a recipe sets itself is no longer varied by an inherited grid.
    if isinstance(base.get("grid"), dict):
        base["grid"] = {key: values for key, values in base["grid"].items() if not pins(own, str(key))}
    return _extended_by(base, own)


def pins(settings: Mapping[str, Any], key: str) -> bool:
    """Whether `settings`, nested or dotted, give the dotted `key` a value, so that a grid no longer varies it."""
    for name, value in settings.items():
        if key in (name, f"{name}.name") and (not isinstance(value, dict) or {"name", "path", "hub"} & value.keys()):
            return True
        if key == f"{name}".removesuffix(".name") != name:
            return True
        if key.startswith(f"{name}.") and isinstance(value, dict) and pins(value, key.removeprefix(f"{name}.")):
            return True
    return False


def _source(data: Any) -> Any:
    """The kind of dataset that a `data` section names, if it names one."""
    if not isinstance(data, dict):
        return data
    return data.get("name") or ("hub" if "hub" in data else "files" if "path" in data else None)


def _takes_path(data: Any) -> bool:
    return isinstance(data, dict) and data.get("name") in datasets.entries and "path" in datasets.defaults(data["name"])


def _extended_by(base: Raw, own: Raw) -> Raw:
    """Another source of data takes none of the inherited one's options."""
    switches = _source(own.get("data")) not in (None, _source(base.get("data")))
    # Beside a public dataset's `name`, a `path` says where its copy is.
    switches &= not (
        _source(own.get("data")) == "files" and _takes_path(base.get("data")) and "name" not in own["data"]
    )
    return _merged({key: value for key, value in base.items() if not (key == "data" and switches)}, own)


def _merged(base: Any, own: Any) -> Any:
    if isinstance(base, str) and isinstance(own, dict):
        base = {"name": base}
    if not (isinstance(base, dict) and isinstance(own, dict)) or own.get("name", base.get("name")) != base.get("name"):
        return own
    return {**base, **{key: _merged(base.get(key), value) for key, value in own.items()}}


def anchored(key: str, value: Any, folder: Path) -> Any:
    """`value`, which stands at the dotted `key`, with each relative path in it made to start at `folder`."""
    key = re.sub(r"^data(\.of|\.\d+)+", "data", key.removeprefix("grid."))
    if isinstance(value, dict):
        return {name: anchored(f"{key}.{name}".lstrip("."), inner, folder) for name, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [anchored(key, inner, folder) for inner in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Path):
        value = str(value.resolve())
    if not isinstance(value, str):
        return value
    if key == "data" and value not in datasets.entries and ("/" in value or "\\" in value or _exists(folder, value)):
        return {"path": _absolute(folder, value)}
    if key in ("backbone", "backbone.name", "backbone.of") and value.startswith(("hf:.", "hf:~")):
        return f"hf:{_absolute(folder, value.removeprefix('hf:'))}"
    maybe_path = key in ("data.hub", "metrics", "metrics.name") or (
        key.endswith(".weights") and value not in NAMED_WEIGHTS
    )
    if re.fullmatch(r"data\.audio|(data|augment|conditions)(\.\w+)?(?<!\.columns)\.path", key) or (
        maybe_path and (value.startswith((".", "~")) or _exists(folder, value))
    ):
        return _absolute(folder, value)
    return value


def _absolute(folder: Path, path: str) -> str:
    return os.path.abspath(folder / Path(path.replace("\\", "/")).expanduser())  # noqa: PTH100 (links stay as named)


def _exists(folder: Path, path: str) -> bool:
    return os.path.exists(_absolute(folder, path))  # noqa: PTH110 (false, not an error, for a name too long)
