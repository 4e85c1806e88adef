"""A point of the grid with every default filled in, and its id."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from zoo.audio.cleanup import Cleanup
from zoo.config.recipe import Grid, Recipe
from zoo.config.recipe_files import Raw
from zoo.config.task import TASKS, LearningTask
from zoo.data.splits import SplitSettings
from zoo.errors import ZooError
from zoo.registry import Registry, augmentations, backbones, datasets, named
from zoo.store.digest import digest
from zoo.store.saved import saved_weights
from zoo.training.settings import FINE_TUNING, MECHANICAL, TrainSettings

NESTED_ID = "nested-selection"


@dataclass
class Combination:
    """`parts` are the backbone, head, augmentations and clean-up, with every option filled in."""

    id: str
    task: str
    data: Raw
    split: SplitSettings
    parts: Raw
    train: TrainSettings
    seeds: list[int]
    metrics: list[Raw]
    deployment: str
    track: list[str] = field(default_factory=list)
    varied: Raw = field(default_factory=dict)  # The grid's values that its names do not show.
    augments_for_tuning: bool = False  # Whether its augmentations are the defaults that come with fine-tuning.

    @property
    def resolved(self) -> Raw:
        """A recipe that gives this combination whatever the defaults become."""
        return {
            "data": self.data,
            "task": self.task,
            "split": self.split.model_dump(),
            **self.parts,
            "train": self.train.model_dump(),
            "seed": self.seeds if len(self.seeds) > 1 else self.seeds[0],
            "metrics": self.metrics,
            "deployment": self.deployment,
        }

    @property
    def key(self) -> str:
        """Equal for two combinations that learn the same thing from the same place."""
        learning = self.train.model_dump(exclude=set(MECHANICAL))
        return digest(self.resolved | {"train": learning, "metrics": None, "deployment": None})

    @property
    def method_key(self) -> str:
        """Equal for two that differ only in their data and seeds."""
        return replace(self, data={}, seeds=[0]).key


def _changed(values: Raw, defaults: Raw) -> Raw:
    return {key: value for key, value in values.items() if key not in defaults or value != defaults[key]}


def _options_set(registry: Registry, resolved: Raw) -> Raw:
    """Of a `concat`'s parts too, so that a new option changes no id."""
    if resolved["name"] == "concat" and registry is backbones:
        return {"of": [[part["name"], _options_set(registry, part)] for part in resolved["of"]]}
    return _changed(resolved, registry.defaults(resolved["name"]) | {"name": resolved["name"]})


def _training_defaults(recipe: Recipe, task: LearningTask, network: Any, head: Any) -> Raw:
    own = dict(head.frozen_training) if recipe.train.frozen else {**FINE_TUNING, **network.fine_tuning}
    return own | dict(task.training) | ({"choose_resolution": False} if recipe.cleanup.slow_down != 1 else {})


def _normalizes(recipe: Recipe) -> bool:
    """By default every model does, but for the one that exports to transformers, whose pipeline would not."""
    backbone = recipe.backbone if isinstance(recipe.backbone, str) else recipe.backbone.get("name")
    last_layer = isinstance(recipe.head, dict) and recipe.head.get("depths") == "last"
    return not (backbone == "ast" and last_layer)


def _with_defaults(recipe: Recipe, task: LearningTask) -> Recipe:
    """`auto` leaves the backbone to the task, as does a recipe that names none."""
    defaults = {"backbone": "auto", "head": "linear", **task.defaults}
    given = {key: getattr(recipe, key) for key in defaults if key in recipe.model_fields_set}
    if isinstance(asked := given.get("backbone"), dict) and (folder := saved_weights(asked)):
        from zoo.models.loading import backbone_to_go_on_from

        given["backbone"], cleanup = backbone_to_go_on_from(folder, asked)
        given["cleanup"] = cleanup.model_copy(update=recipe.cleanup.model_dump(exclude_unset=True))
    elif "normalize" not in recipe.cleanup.model_fields_set:
        given["cleanup"] = recipe.cleanup.model_copy(update={"normalize": _normalizes(recipe)})
    for key in ("backbone", "head"):
        if isinstance(given.get(key), dict):
            given[key] = {"name": defaults[key]} | given[key]
    recipe = recipe.model_copy(update=defaults | {key: value for key, value in given.items() if value != "auto"})
    if isinstance(recipe.backbone, dict) and recipe.backbone["name"] == "auto":
        for key in recipe.backbone.keys() - {"name", "of"}:
            raise ZooError(f"backbone.{key}: name the backbone that it is for too, as in backbone=yamnet.")
    return recipe


