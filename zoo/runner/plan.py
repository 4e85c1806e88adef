"""All that is settled before any training: the combinations, their audited data and their splits."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo.config.combination import Combination, combinations
from zoo.config.recipe import Grid, Recipe
from zoo.config.task import TASKS, LearningTask
from zoo.data.audit.backgrounds import Backgrounds, audit_backgrounds
from zoo.data.audit.corpus import Corpus, audit
from zoo.data.audit.frequency_range import out_of_range
from zoo.data.audit.scan import Scan
from zoo.data.clips import Dataset
from zoo.data.recordings import slow_down_for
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
from zoo.store.saved import Needs
from zoo.store.training_clips import TrainingClip
from zoo.store.weights import local_weights


@dataclass(frozen=True)
class FoldToFit(Fold):
    """Its rows are those of the experiment's examples at this `slow_down`."""

    slow_down: float = 1.0


@dataclass
class Experiment:
    """The `protocol` splits the `corpus`. `examples` are what a model learns from: its clips or their windows.

    A detector's folds may each choose their own `cleanup.slow_down`, so there are examples for each such factor.
    """

    combination: Combination
    corpus: Corpus
    protocol: Protocol
    examples: dict[float, Corpus]
    folds_to_fit: list[FoldToFit]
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

    @property
    def needs(self) -> Needs:
        """The features that its head takes."""
        return self.head_class.needs_with(self.combination.parts["head"])

    @property
    def final_examples(self) -> Corpus:
        """Those of the model that is saved."""
        return self.examples[self.folds_to_fit[-1].slow_down]

    @property
    def warnings(self) -> list[Finding]:
        backbone, slow_down = self.combination.parts["backbone"], self.folds_to_fit[-1].slow_down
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


def _folds_to_fit(
    one: Combination, corpus: Corpus, protocol: Protocol, examples: dict[float, Corpus]
) -> list[FoldToFit]:
    """After cross-validation, the model that is saved learns from all the clips. Adds the `examples` that they need."""
    final = [Fold("all", np.arange(len(corpus.audio_info)), NO_ROWS)] if len(protocol.folds) > 1 else []
    folds = []
    for fold in protocol.folds + final:
        slow_down = one.parts["cleanup"]["slow_down"]
        if one.train.choose_resolution:
            slow_down = slow_down_for([corpus.dataset.clips[row] for row in fold.train])
        if slow_down not in examples:
            examples[slow_down] = TASKS[one.task].examples(corpus, slow_down)
        train, test, validation = map(examples[slow_down].rows_within, (fold.train, fold.test, fold.validation))
        folds.append(FoldToFit(fold.name, train, test, validation, slow_down))
    return folds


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
    protocols, examples, planned = dict[str, tuple[Corpus, Protocol]](), dict[str, dict[float, Corpus]](), []
    backgrounds: dict[tuple[str, str], Backgrounds] = {}
    for one in resolved:
        task, key = TASKS[one.task], digest(one.data, one.task, one.split.model_dump())
        if key not in protocols:
            protocols[key] = task.split(corpora[digest(one.data, one.task)], one.split)
        corpus, protocol = protocols[key]
        folders = [spec["path"] for spec in one.parts["augment"] if spec["name"] == "background"]
        backgrounds |= {(key, f): audit_backgrounds(Path(f), corpus) for f in folders if (key, f) not in backgrounds}
        protocol, inherited = warm_start(one.parts["backbone"], corpus, protocol)
        own = {folder: backgrounds[key, folder] for folder in folders}
        shared = examples.setdefault(key, {})
        folds = _folds_to_fit(one, corpus, protocol, shared)
        used = {fold.slow_down: shared[fold.slow_down] for fold in folds}
        planned.append(Experiment(one, corpus, protocol, used, folds, own, inherited))
    for warning in dict.fromkeys(warning for experiment in planned for warning in experiment.warnings):
        warn(warning)
    return planned
