"""A recipe's schema, and how its grid and overrides make one plain recipe for each point."""

import copy
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from zoo.audio.cleanup import Cleanup
from zoo.config.recipe_files import Raw, anchored, extended, parse, pins, read_recipe
from zoo.data.clips import TaskName
from zoo.data.datasets.hub import name_in_memory
from zoo.data.readers.dataframe import is_dataframe
from zoo.data.sources import resolved_data
from zoo.data.splits import SplitSettings
from zoo.errors import ZooError
from zoo.registry import Strict, augmentations, backbones, frame_heads, heads, validated
from zoo.training.settings import TrainSettings

MAX_COMBINATIONS = 1000
LISTS = ("augment", "metrics", "track")  # One entry may stand for a list of it.
WHOLE_RUN = ("select", "push", "report", "track", "extends", "grid")
QUOTED = '"grid.head=[linear, mlp]"'
Spec = str | dict[str, Any]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Overrides = Sequence[str] | Mapping[str, Any]


class ReportSettings(Strict):
    audio: bool = True
    mistakes: int = Field(default=6, ge=0, le=50)

    @property
    def has_audio(self) -> bool:
        return self.audio and self.mistakes > 0


class PushSettings(Strict):
    repo: str
    public: bool = False


class Recipe(Strict):
    data: Spec
    task: TaskName | None = None
    backbone: Spec = "auto"
    split: SplitSettings = SplitSettings()
    head: Spec = "linear"
    augment: list[Spec] = []
    cleanup: Cleanup = Cleanup()
    train: TrainSettings = TrainSettings()
    select: Literal["none", "nested"] = "none"
    seed: Seed | Annotated[list[Seed], Field(min_length=1, max_length=100)] = 0
    metrics: list[Spec] = []
    report: ReportSettings = ReportSettings()
    deployment: Literal["none", "float32", "int8"] = "none"
    push: PushSettings | None = None
    track: list[str] = []
    grid: None = None
    extends: None = None


@dataclass
class Grid:
    """The recipes of a grid, checked as far as is possible without importing their networks."""

    name: str
    recipes: list[Recipe]
    points: list[Raw]  # Each recipe's values of the grid's keys.
    objects: dict[str, Any] = field(default_factory=dict)  # Datasets given as Python objects, by their stand-in name.

    @property
    def nested(self) -> bool:
        return self.recipes[0].select == "nested"