def _identifier(
    one: Combination, defaults: TrainSettings, cleanup: Cleanup, name_the_data: bool, has_default_augment: bool
) -> str:
    """The components' names, and a hash of every other setting that is not at its default."""
    backbone, head, augment = (one.parts[key] for key in ("backbone", "head", "augment"))
    words = [backbone["name"], head["name"]]
    if not one.augments_for_tuning:
        words += [spec["name"] for spec in augment] or ["unaugmented"] * has_default_augment
    words += [] if one.train.frozen else ["tuned" if one.train.unfreeze == "all" else f"top{one.train.unfreeze}"]
    words += [one.data["name"]] * name_the_data + [f"seed{one.seeds[0]}"] * (len(one.seeds) == 1 and one.seeds != [0])
    readable = re.sub(r"[^a-z0-9_.+-]", "_", "-".join(words))[:100]
    train = _changed(one.train.model_dump(exclude={"unfreeze", *MECHANICAL}), defaults.model_dump())
    if "lr" in train and not one.train.relative_lr:  # The one follows from the other.
        train.pop("relative_lr", None)
    unnamed = [
        _options_set(backbones, backbone),
        _options_set(TASKS[one.task].heads, head),
        *(_options_set(augmentations, spec) for spec in augment),
        train,
        one.split.model_dump(exclude_defaults=True),
        name_the_data and _options_set(datasets, one.data),
        len(one.seeds) > 1 and one.seeds,
        _changed(one.parts["cleanup"], cleanup.model_dump()),
        readable != "-".join(words) and words,
    ]
    return f"{readable}-{digest(unnamed)[:6]}" if any(unnamed) else readable


def _combination(recipe: Recipe, task_name: str, name_the_data: bool) -> Combination:
    task = TASKS[task_name]
    task.check(recipe := _with_defaults(recipe, task))
    backbone, head = backbones.resolve(recipe.backbone), task.heads.resolve(recipe.head)
    network, top = backbones.component(backbone["name"]), task.heads.component(head["name"])
    backbone = network.checked(backbone, top.needs_with(head), recipe.train.frozen, recipe.train.device)
    for_tuning = []
    if not (recipe.train.frozen or "augment" in task.defaults):
        for_tuning = list(map(augmentations.resolve, network.augment_for_tuning(backbone)))
    augment = list(map(augmentations.resolve, recipe.augment)) if "augment" in recipe.model_fields_set else for_tuning
    for spec in augment:
        augmentations.create(spec)  # Its options may contradict each other.
    defaults = _training_defaults(recipe, task, network, top)
    given = recipe.train.model_dump(exclude_unset=True, exclude=set() if recipe.train.lr else {"lr"})
    if "slow_down" in recipe.cleanup.model_fields_set or saved_weights(backbone):
        given.setdefault("choose_resolution", False)
    if "lr" in given:  # It is then the backbone's too.
        given.setdefault("relative_lr", None)
    train = TrainSettings(**defaults | given)
    train.unfreeze = "none" if train.frozen else train.unfreeze
    if train.patience and not train.validation:
        raise ZooError("train.patience stops on validation clips, so train.validation cannot be 0.")
    seeds = list(dict.fromkeys(recipe.seed if isinstance(recipe.seed, list) else [recipe.seed]))
    parts = {"backbone": backbone, "head": head, "augment": augment, "cleanup": recipe.cleanup.model_dump()}
    metrics = [named(spec, "metric") for spec in recipe.metrics]
    one = Combination(
        "", task_name, named(recipe.data, "data"), recipe.split, parts, train, seeds, metrics, recipe.deployment
    )
    one.track = recipe.track
    one.augments_for_tuning = bool(for_tuning) and augment == for_tuning
    one.id = _identifier(
        one, TrainSettings(**defaults), Cleanup(normalize=_normalizes(recipe)), name_the_data, bool(for_tuning)
    )
    return one


def _only_names(key: str, value: Any) -> bool:
    shown = key in ("data", "backbone", "head", "augment", "seed", "train.unfreeze")
    return shown and not any(isinstance(part, dict) for part in (value if isinstance(value, list) else [value]))


def _check_nested(candidates: Sequence[Combination]) -> None:
    if len({digest(one.data, one.split.model_dump(), one.seeds, one.task) for one in candidates}) > 1:
        raise ZooError("select: nested compares on the same clips, so the grid cannot vary data, task, split or seed.")
    detectors = [one for one in candidates if one.task == "detect"]
    if len({(one.parts["cleanup"]["slow_down"], one.train.choose_resolution) for one in detectors}) > 1:
        raise ZooError("select: nested compares detectors on the same windows, so it cannot vary cleanup.slow_down.")
    if any(not one.train.validation for one in candidates):
        raise ZooError("select: nested chooses on validation clips, so train.validation cannot be 0.")


def combinations(
    grid: Grid, task_of: Callable[[Recipe], str] = lambda one: one.task or "classify"
) -> list[Combination]:
    """Each distinct combination, with its options checked. This imports the backbones' and heads' modules."""
    several_datasets = len({digest(recipe.data) for recipe in grid.recipes}) > 1
    resolved = [_combination(recipe, task_of(recipe), several_datasets) for recipe in grid.recipes]
    for one, point in zip(resolved, grid.points, strict=True):
        one.varied = {key: value for key, value in point.items() if not _only_names(key, value)}
    firsts: dict[str, Combination] = {}
    distinct = [one for one in resolved if firsts.setdefault(digest(one.resolved), one) is one]
    if grid.nested:
        _check_nested(distinct)
    uses = Counter(one.id for one in distinct)
    for one in distinct:
        if uses[one.id] > 1:  # They differ only in how the work is done.
            one.id += f"-{digest(one.resolved)[:6]}"
    return distinct
