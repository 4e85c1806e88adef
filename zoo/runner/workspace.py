"""What a process holds while it does tasks: one experiment and seed's backbones at a time."""

import gc
import socket
from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name

from zoo import __version__
from zoo.audio.cleanup import Cleanup
from zoo.augment.pipeline import Pipeline
from zoo.errors import ZooError
from zoo.evaluation.cost import Meter, settled_ram_mib
from zoo.models.backbones.several import Candidates
from zoo.models.device import accelerator, pick_device
from zoo.models.spec import BackboneSpec, describe_parts
from zoo.runner.plan import Experiment, FoldToFit
from zoo.store.digest import code_digest, digest, package_digest
from zoo.training.cache import limit_bytes
from zoo.training.features import FEATURE_CODE, FeatureSource, FeatureStore
from zoo.training.process_group import ALONE, ProcessGroup
from zoo.training.settings import FINE_TUNING, TrainSettings
from zoo.training.trainer import Trainer

TRAINING_CODE = (
    *FEATURE_CODE,
    "augment",
    "training",
    "evaluation",
    "data/splits.py",
    "data/recordings.py",
    "runner/plan.py",
    "runner/tasks.py",
)


class Workspace:
    """`device` replaces the recipe's, for a process that only plans the work. Loading builds no built-in network.

    `specs` are the backbone, those that it joins, or the candidates of `auto`, by name. `fingerprint` covers the
    settings, audio, labels, weights and code: all that a result depends on.
    """

    experiment: Experiment
    specs: dict[str, BackboneSpec]
    source: FeatureSource
    meter: Meter
    fingerprint: str

    def __init__(self, processes: ProcessGroup = ALONE, device: str | None = None) -> None:
        self.processes, self._device, self._idle_mib = processes, device, settled_ram_mib()
        self._loaded: tuple[str, int] | None = None

    def load(self, experiment: Experiment, seed: int, accelerated: bool, expected: str | None = None) -> "Workspace":
        """`accelerated` is whether the tasks get a GPU. Raises unless this process finds the `expected` fingerprint."""
        if self._loaded != (experiment.id, seed):
            self._loaded = None
            if vars(self).pop("source", None):
                gc.collect()  # The last networks may be held in reference cycles.
            self._describe(experiment, seed, accelerated)
            self._loaded = experiment.id, seed
        if expected not in (None, self.fingerprint):
            raise ZooError(f"The node {socket.gethostname()} has other weights or code than the one that leads.")
        return self

    def _describe(self, experiment: Experiment, seed: int, accelerated: bool) -> None:
        parts, settings = experiment.combination.parts, experiment.combination.train
        device = pick_device(self._device or (settings.device if accelerated else "cpu"))
        if library := accelerator(device):
            library.empty_cache()
        self.experiment, self.meter = experiment, Meter(max(0, settled_ram_mib() - self._idle_mib), library)
        if parts["backbone"]["name"] == "auto":
            self.specs = Candidates(parts["backbone"]["of"], seed)
        else:
            self.specs = {str(index): spec for index, spec in enumerate(describe_parts(parts["backbone"], seed))}
        self.source = FeatureSource(
            corpus=experiment.final_examples,
            cleanup=Cleanup(**parts["cleanup"]),
            augment=parts["augment"],
            frozen_augment=[] if experiment.combination.augments_for_tuning else parts["augment"],
            backgrounds=experiment.backgrounds,
            seed=seed,
            device=device,
            in_torch=accelerated or settings.has_frozen_blocks,
        )
        pipeline = Pipeline(parts["augment"])
        # Augmentation is drawn once with a cached prefix and in each epoch without, and the cache's size decides.
        room = limit_bytes() if pipeline.changes_input and settings.has_frozen_blocks else None
        code = __version__, package_digest(*TRAINING_CODE), code_digest(experiment.head_class, *pipeline.steps)
        backgrounds = [one.identity.digest for found in experiment.backgrounds.values() for one in found.recordings]
        weights = [spec.weights_key for spec in self.specs.values()]
        self.fingerprint = digest(
            experiment.combination.key, experiment.corpus.digest, backgrounds, weights, code, room
        )

    def store(self, backbones: Sequence[str], fold: FoldToFit) -> FeatureStore:
        specs, settings = [self.specs[name] for name in backbones], self.experiment.combination.train
        if settings.lr is None:  # For `auto`, the rates are those of the backbone that it chose.
            own = TrainSettings(**{**FINE_TUNING, **specs[0].fine_tuning})
            rates = {"lr": own.lr, "relative_lr": settings.relative_lr or own.relative_lr}
            settings = settings.model_copy(update=rates)
        cleanup = self.source.cleanup.model_copy(update={"slow_down": fold.slow_down})
        source = replace(self.source, corpus=self.experiment.examples[fold.slow_down], cleanup=cleanup)
        return FeatureStore(source, specs, settings, fold.train)

    def trainer(self, backbones: Sequence[str], fold: FoldToFit) -> Trainer:
        head = self.experiment.combination.parts["head"]
        return resolve_name(self.experiment.task.trainer)(self.store(backbones, fold), head, self.processes)
