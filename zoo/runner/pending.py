"""From experiments to the tasks that an earlier run has left undone."""

import math
import uuid
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from zoo.models.backbones.several import Candidates
from zoo.parallel import chunks
from zoo.progress import say, warn
from zoo.runner.executors.local import Executor
from zoo.runner.folder import work_folder
from zoo.runner.plan import Experiment
from zoo.runner.tasks import CompareBackbones, CostShare, ExperimentDone, ExtractShard, FitFold, Step, WaitFor
from zoo.runner.workspace import Workspace
from zoo.store.digest import digest
from zoo.training.choice import Choice, Round, choosing
from zoo.training.features import FeatureStore
from zoo.training.views import Item

# A fine-tuning of fewer training examples than this is over too soon to be worth timing first.
ESTIMATE_FROM_EXAMPLES = 500
Entry = tuple[Path, bytes]  # A cache's folder, and a key there.


def pending_tasks(experiments: Sequence[Experiment], folder: Path, executor: Executor) -> Iterator[Step]:
    """Each experiment's tasks, then its `ExperimentDone`. They are listed as they are asked for."""
    planner = _Planner(executor)
    for index, experiment in enumerate(experiments):
        say(f"[{index + 1}/{len(experiments)}] {experiment.id}")
        done, own = ExperimentDone(experiment), folder.absolute() / experiment.id
        planner.start(experiment, experiments[index:])
        try:
            accelerated = executor.is_accelerated(experiment)
            for seed in experiment.combination.seeds:
                workspace = executor.workspace.load(experiment, seed, accelerated)
                if not done.results:
                    work = work_folder(own, workspace.fingerprint)
                    done.warnings = workspace.specs.warnings if isinstance(workspace.specs, Candidates) else []
                    for warning in done.warnings:
                        warn(warning)
                fits = _fits(workspace, accelerated, work / str(seed), own / "model")
                done.results.append([fit.result for fit in fits])
                undone = _undone(fits, experiment, len(experiments) - index - 1)
                done.worked |= bool(undone)
                yield from planner.tasks(undone)
        except Exception as error:  # It costs this experiment alone.
            done.error = error
        yield done


def _fits(workspace: Workspace, accelerated: bool, work: Path, model: Path) -> list[FitFold]:
    """The first seed also saves the model: the tested one if there is one fold, else one from all the clips."""
    experiment, seed = workspace.experiment, workspace.source.seed
    seeds, tested = experiment.combination.seeds, len(experiment.protocol.folds)
    folds = experiment.folds_to_fit[: None if seed == seeds[0] else tested]
    name, fits = f"{experiment.id}, seed {seed}" if len(seeds) > 1 else experiment.id, list[FitFold]()
    for index, fold in enumerate(folds):
        is_final = index == tested
        fit = FitFold(
            experiment=experiment.id,
            seed=seed,
            accelerated=accelerated,
            fingerprint=workspace.fingerprint,
            fold=fold,
            backbones=tuple(workspace.specs),
            result=work / f"{'final' if is_final else index}.npz",
            title=f"{name}, final model" if is_final else f"{name}, fold {index + 1} of {tested}",
            model=model if seed == seeds[0] and index == len(folds) - 1 else None,
            calibrated_by=tuple(earlier.result for earlier in fits) if is_final else (),
        )
        fits.append(fit)
    return fits


def _undone(fits: list[FitFold], experiment: Experiment, later: int) -> list[FitFold]:
    undone, combination = [fit for fit in fits if not fit.done], experiment.combination
    if len(undone) < len(fits):
        say(f"{experiment.id}: {len(fits) - len(undone)} of {len(fits)} fits are already done.")
    examples = sum(len(fit.fold.train) for fit in undone) * combination.train.epochs * len(combination.seeds)
    if fits[0].seed == combination.seeds[0] and not combination.train.frozen and examples >= ESTIMATE_FROM_EXAMPLES:
        undone[0] = replace(undone[0], estimate=(examples, later))
    coming = {fit.result for fit in undone}
    return [replace(fit, after=frozenset(fit.calibrated_by) & coming) for fit in undone]


