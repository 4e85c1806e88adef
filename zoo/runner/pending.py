"""From experiments to the tasks that an earlier run has left undone."""

import math
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from zoo.parallel import chunks
from zoo.progress import say, warn
from zoo.runner.executors.local import Executor, ExperimentDone
from zoo.runner.folder import work_folder
from zoo.runner.plan import Experiment
from zoo.runner.tasks import ExtractShard, FitFold, ShardUse, Task

# A fine-tuning of fewer training examples than this is over too soon to be worth timing first.
ESTIMATE_FROM_EXAMPLES = 500


def pending_tasks(
    experiments: Sequence[Experiment], folder: Path, executor: Executor
) -> Iterator[Task | ExperimentDone]:
    """Each experiment's tasks, then its `ExperimentDone`.

    They are listed as they are asked for. Listing needs the backbone, which a local run then builds only once.
    """
    shards = _Shards(executor)
    for index, experiment in enumerate(experiments):
        say(f"[{index + 1}/{len(experiments)}] {experiment.id}")
        end, own = ExperimentDone(experiment), folder.absolute() / experiment.id
        shards.start(experiment, experiments[index:])
        try:
            for seed in experiment.combination.seeds:
                workspace = executor.workspace.load(experiment, seed)
                if not end.results:
                    work = work_folder(own, workspace.fingerprint)
                    end.warnings = list(workspace.trainer.store.backbone.warnings)
                    for warning in end.warnings:
                        warn(warning)
                fits = _fits(experiment, seed, workspace.fingerprint, work / str(seed), own / "model")
                end.results.append([fit.result for fit in fits])
                undone = _undone(fits, experiment, len(experiments) - index - 1)
                end.worked |= bool(undone)
                # All are planned first, or what one fit extracts for itself would pass for an earlier run's.
                yield from [task for fit in undone for task in shards.then(fit)]
        except Exception as error:  # It costs this experiment alone.
            end.error = error
        yield end


def _fits(experiment: Experiment, seed: int, fingerprint: str, work: Path, model: Path) -> list[FitFold]:
    """The first seed also saves the model: the tested one if there is one fold, else one from all the clips."""
    seeds, tested = experiment.combination.seeds, len(experiment.protocol.folds)
    folds = experiment.folds_to_fit[: None if seed == seeds[0] else tested]
    name, fits = experiment.id + f", seed {seed}" * (len(seeds) > 1), list[FitFold]()
    for index, fold in enumerate(folds):
        title = f"{name}, fold {index + 1} of {tested}" if index < tested else f"{name}, final model"
        earlier = tuple(fit.result for fit in fits if index == tested)
        saved = model if seed == seeds[0] and index == len(folds) - 1 else None
        result = work / f"{index if index < tested else 'final'}.npz"
        track = tuple(experiment.combination.track)
        fits.append(FitFold(experiment.id, seed, fingerprint, fold, result, frozenset(), title, saved, earlier, track))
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


class _Shards:
    """Plans the extraction of features, once for all folds and experiments of a run."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._planned: dict[str, ExtractShard] = {}  # By the cache entries that each fills.

    def start(self, experiment: Experiment, rest: Sequence[Experiment]) -> None:
        self._experiment, self._counted, self._after = experiment, set[str](), set[Path]()
        # One pass keeps what any head to come will need of the same backbone.
        same = [one.combination.parts for one in rest if one.examples.audio_info is experiment.examples.audio_info]
        backbone = experiment.combination.parts["backbone"]
        self._needs = {
            experiment.task.heads.component(parts["head"]["name"]).needs
            for parts in same
            if parts["backbone"] == backbone
        }

    def _will_have(self, entry: str) -> bool:
        shard = self._planned.get(entry)
        coming = shard is not None and shard.result not in self._executor.ended
        return coming or self._executor.workspace.trainer.store.cache.has(entry)

    def _shards(self, fit: FitFold, part: int, items: dict[str, tuple[int, int]]) -> Iterator[ExtractShard]:
        trainer = self._executor.workspace.trainer
        store, kinds = trainer.store, set[str]().union(*map(trainer.store.kinds_for, self._needs))
        batches = store.lacking(part, items, trainer.head_class.needs, self._will_have)
        count = self._executor.shards_for(self._experiment, sum(map(len, batches)))
        for some in chunks(batches, max(1, math.ceil(len(batches) / count))):
            result = fit.result.with_name(f"shard-{uuid.uuid4().hex[:12]}.json")
            shard = ExtractShard(
                fit.experiment, fit.seed, fit.fingerprint, fit.fold, result, frozenset(), part, some, kinds
            )
            self._planned |= {store.entry(key, kind): shard for batch in some for key in batch for kind in kinds}
            yield shard

    def then(self, fit: FitFold) -> Iterator[Task]:
        """The shards that `fit` still needs, then `fit` with all those that it uses."""
        trainer, used = self._executor.workspace.trainer, Counter[ExtractShard | None]()
        store, wanted = trainer.store, trainer.store.items_for(fit.fold)
        for part in range(len(store.backbone.parts)):
            items = {key: item for item in wanted if (key := store.key(part, item)) not in self._counted}
            self._counted.update(items)
            yield from self._shards(fit, part, items)
            kind = "hidden" if store.cut else max(store.kinds_for(trainer.head_class.needs))
            used.update(self._planned.get(store.entry(key, kind)) for key in items)
        uses = tuple(
            ShardUse(shard.result, count / sum(map(len, shard.batches)), shard.experiment == fit.experiment)
            for shard, count in used.items()
            if shard
        )
        self._after.update(use.result for use in uses)
        yield replace(fit, after=fit.after | self._after, shards=uses, cache_hit=None in used)
