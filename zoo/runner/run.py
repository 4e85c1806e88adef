"""`run`: from a recipe to its results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.config.recipe import Grid, Overrides, read_grid
from zoo.errors import ZooError, require
from zoo.parallel import launched
from zoo.process_state import preserved
from zoo.progress import say, silenced
from zoo.report.results import Results
from zoo.runner.executors.local import DistributedExecutor, Executor, LocalExecutor, follow
from zoo.runner.executors.ray_executor import RayExecutor
from zoo.runner.folder import claim
from zoo.runner.pending import pending_tasks
from zoo.runner.plan import Experiment, plan
from zoo.runner.results.writer import ResultsWriter
from zoo.runner.tracking import check_trackers
from zoo.training.cache import trim_cache
from zoo.training.process_group import ALONE, ProcessGroup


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


def _run(grid: Grid, out: Any, ray: str | None, processes: ProcessGroup = ALONE) -> Results:
    _check_ahead(grid, ray)
    experiments = plan(grid)  # Combinations, audited data and splits.
    with claim(out, grid, experiments) as folder, executor_for(experiments, folder, ray, processes) as executor:
        writer = ResultsWriter(grid, experiments, folder)
        for done in executor.run(pending_tasks(experiments, folder, executor)):  # Each as its last task ends.
            writer.add(done)
            if done.error or done.worked:
                trim_cache()
        results = writer.finish()
    _push(grid, results)
    return results


def executor_for(experiments: Sequence[Experiment], folder: Path, ray: str | None, processes: ProcessGroup) -> Executor:
    if ray:
        return RayExecutor(experiments, folder, ray)
    return DistributedExecutor(experiments, processes, folder) if processes.size > 1 else LocalExecutor(experiments)


def _run_launched(recipe: Any, overrides: Overrides, settings: dict[str, Any], out: Any, ray: str | None) -> Results:
    """The first process runs the recipe, and every process gets the results."""
    from zoo.training.distributed import join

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
