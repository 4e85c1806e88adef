"""Where a process does its jobs: one combination and seed's networks at a time, and the meter for them."""

import gc
import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from zoo import __version__
from zoo.evaluation.cost import Cost, Meter, settled_ram_mib
from zoo.models.device import pick_device
from zoo.models.hearing import clips_per_group
from zoo.parallel import chunks
from zoo.runner.jobs import Job
from zoo.runner.plan import Experiment
from zoo.store.digest import digest
from zoo.training.features import Item
from zoo.training.keys import code_digest
from zoo.training.ledger import Costs
from zoo.training.supply import Supply
from zoo.training.team import ALONE, Team
from zoo.training.trainer import Trainer


@dataclass(frozen=True)
class Parcel:
    """Clips for one part of a backbone to hear, by their cache keys."""

    part: int
    items: dict[str, Item]


class Bench:
    trainer: Trainer
    meter: Meter

    def __init__(self, team: Team = ALONE) -> None:
        self.team, self._idle_mib, self._used = team, settled_ram_mib(), False
        self.holds = ""  # The fingerprint of what is set up.

    def clear(self) -> None:
        self.holds = ""
        vars(self).pop("trainer", None)

    def set_up(self, experiment: Experiment, seed: int, device: str | None = None) -> Cost:
        """`device` replaces the recipe's, for a process that only hands out the work."""
        self.clear()
        if self._used:
            gc.collect()  # The last networks may be held in reference cycles.
        combination, self._used = experiment.combination, True
        settings = combination.train.model_copy(update={"device": device or combination.train.device})
        kind = pick_device(settings.device).type
        accelerator = None if kind == "cpu" else getattr(torch, kind)
        if accelerator:
            accelerator.empty_cache()
        self.meter = Meter(max(0, settled_ram_mib() - self._idle_mib), accelerator)
        with self.meter.measuring() as cost:
            supply = Supply(experiment.corpus, combination.parts, settings, seed)
            self.trainer = Trainer(supply, combination.parts["head"], self.team)
        networks = [part for backbone in supply.backbone.parts for part in (backbone, backbone.front)]
        code = __version__, code_digest(*networks, self.trainer.head_class, *supply.pipeline.steps)
        self.holds = digest(combination.key, experiment.corpus.digest, supply.backbone.weights_digest, code)
        return cost

    def wanted(self, job: Job, counted: set[str]) -> list[Parcel]:
        """The features of `job` whose keys are not yet among the `counted`, which they then join."""
        items, parcels = self.trainer.supply.wanted(job.fold), []
        for part, bank in enumerate(self.trainer.supply.bank.parts):
            parcels.append(Parcel(part, {key: item for item in items if (key := bank.key(item)) not in counted}))
            counted.update(parcels[-1].items)
        return parcels

    def divided(self, parcel: Parcel, most: int) -> list[Parcel]:
        """Up to `most` parcels, cut between groups, so that on any device each clip is heard in its usual batch."""
        group = clips_per_group(self.trainer.supply.backbone.parts[parcel.part], "cuda")
        size = group * max(1, math.ceil(len(parcel.items) / (most * group)))
        return [Parcel(parcel.part, dict(some)) for some in chunks(parcel.items.items(), size)]

    def listen(self, job: Job, parcels: Iterable[Parcel]) -> Costs:
        supply, needs, costs = self.trainer.supply, self.trainer.head_class.needs, Costs()
        supply.fit_window(job.fold.train)
        for parcel in parcels:
            costs |= supply.bank.parts[parcel.part].listen(list(parcel.items.values()), needs, self.meter)
        return costs
