"""All that is settled before any training: the combinations, their audited data and their splits."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.config.combination import Combination, combinations
from zoo.config.recipe import Grid
from zoo.data.audit import Corpus, audit, out_of_range
from zoo.data.clips import Dataset
from zoo.data.hub import from_hugging_face
from zoo.data.scan import Scan
from zoo.data.splits import NO_ROWS, Fold, Protocol, for_training, make_protocol
from zoo.evaluation.extras import load_extra
from zoo.progress import warn
from zoo.registry import backbones, datasets
from zoo.store.digest import digest
from zoo.store.places import provided
from zoo.store.weights import local_weights


@dataclass
class Experiment:
    combination: Combination
    corpus: Corpus
    protocol: Protocol

    @property
    def id(self) -> str:
        return self.combination.id

    @property
    def folds_to_fit(self) -> list[Fold]:
        """After cross-validation, the model that is saved learns from every clip."""
        folds = self.protocol.folds
        return folds + [Fold("all", np.arange(len(self.corpus.facts)), NO_ROWS)] * (len(folds) > 1)

    @property
    def warnings(self) -> list[str]:
        backbone, slow_down = self.combination.parts["backbone"], self.combination.parts["cleanup"]["slow_down"]
        highest_hz = backbones.component(backbone["name"]).range_hz(backbone)
        too_high = out_of_range(self.corpus, backbone["name"], highest_hz, slow_down)
        return [*self.protocol.warnings, *self.corpus.dataset.warnings, *too_high]


def _load(spec: dict[str, Any], grid: Grid) -> Dataset:
    if spec.get("hub") in grid.objects:
        options = {key: value for key, value in spec.items() if key not in ("name", "hub", "config", "revision")}
        return from_hugging_face(grid.objects[spec["hub"]], spec["hub"], **options)
    return datasets.create(spec)


def check_resources(combination: Combination) -> None:
    """Raises if this machine lacks a device, local weights or a metric."""
    from zoo.models.device import pick_device

    pick_device(combination.train.device)
    backbone = combination.parts["backbone"]
    for part in backbone.get("of", [backbone]) if backbone["name"] != "auto" else ():  # It skips what is absent.
        local_weights(part.get("weights", "none"))
    for spec in combination.metrics:
        load_extra(spec)


def plan(grid: Grid) -> list[Experiment]:
    specs: dict[str, Any] = {digest(recipe.data): recipe.data for recipe in grid.recipes}
    # Checking the networks' options means importing torch. Audio that is at hand is decoded meanwhile, but nothing is
    # downloaded for a recipe that may yet be refused.
    key, first = next(iter(specs.items()))
    at_hand = first.get("path") or provided("ZOO_DATA_DIR", first["name"])
    with Scan(_load(first, grid)) if at_hand else nullcontext() as early:
        resolved = combinations(grid)
        corpora = {key: audit(early.dataset, early)} if early else {}
    corpora |= {key: audit(_load(spec, grid)) for key, spec in specs.items() if key not in corpora}
    protocols: dict[str, tuple[Corpus, Protocol]] = {}
    planned = []
    for one in resolved:
        corpus, key = corpora[digest(one.data)], digest(one.data, one.split.model_dump())
        if key not in protocols:
            protocols[key] = for_training(corpus, protocol := make_protocol(corpus, one.split)), protocol
        planned.append(Experiment(one, *protocols[key]))
    for warning in dict.fromkeys(warning for experiment in planned for warning in experiment.warnings):
        warn(warning)
    return planned