class _Planner:
    """Puts before the fits what they need: `auto`'s choice, and features, once for all folds and experiments."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._workspace = executor, executor.workspace
        self._planned: dict[Entry, ExtractShard] = {}

    def start(self, experiment: Experiment, rest: Sequence[Experiment]) -> None:
        self._experiment = experiment
        self._counted: set[Entry] = set()  # What its earlier tasks use.
        self._after: set[Path] = set()
        # One pass keeps what any head to come will need of the same backbone.
        self._needs = {
            one.needs
            for one in rest
            if one.final_examples.audio_info is experiment.final_examples.audio_info
            and one.combination.parts["backbone"] == experiment.combination.parts["backbone"]
        }

    def _will_have(self, store: FeatureStore, key: bytes) -> bool:
        shard = self._planned.get((store.caches[0].folder, key))
        return (shard is not None and shard.result not in self._executor.ended) or store.caches[0].has(key)

    def _shards(
        self, fit: FitFold, backbone: str, items: list[Item], needs: str, kept: set[str]
    ) -> Generator[ExtractShard, None, FitFold]:
        """Yields the shards that `items` still need. Returns the fit, with those that it is the first to use."""
        store = self._workspace.store([backbone], fit.fold)
        folder = store.caches[0].folder
        new = {store.key(item, needs): item for item in items}
        new = {key: item for key, item in new.items() if (folder, key) not in self._counted}
        self._counted.update((folder, key) for key in new)
        lacking = [item for key, item in new.items() if not self._will_have(store, key)]
        count = self._executor.shards_for(self._experiment, len(lacking))
        for some in chunks(lacking, max(1, math.ceil(len(lacking) / count))):
            result = fit.result.with_name(f"shard-{uuid.uuid4().hex[:12]}.json")
            shard = ExtractShard(**fit.context(), backbones=(backbone,), result=result, items=some, kinds=kept)
            self._planned |= {(folder, store.key(item, kind)): shard for item in some for kind in kept}
            yield shard
        used = Counter(self._planned.get((folder, key)) for key in new)
        uses = [
            CostShare(shard.result, count / len(shard.items), shard.experiment == fit.experiment)
            for shard, count in used.items()
            if shard
        ]
        self._after.update(use.result for use in uses)
        return replace(fit, uses=(*fit.uses, *uses), cache_hit=fit.cache_hit or None in used)

    def _round(self, fit: FitFold, wanted: Round) -> Generator[Step, None, tuple[FitFold, CompareBackbones]]:
        result = fit.result.with_name(f"{fit.result.stem}-{digest(wanted.names, len(wanted.clips))[:12]}.json")
        task = CompareBackbones(**fit.context(), backbones=tuple(wanted.names), result=result, clips=wanted.clips)
        if not task.comparison():
            items = [(row, 0) for row in wanted.clips.tolist()]
            for name in wanted.names:
                fit = yield from self._shards(fit, name, items, "pooled", {"pooled"})
            yield replace(task, after=frozenset(self._after))
        return replace(fit, uses=(*fit.uses, CostShare(result))), task

    def _with_choices(self, fits: list[FitFold], candidates: Candidates) -> Generator[Step, None, list[FitFold]]:
        """The folds take each round together, so that they share its features and a cluster has enough to do."""
        fits, targets = list(fits), self._experiment.final_examples.dataset.targets
        choosers = [choosing(candidates, fit.fold.train, targets, fit.seed) for fit in fits]
        steps: list = list(map(next, choosers))
        while rounds := {index: step for index, step in enumerate(steps) if not isinstance(step, Choice)}:
            tasks = {}
            for index, wanted in rounds.items():
                fits[index], tasks[index] = yield from self._round(fits[index], wanted)
            yield WaitFor(frozenset(task.result for task in tasks.values() if not task.comparison()))
            for index, task in tasks.items():
                if not (comparison := task.comparison()):
                    return []  # The executor has the error.
                steps[index] = choosers[index].send(comparison)
        return [replace(fit, backbones=tuple(own.names), choice=own) for fit, own in zip(fits, steps, strict=True)]

    def tasks(self, fits: list[FitFold]) -> Iterator[Step]:
        if isinstance(self._workspace.specs, Candidates):
            fits = yield from self._with_choices(fits, self._workspace.specs)
        ready = []
        for fit in fits:
            store = self._workspace.store(fit.backbones, fit.fold)
            needs = "hidden" if store.cut else self._experiment.needs
            items, kept = store.items_for(fit.fold), set[str]().union(*map(store.kinds_for, self._needs))
            for name in fit.backbones:
                fit = yield from self._shards(fit, name, items, needs, kept)
            ready.append(replace(fit, after=fit.after | self._after))
        # The fits come last, or what one of them extracts for itself would pass for an earlier run's.
        yield from ready
