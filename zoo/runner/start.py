"""`run`: from a recipe to its results."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.progress import say
from zoo.report.results import Results
from zoo.runner.folder import claim
from zoo.runner.plan import Experiment, experiments
from zoo.runner.recipe import Overrides, read_grid


def tell_warnings(planned: Iterable[Experiment]) -> None:
    for warning in dict.fromkeys(warning for experiment in planned for warning in experiment.warnings):
        say(f"Warning: {warning}")


def run(
    recipe: Any, overrides: Overrides = (), *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> Results:
    """Trains and evaluates every combination of `recipe`: a path, a shipped recipe's name, or a mapping.

    `overrides` are "key=value" strings or a mapping of dotted keys; further keywords set top-level keys, such as
    `data=` a `datasets.Dataset`. A combination that fails has the status "failed" in the results, and the others go on.
    """
    grid = read_grid(recipe, overrides, settings)
    if target := grid.recipes[0].push:
        from zoo.store import hub

        hub.check_push(target.repo)
    planned = experiments(grid)
    tell_warnings(planned)
    from zoo.runner.schedule import Schedule  # It needs torch, whose import the audit has overlapped with.

    schedule = Schedule(grid, planned)
    with claim(None if out is None else Path(out), grid, [one.combination for one in planned]) as folder:
        results = schedule.run(folder)
    if target and results.finished:
        try:
            revision = hub.push(results.best_model, target.repo, target.public)
        except ZooError as error:
            raise ZooError(f"{error} The results are in {folder}, and the same command tries again.") from None
        say(f"Pushed {results.best_model} to {target.repo} at revision {revision}.")
    return results
