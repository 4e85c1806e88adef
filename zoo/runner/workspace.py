"""The networks that a process holds while it does tasks: one experiment and seed's at a time."""

import gc
import socket
from pkgutil import resolve_name

import torch

from zoo import __version__
from zoo.errors import ZooError
from zoo.evaluation.cost import Cost, Meter, settled_ram_mib
from zoo.models.device import pick_device
from zoo.runner.plan import Experiment
from zoo.store.digest import code_digest, digest, package_digest
from zoo.training.features import FeatureStore
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.trainer import Trainer

TRAINING_CODE = (
    "audio",
    "augment",
    "models",
    "training",
    "pooling.py",
    "evaluation",
    "data/splits.py",
    "data/recordings.py",
    "runner/tasks.py",
)


class Workspace:
    """`device` replaces the recipe's, for a process that only plans the work.

    `fingerprint` covers the settings, audio, labels, weights and code: all that a result depends on.
    """

    trainer: Trainer
    meter: Meter
    fingerprint: str
    building: Cost

    def __init__(self, processes: ProcessGroup = ALONE, device: str | None = None) -> None:
        self.processes, self._device, self._idle_mib = processes, device, settled_ram_mib()
        self._loaded: tuple[str, int] | None = None

    def load(self, experiment: Experiment, seed: int, expected: str | None = None) -> "Workspace":
        """Raises if the networks that are built here do not have the `expected` fingerprint."""
        if self._loaded != (experiment.id, seed):
            self._loaded = None
            if vars(self).pop("trainer", None):
                gc.collect()  # The last networks may be held in reference cycles.
            self._build(experiment, seed)
            self._loaded = experiment.id, seed
        if expected not in (None, self.fingerprint):
            raise ZooError(f"The node {socket.gethostname()} has other weights or code than the one that leads.")
        return self

    def _build(self, experiment: Experiment, seed: int) -> None:
        combination = experiment.combination
        settings = combination.train.model_copy(update={"device": self._device or combination.train.device})
        kind = pick_device(settings.device).type
        accelerator = None if kind == "cpu" else getattr(torch, kind)
        if accelerator:
            accelerator.empty_cache()
        self.meter = Meter(max(0, settled_ram_mib() - self._idle_mib), accelerator)
        with self.meter.measuring() as self.building:
            store = FeatureStore(experiment.examples, combination.parts, settings, seed, experiment.backgrounds)
            self.trainer = resolve_name(experiment.task.trainer)(store, combination.parts["head"], self.processes)
        networks = [part for backbone in store.backbone.parts for part in (backbone, backbone.front)]
        components = code_digest(*networks, self.trainer.head_class, *store.pipeline.steps)
        # Augmentation is drawn once with a cached prefix and in each epoch without, and the cache's size decides.
        cuts = []
        for part in store.backbone.parts if store.pipeline.changes_input and not settings.frozen else ():
            own = store.with_parts([part])
            for fold in experiment.folds_to_fit:
                own.fit_window(fold.train)
                cuts.append(own.cut)
        code = __version__, package_digest(*TRAINING_CODE), components
        backgrounds = [one.identity.digest for found in experiment.backgrounds.values() for one in found.recordings]
        self.fingerprint = digest(
            combination.key, experiment.corpus.digest, backgrounds, store.backbone.weights_digest, code, cuts
        )
