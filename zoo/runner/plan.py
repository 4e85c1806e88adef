"""All that is settled before any training: the combinations, their audited data and their splits."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from zoo.audio.cleanup import Cleanup
from zoo.config.combination import Combination, combinations
from zoo.config.recipe import Grid, Recipe
from zoo.config.task import TASKS, LearningTask
from zoo.data.audit.backgrounds import Backgrounds, audit_backgrounds
from zoo.data.audit.corpus import Corpus, audit
from zoo.data.audit.frequency_range import out_of_range
from zoo.data.audit.scan import Scan
from zoo.data.clips import Dataset
from zoo.data.sources import load_dataset
from zoo.data.splits import NO_ROWS, Fold, Protocol
from zoo.errors import Finding
from zoo.evaluation.extras import load_extra
from zoo.models.device import pick_device
from zoo.progress import warn
from zoo.registry import backbones, datasets, named
from zoo.runner.lineage import warm_start
from zoo.store.digest import digest
from zoo.store.places import provided
from zoo.store.training_clips import TrainingClip
from zoo.store.weights import local_weights


@dataclass
class Experiment:
    """The `protocol` splits the `corpus`. Its `examples` are what a model learns from: its clips or their windows."""

    combination: Combination
    corpus: Corpus
    protocol: Protocol
    examples: Corpus
    backgrounds: dict[str, Backgrounds] = field(default_factory=dict)  # By their folders.
    inherited: list[TrainingClip] = field(default_factory=list)  # What a saved model's backbone has learnt from.

    @property
    def id(self) -> str:
        return self.combination.id

    @property
    def task(self) -> LearningTask:
        return TASKS[self.combination.task]

    @property
    def head_class(self) -> Any:
        return self.task.heads.component(self.combination.parts["head"]["name"])

    @cached_property
    def folds_to_fit(self) -> list[Fold]:
        """Of the examples. After cross-validation, the model that is saved learns from them all."""
        folds = self.protocol.folds
        folds = folds + [Fold("all", np.arange(len(self.corpus.audio_info)), NO_ROWS)] * (len(folds) > 1)
        return [Fold(f.name, *map(self.examples.rows_within, (f.train, f.test, f.validation))) for f in folds]

    @property
    def warnings(self) -> list[Finding]:
        backbone, slow_down = self.combination.parts["backbone"], self.combination.parts["cleanup"]["slow_down"]
        highest_hz = backbones.component(backbone["name"]).range_hz(backbone)
        too_high = out_of_range(self.corpus, backbone["name"], highest_hz, slow_down)
        of_backgrounds = [warning for found in self.backgrounds.values() for warning in found.warnings]
        return [*self.protocol.warnings, *self.corpus.dataset.warnings, *too_high, *of_backgrounds]


def _load(recipe: Recipe, grid: Grid) -> Dataset:
    return load_dataset(named(recipe.data, "data"), recipe.task, grid.objects)


def _is_local(spec: dict[str, Any]) -> bool:
    """Whether it needs no download. A dataset that the user has registered may be for either task."""
    if spec["name"] == "concat":
        return all(map(_is_local, spec["of"]))
    return bool(spec.get("path") or provided("ZOO_DATA_DIR", spec["name"]) or not datasets.is_built_in(spec["name"]))


def check_resources(combination: Combination) -> None:
    """Raises if this machine lacks a device, local weights or a metric."""
    pick_device(combination.train.device)
    backbone = combination.parts["backbone"]
    for part in backbone.get("of", [backbone]) if backbone["name"] != "auto" else ():  # It skips what is absent.
        local_weights(part.get("weights", "none"))
    for spec in combination.metrics:
        load_extra(spec)


def plan(grid: Grid) -> list[Experiment]:
    # The data may decide the task. Nothing is downloaded for a recipe that may yet be refused.
    sources = {digest(recipe.data, recipe.task): recipe for recipe in grid.recipes}
    loaded = {key: _load(one, grid) for key, one in sources.items() if _is_local(named(one.data, "data"))}

    def task_of(recipe: Recipe) -> str:
        dataset = loaded.get(digest(recipe.data, recipe.task))
        return dataset.task if dataset else recipe.task or "classify"

    # Checking a neural head's options imports torch, and audio that is at hand is decoded meanwhile.
    first = next(iter(loaded), "")
    with Scan(loaded[first]) if first else nullcontext() as early:
        resolved = combinations(grid, task_of)
        audited = {first: audit(early.dataset, early)} if early else {}
    audited |= {key: audit(loaded.get(key) or _load(one, grid)) for key, one in sources.items() if key not in audited}
    corpora = {digest(sources[key].data, corpus.dataset.task): corpus for key, corpus in audited.items()}
    protocols, examples, planned = dict[str, tuple[Corpus, Protocol]](), dict[str, Corpus](), []
    backgrounds: dict[tuple[str, str], Backgrounds] = {}
    for one in resolved:
        task, key = TASKS[one.task], digest(one.data, one.task, one.split.model_dump())
        if key not in protocols:
            protocols[key] = task.split(corpora[digest(one.data, one.task)], one.split)
        if (cleaned := digest(key, one.parts["cleanup"])) not in examples:
            examples[cleaned] = task.examples(protocols[key][0], Cleanup(**one.parts["cleanup"]))
        (corpus, protocol), folders = (
            protocols[key],
            [s["path"] for s in one.parts["augment"] if s["name"] == "background"],
        )
        backgrounds |= {(key, f): audit_backgrounds(Path(f), corpus) for f in folders if (key, f) not in backgrounds}
        protocol, inherited = warm_start(one.parts["backbone"], corpus, protocol)
        own = {folder: backgrounds[key, folder] for folder in folders}
        planned.append(Experiment(one, corpus, protocol, examples[cleaned], own, inherited))
    for warning in dict.fromkeys(warning for experiment in planned for warning in experiment.warnings):
        warn(warning)
    return planned
