"""The kinds of work in a run, as plain data, each with the method that does it.

A task's result is one file, written atomically, so any process can do it and a rerun skips it.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.splits import Rows
from zoo.errors import ZooError
from zoo.evaluation.cost import Cost
from zoo.models.device import device_name, keeping_random_state
from zoo.progress import duration, say
from zoo.runner.plan import Experiment, FoldToFit
from zoo.runner.results.fold import FitSummary, FoldResult
from zoo.runner.tracking import tracked
from zoo.runner.workspace import Workspace
from zoo.store.atomic import DAMAGED_ARRAYS, write_json
from zoo.store.saved import is_whole, read_json
from zoo.training.choice import Choice, Comparison
from zoo.training.trainer import Trainer
from zoo.training.views import Item


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """`experiment` is an id. `fingerprint` is its workspace's, and `backbones` are names there.

    `after` are the results that must come first.
    """

    experiment: str
    seed: int
    accelerated: bool
    fingerprint: str
    fold: FoldToFit
    backbones: tuple[str, ...]
    result: Path
    after: frozenset[Path] = frozenset()

    def run(self, workspace: Workspace) -> None:
        """In a workspace that has loaded the task's experiment."""
        raise NotImplementedError

    def is_shared(self, experiment: Experiment) -> bool:
        """Whether all the processes of a launcher take part in it."""
        return False

    def context(self) -> dict[str, Any]:
        """What another task for the same fold has in common with it."""
        return {name: getattr(self, name) for name in ("experiment", "seed", "accelerated", "fingerprint", "fold")}


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtractShard(Task):
    """Some clips' features, from one backbone. They go to the cache, and the result is their cost."""

    items: list[Item]
    kinds: set[str]

    def is_shared(self, experiment: Experiment) -> bool:
        return True

    def run(self, workspace: Workspace) -> None:
        with workspace.meter.measuring() as cost:
            workspace.store(self.backbones, self.fold).fill(0, workspace.processes.shard(self.items), self.kinds)
            workspace.processes.gather(None)
        if workspace.processes.is_main:
            write_json(self.result, {"cost": asdict(cost)})


@dataclass(frozen=True, eq=False, kw_only=True)
class CompareBackbones(Task):
    """One round of `auto`'s choice, on some of the fold's training `clips`."""

    clips: Rows

    def comparison(self) -> Comparison | None:
        """None until the task has been done."""
        with suppress(ZooError, KeyError, TypeError):
            return Comparison(**read_json(self.result)["comparison"])
        return None

    def run(self, workspace: Workspace) -> None:
        with workspace.meter.measuring() as cost:
            trainer: Any = workspace.trainer(self.backbones, self.fold)
            comparison = trainer.compare(self.backbones, self.clips)
        write_json(self.result, {"cost": asdict(cost), "comparison": asdict(comparison)})


class CostShare(NamedTuple):
    """The `share` of another task's work that a fit is the first in its experiment to use."""

    result: Path
    share: float = 1.0
    own: bool = True  # Otherwise an earlier experiment counts its cost too.


@dataclass(frozen=True, eq=False, kw_only=True)
class FitFold(Task):
    """It is saved at `model`, if given.

    A final model has no held-out clips, and is `calibrated_by` those of the folds that have its backbone.
    """

    title: str
    model: Path | None
    calibrated_by: tuple[Path, ...] = ()
    choice: Choice | None = None
    uses: tuple[CostShare, ...] = ()
    cache_hit: bool = False  # Whether it uses features from an earlier run.
    estimate: tuple[int, int] | None = None  # The examples that the experiment has left, and the experiments after it.

    @property
    def done(self) -> bool:
        try:
            FoldResult.read(self.result)
        except DAMAGED_ARRAYS:
            return False
        return self.model is None or is_whole(self.model)

    def is_shared(self, experiment: Experiment) -> bool:
        return not experiment.combination.train.frozen

    def _say_estimate(self, trainer: Trainer, examples: int, later: int) -> None:
        from zoo.training.setup import seconds_per_clip

        seconds = seconds_per_clip(trainer, self.fold.train) * examples / trainer.processes.size
        rest = f" If the {later} after it are alike, {duration(seconds * (later + 1))} in all." if later else ""
        time = f"{'at most about' if trainer.settings.validation else 'about'} {duration(seconds)}"
        say(f"Estimate: fine-tuning {self.experiment} takes {time} on {trainer.store.device}.{rest}")

    def run(self, workspace: Workspace) -> None:
        with keeping_random_state(workspace.source.device):
            trainer = workspace.trainer(self.backbones, self.fold)
            if self.estimate and trainer.processes.is_main:
                self._say_estimate(trainer, *self.estimate)
            self._fit(trainer, workspace)

    def _fit(self, trainer: Trainer, workspace: Workspace) -> None:
        checkpoints, processes = self.result.with_suffix(".checkpoints"), trainer.processes
        chosen = " + ".join(self.choice.names) if self.choice else None
        folds = [FoldResult.read(path).summary for path in self.calibrated_by]
        alike = [one.calibration for one in folds if one.chosen == chosen]
        curves = f"{self.experiment}/seed {self.seed}, fold {self.result.stem}"
        trackers = workspace.experiment.combination.track if processes.is_main else ()
        with workspace.meter.measuring() as cost, tracked(trackers, self.result.parents[4], curves) as log:
            fitted = trainer.fit(self.fold, checkpoints, self.title, alike, log)
            if fitted is None:
                return
            predictions = fitted.trainer.predict(fitted.model, self.fold.test) if len(self.fold.test) else {}
            if self.model:
                fitted.trainer.complete(fitted, self.fold.train)
                fitted.model.save(self.model)
        fitted.trainer.store.discard_if_tuned()
        cost.wall_s += fitted.resumed_s
        shared_s, device = _add_costs(cost, self.uses), device_name(trainer.store.device)
        summary = FitSummary(
            calibration=fitted.calibration,
            window_s=fitted.model.config.window_s,
            cached_views=trainer.store.cached_views,
            history=fitted.history,
            cost=cost,
            cache_hit=self.cache_hit,
            shared_s=shared_s,
            device=device if processes.size == 1 else f"{processes.size} x {device}",
            backbone_licence=fitted.model.licence,
            base_models=[one.encoder.hub_id for one in fitted.model.extractors if one.encoder.hub_id],
            warnings=(self.choice.warnings if self.choice else []) + fitted.warnings,
            chosen=chosen,
            reason=self.choice.reason if self.choice else None,
        )
        FoldResult(predictions, fitted.inner, fitted.inner_loss, summary).write(self.result)
        shutil.rmtree(checkpoints, ignore_errors=True)


def _add_costs(cost: Cost, uses: Sequence[CostShare]) -> float:
    """Returns the seconds of them that an earlier experiment counts too."""
    shared_s = 0.0
    for use in uses:
        if use.result.exists():  # Otherwise it failed, and the fit computed the features for itself.
            whole = Cost(**read_json(use.result)["cost"])
            cost.add(replace(whole, wall_s=whole.wall_s * use.share))
            shared_s += 0 if use.own else whole.wall_s * use.share
    return shared_s


@dataclass(frozen=True)
class WaitFor:
    """The plan cannot go on until the tasks with these results have ended."""

    results: frozenset[Path]


@dataclass(eq=False)
class ExperimentDone:
    """Follows an experiment's last task. `results` are each seed's files."""

    experiment: Experiment
    results: list[list[Path]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    worked: bool = False  # Whether it had any task left.
    error: Exception | None = None


Step = Task | WaitFor | ExperimentDone
