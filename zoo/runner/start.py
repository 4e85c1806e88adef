"""`run`: from a recipe to its results."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.errors import ZooError, require
from zoo.parallel import launched
from zoo.progress import say
from zoo.report.results import Results
from zoo.runner.folder import claim
from zoo.runner.plan import Experiment, experiments
from zoo.runner.recipe import Overrides, read_grid

if TYPE_CHECKING:
    from zoo.runner.crew import Crew, Hire


def tell_warnings(planned: Iterable[Experiment]) -> None:
    for warning in dict.fromkeys(warning for experiment in planned for warning in experiment.warnings):
        say(f"Warning: {warning}")


def run(
    recipe: Any,
    overrides: Overrides = (),
    *,
    out: str | os.PathLike[str] | None = None,
    ray: str | None = None,
    **settings: Any,
) -> Results:
    """Trains and evaluates every combination of `recipe`: a path, a shipped recipe's name, or a mapping.

    `overrides` are "key=value" strings or a mapping of dotted keys; further keywords set top-level keys, such as
    `data=` a `datasets.Dataset`. A combination that fails has the status "failed" in the results, and the others go on.
    `ray` is the address of a Ray cluster to spread the work over, or "local" to start one.
    """
    work = partial(_run, recipe, overrides, settings, None if out is None else Path(out))
    if launched():
        if ray:
            raise ZooError("--ray does not go with torchrun or accelerate launch. Use one or the other.")
        from zoo.runner.launched import as_team

        return as_team(work)
    if ray:
        require("ray", "A run on a cluster", 'Run: pip install "sound-zoo[ray]"')
    return work(partial(_crew, ray))


def _crew(ray: str | None, planned: list[Experiment], folder: Path) -> "Crew":
    if ray:
        from zoo.runner.cluster import Cluster

        return Cluster(planned, folder, ray)
    from zoo.runner.crew import Here

    return Here(planned, folder)


def _run(recipe: Any, overrides: Overrides, settings: dict[str, Any], out: Path | None, hire: "Hire") -> Results:
    grid = read_grid(recipe, overrides, settings)
    if target := grid.recipes[0].push:
        from zoo.store import hub

        hub.check_push(target.repo)
    planned = experiments(grid)
    tell_warnings(planned)
    from zoo.runner.schedule import Schedule  # It needs torch, whose import the audit has overlapped with.

    schedule = Schedule(grid, planned)
    with claim(out, grid, [one.combination for one in planned]) as folder, hire(planned, folder) as crew:
        results = schedule.run(folder, crew)
    if target and results.finished:
        try:
            revision = hub.push(results.best_model, target.repo, target.public)
        except ZooError as error:
            raise ZooError(f"{error} The results are in {folder}, and the same command tries again.") from None
        say(f"Pushed {results.best_model} to {target.repo} at revision {revision}.")
    return results