def _assign(raw: Raw, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    node: Any = raw
    if parents[:1] == ["data"] and isinstance(raw.get("data"), list) and not key.split(".")[1].isdigit():
        for position in range(len(raw["data"])):  # It is for each of the sources.
            _assign(raw, key.replace("data", f"data.{position}", 1), value)
        return
    for depth, name in enumerate([*parents, last]):
        place = _place(node, name, key)
        if depth == len(parents):
            node[place] = copy.deepcopy(value)
            return
        inner = node[place] if isinstance(node, list) else node.get(place)
        inner = [inner] if node is raw and name in LISTS and isinstance(inner, str | dict) else inner
        node[place] = {"name": inner} if isinstance(inner, str) else {} if inner is None else inner
        node = node[place]


def _place(node: Any, name: str, key: str) -> Any:
    """A list's entry goes by its position or its name."""
    if isinstance(node, dict):
        return name
    for position, entry in enumerate(node if isinstance(node, list) else ()):
        if name in (str(position), entry.get("name") if isinstance(entry, dict) else entry):
            return position
    raise ZooError(f"{key}: the recipe has no '{name}' there to set.")


def parse_overrides(overrides: Overrides) -> Raw:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    values = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = override.partition("=")
        if not (key.strip() and equals):
            raise ZooError(f"'{override}' is not an override. Write key=value, as in train.epochs=5.")
        if text.startswith(("[", "{")) and not any(end in text for end in "]}"):
            raise ZooError(f"'{override[:80]}' is cut short. Put quotes around a setting with spaces: {QUOTED}.")
        values[key.strip()] = parse(text, override[:80])
    return values


def _standing_in(data: Any, objects: dict[str, Any]) -> Any:
    """`data` with a name in place of each Python object, which goes to `objects`."""
    if isinstance(data, list | tuple):
        return [_standing_in(source, objects) for source in data]
    if is_dataframe(data):  # As a table in the working folder, whose labels may be corrected and run again.
        name = str(Path("DataFrame" + f" {len(objects) + 1}" * bool(objects)).absolute())
        objects[name] = data
        return {"path": name}
    if hasattr(data, "column_names"):  # A datasets.Dataset or DatasetDict.
        objects[name := name_in_memory(data)] = data
        return {"hub": name}
    if isinstance(data, Mapping) and is_dataframe(data.get("path")):
        return {**data, **_standing_in(data["path"], objects)}
    return data


def read_grid(recipe: Any, overrides: Overrides = (), settings: Raw | None = None) -> Grid:
    """`recipe` is a path, a shipped recipe's name, a mapping, or data for the defaults."""
    changes, objects = (settings or {}) | parse_overrides(overrides), dict[str, Any]()
    if isinstance(recipe, str) and recipe.startswith("data=") and not Path(recipe).exists():
        recipe = parse_overrides([recipe])
    if not isinstance(recipe, str | os.PathLike | Mapping) or hasattr(recipe, "column_names"):
        recipe = {"data": recipe}
    given = dict(recipe) if isinstance(recipe, Mapping) else {}
    for holder in (given, changes):
        holder |= {"data": _standing_in(holder["data"], objects)} if "data" in holder else {}
    raw, name = (extended(given, Path()), "recipe") if isinstance(recipe, Mapping) else read_recipe(os.fspath(recipe))
    is_data = not isinstance(recipe, Mapping) and raw == {"data": {"path": str(Path(recipe).resolve())}}
    if is_data and changes.keys() & {"data", "data.path"}:
        raise ZooError(f'{recipe} is data, and so is the override. For both, give "data=[first, second]" in its place.')
    changes = {key: anchored(key, value, Path()) for key, value in changes.items()}
    axes = changes.pop("grid", raw.pop("grid", None)) or {}
    if not isinstance(axes, dict):
        raise ZooError("grid: give each dotted key a list of values.")
    axes = {str(key): values for key, values in axes.items() if key not in changes and not pins(changes, str(key))}
    axes |= {key.removeprefix("grid."): changes.pop(key) for key in list(changes) if key.startswith("grid.")}
    for key, values in axes.items():
        if key.partition(".")[0] in WHOLE_RUN:
            raise ZooError(f"grid.{key}: {key.partition('.')[0]} applies to the whole run, so a grid cannot vary it.")
        if not isinstance(values, list) or not values:
            raise ZooError(f"grid.{key}: give a list of one or more values, in brackets: {QUOTED}.")
    if (count := math.prod(map(len, axes.values()))) > MAX_COMBINATIONS:
        raise ZooError(f"The grid has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}.")
    recipes, points = [], [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    for point in points:
        one = copy.deepcopy(raw)
        # A whole section is set before the keys inside it, in whatever order they were written.
        for key, value in sorted([*point.items(), *changes.items()], key=lambda s: s[0].count(".")):
            _assign(one, key, value)
        recipes.append(_checked(one))
    return Grid(name, recipes, points, objects)


def _checked(raw: Raw) -> Recipe:
    raw = {key: value for key, value in raw.items() if value is not None}
    if isinstance(raw.get("split"), str):
        raw["split"] = {"name": raw["split"]}
    if isinstance(push := raw.get("push"), str | dict):  # An override into a bare value calls that its name.
        push = {"name": push} if isinstance(push, str) else push
        raw["push"] = {"repo" if key == "name" else key: value for key, value in push.items()}
    if isinstance(raw.get("deployment"), bool):
        raw["deployment"] = "float32" if raw["deployment"] else "none"
    for key in LISTS:
        if isinstance(raw.get(key), str | dict):
            raw[key] = [] if raw[key] == "none" else [raw[key]]
    for key in raw.keys() & TrainSettings.model_fields.keys():
        raise ZooError(f"{key}: unknown key. Did you mean 'train.{key}'?")
    recipe = validated(Recipe, raw | ({"data": resolved_data(raw["data"])} if "data" in raw else {}))
    # A backbone or head may have options and no name, since the default's is known only with the task.
    backbone, head = ({"name": spec} if isinstance(spec, str) else spec for spec in (recipe.backbone, recipe.head))
    backbones.known({"name": "auto"} | backbone)
    if str(head.get("name", "linear")) not in frame_heads.entries:
        heads.known(head)
    for spec in recipe.augment:
        augmentations.known(spec)
    return recipe
