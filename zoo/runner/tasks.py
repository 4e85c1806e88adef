"""The two kinds of work in a run, as plain data, and the function that does each.

A task's result is one file, written atomically, so any process can do it and a rerun skips it.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from zoo.data.splits import Fold
from zoo.evaluation.cost import Cost
from zoo.progress import duration, say
from zoo.runner.plan import Experiment
from zoo.runner.results.fold import FitSummary, FoldResult
from zoo.runner.tracking import tracked
from zoo.runner.workspace import Workspace
from zoo.store.atomic import DAMAGED_ARRAYS, write_json
from zoo.store.saved import is_whole, read_json
from zoo.training.features import Item
from zoo.training.trainer import Trainer


@dataclass(frozen=True, eq=False)
class Task:
    """`experiment` is an id, and `fingerprint` its workspace's. `after` are the results that must come first."""

    experiment: str
    seed: int
    fingerprint: str
    fold: Fold
    result: Path
    after: frozenset[Path]


@dataclass(frozen=True, eq=False)
class ExtractShard(Task):
    """Some clips' features, from one of the backbone's parts. They go to the cache, and the result is their cost."""

    part: int
    batches: list[dict[str, Item]]
    kinds: set[str]


class ShardUse(NamedTuple):
    """The `share` of a shard's clips that a fit is the first in its experiment to use."""

    result: Path
    share: float
    own: bool  # Otherwise an earlier experiment counts its cost too.


@dataclass(frozen=True, eq=False)
class FitFold(Task):
    """It is saved at `model`, if given. A final model has no held-out clips, and is `calibrated_by` the
    folds that have its backbone."""

    title: str
    model: Path | None
    calibrated_by: tuple[Path, ...] = ()
    track: tuple[str, ...] = ()
    shards: tuple[ShardUse, ...] = ()
    cache_hit: bool = False  # Whether it uses features from an earlier run.
    estimate: tuple[int, int] | None = None  # The examples that the experiment has left, and the experiments after it.

    @property
    def done(self) -> bool:
        try:
            FoldResult.read(self.result)
        except DAMAGED_ARRAYS:
            return False
        return self.model is None or is_whole(self.model)


@dataclass(eq=False)
class ExperimentDone:
    """Follows an experiment's last task. `results` are each seed's files."""

    experiment: Experiment
    results: list[list[Path]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    worked: bool = False  # Whether it had any task left.
    error: Exception | None = None


def extract_features(shard: ExtractShard, workspace: Workspace) -> None:
    store, processes = workspace.trainer.store, workspace.processes
    with workspace.meter.measuring() as cost:
        store.fill(shard.part, processes.shard(shard.batches), shard.kinds)
        processes.gather(None)
    if processes.is_main:
        write_json(shard.result, asdict(cost))


def fit_fold(task: FitFold, workspace: Workspace) -> None:
    trainer, checkpoints = workspace.trainer, task.result.with_suffix(".checkpoints")
    with workspace.meter.measuring() as choosing:
        trainer, choice = trainer.with_backbone_for(task.fold)
    if task.estimate and trainer.processes.is_main:
        _estimate(task, trainer, *task.estimate)
    chosen = {"chosen": " + ".join(choice.names), "reason": choice.reason} if choice else {}
    folds = [FoldResult.read(path).summary for path in task.calibrated_by]
    alike = [one.calibration for one in folds if one.chosen == chosen.get("chosen")]
    curves = f"{task.experiment}/seed {task.seed}, fold {task.result.stem}"
    trackers = task.track if trainer.processes.is_main else ()
    with workspace.meter.measuring() as cost, tracked(trackers, task.result.parents[4], curves) as log:
        fitted = trainer.fit(task.fold, checkpoints, task.title, alike, log)
        predictions = trainer.predict(fitted.model, task.fold.test) if len(task.fold.test) else {}
        if task.model:
            trainer.complete(fitted, task.fold.train)
        if not trainer.processes.is_main:
            return
        if task.model:
            fitted.model.save(task.model)
    cost.add(replace(choosing, wall_s=choosing.wall_s + fitted.resumed_s))
    summary = FitSummary(
        calibration=fitted.calibration,
        window_s=fitted.model.config.window_s,
        cached_views=trainer.store.views,
        history=fitted.history,
        shared_s=_add_shards(cost, task.shards),
        cost=cost,
        cache_hit=task.cache_hit,
        device=trainer.device_name,
        warnings=(choice.warnings if choice else []) + fitted.warnings,
        **trainer.store.backbone.origin,
        **chosen,
    )
    FoldResult(predictions, fitted.inner, fitted.inner_loss, summary).write(task.result)
    shutil.rmtree(checkpoints, ignore_errors=True)


FUNCTIONS: dict[type[Task], Callable[[Any, Workspace], None]] = {ExtractShard: extract_features, FitFold: fit_fold}


def execute(task: Task, workspace: Workspace) -> None:
    """In a workspace that has loaded the task's experiment."""
    workspace.trainer.store.fit_window(task.fold.train)
    device = workspace.trainer.store.device
    # Training seeds torch, which must not show in the caller's own random numbers.
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if on_cpu else [device], device_type="cuda" if on_cpu else device.type):
        FUNCTIONS[type(task)](task, workspace)


def _add_shards(cost: Cost, uses: Sequence[ShardUse]) -> float:
    """Returns the seconds of them that an earlier experiment counts too."""
    shared_s = 0.0
    for use in uses:
        if use.result.exists():  # Otherwise it failed, and the fit computed the features for itself.
            whole = Cost(**read_json(use.result))
            cost.add(replace(whole, wall_s=whole.wall_s * use.share))
            shared_s += 0 if use.own else whole.wall_s * use.share
    return shared_s


def _estimate(task: FitFold, trainer: Trainer, examples: int, after: int) -> None:
    seconds = trainer.seconds_per_clip(task.fold.train) * examples / trainer.processes.size
    rest = f" If the {after} after it are alike, {duration(seconds * (after + 1))} in all." if after else ""
    bound = "at most about" if trainer.settings.patience else "about"
    say(f"Estimate: fine-tuning {task.experiment} takes {bound} {duration(seconds)} on {trainer.store.device}.{rest}")
