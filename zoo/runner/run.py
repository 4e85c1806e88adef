"""`run`: from a recipe to its results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.config.recipe import Grid, Overrides, read_grid
from zoo.errors import ZooError, require
from zoo.parallel import launched
from zoo.process_state import preserved
from zoo.progress import say, silenced, warn
from zoo.report.results import Results
from zoo.runner.folder import claim
from zoo.runner.plan import Experiment, load_local, plan
from zoo.runner.tracking import check_trackers
from zoo.runner.unchanged import Finished

if TYPE_CHECKING:
    from zoo.runner.executors.local import Executor
    from zoo.training.process_group import ProcessGroup


def run(
    recipe: Any,
    overrides: Overrides = (),
    *,
    out: str | os.PathLike[str] | None = None,
    ray: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Results:
    """Trains and evaluates every combination of `recipe`: a path, a shipped recipe's name, a mapping, or data.

    `overrides` are "key=value" strings or a mapping of dotted keys; further keywords set top-level keys, such as
    `data=` a DataFrame. A combination that fails has the status "failed" in the results, and the others go on.
    `ray` is the address of a Ray cluster to spread the work over, or "local" to start one. `quiet` prints nothing.
    """
    with preserved(), silenced(quiet):
        if launched():
            return _run_launched(recipe, overrides, settings, out, ray)
        return _run(read_grid(recipe, overrides, settings), out, ray)


def _run(grid: Grid, out: Any, ray: str | None, processes: "ProcessGroup | None" = None) -> Results:
    _check_ahead(grid, ray)
    finished = Finished(grid, out, local := load_local(grid))
    if not (results := finished.results()):
        experiments = plan(grid, local)  # Combinations, audited data and splits.
        finished.note(experiments, results := _train(grid, experiments, out, ray, processes))
    else:
        for warning in dict.fromkeys(warning for one in results for warning in one["warnings"]):
            warn(warning)
        say(f"Nothing has changed since {results.folder} was finished.")
    _push(grid, results)
    return results


def _train(
    grid: Grid, experiments: Sequence[Experiment], out: Any, ray: str | None, processes: "ProcessGroup | None"
) -> Results:
    # These need torch, whose import the audit has overlapped with.
    from zoo.runner.pending import pending_tasks
    from zoo.runner.results.writer import ResultsWriter
    from zoo.training.cache import DiskCache

    with claim(out, grid, experiments) as folder, executor_for(experiments, folder, ray, processes) as executor:
        writer = ResultsWriter(grid, experiments, folder)
        for end in executor.run(pending_tasks(experiments, folder, executor)):  # Each as its last task ends.
            writer.add(end)
            if end.error or end.worked:
                DiskCache().trim()
        return writer.finish()


def executor_for(
    experiments: Sequence[Experiment], folder: Path, ray: str | None, processes: "ProcessGroup | None"
) -> "Executor":
    from zoo.runner.executors.local import DistributedExecutor, LocalExecutor
    from zoo.runner.executors.ray_executor import RayExecutor

    if ray:
        return RayExecutor(experiments, folder, ray)
    return DistributedExecutor(experiments, processes, folder) if processes else LocalExecutor(experiments)


def _run_launched(recipe: Any, overrides: Overrides, settings: dict[str, Any], out: Any, ray: str | None) -> Results:
    """The first process runs the recipe, and every process gets the results."""
    from zoo.runner.executors.local import follow
    from zoo.training.process_group import join

    if ray:
        raise ZooError("--ray does not go with torchrun or accelerate launch. Use one or the other.")
    with join() as processes:
        if not processes.is_main:
            return follow(processes)
        try:
            results = _run(read_grid(recipe, overrides, settings), out, None, processes)
        except Exception:  # A launcher passes an interruption on to all the processes itself.
            processes.broadcast(None)
            raise
        return processes.broadcast(results)


def _check_ahead(grid: Grid, ray: str | None) -> None:
    check_trackers(grid.recipes[0].track)
    if ray:
        require("ray", "A run on a cluster", 'Run: pip install "sound-zoo[ray]"')
    if target := grid.recipes[0].push:
        from zoo.store.hub import check_push

        check_push(target.repo)


def _push(grid: Grid, results: Results) -> None:
    if (target := grid.recipes[0].push) and results.finished:
        from zoo.store.hub import push

        try:
            revision = push(results.best_model, target.repo, target.public)
        except ZooError as error:
            raise ZooError(f"{error} The results are in {results.folder}, and the same command tries again.") from None
        say(f"Pushed {results.best_model} to {target.repo} at revision {revision}.")
