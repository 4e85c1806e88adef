"""`run`: every combination of a recipe, in turn, with the results brought up to date after each."""

import errno
import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.evaluation.cost import settled_ram_mib
from zoo.evaluation.held_out import HeldOut
from zoo.progress import duration, say
from zoo.report.results import Results, Run, ranked, write_results
from zoo.runner.folder import claim
from zoo.runner.plan import Experiment, experiments
from zoo.runner.recipe import Overrides, read_grid
from zoo.store.atomic import write_text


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
    planned = experiments(grid)
    # These need torch, whose import the audit has overlapped with.
    from zoo.evaluation.metrics import load_extra
    from zoo.report.page import write_report
    from zoo.runner.experiment import run_experiment
    from zoo.runner.record import heading, record
    from zoo.training.cache import FeatureCache
    from zoo.training.features import Ledger

    extras = [[load_extra(spec) for spec in experiment.combination.metrics] for experiment in planned]
    tell_warnings(planned)
    ledger, idle_mib = Ledger(FeatureCache()), settled_ram_mib()
    runs: list[Run] = []
    held_out: dict[str, HeldOut] = {}
    with claim(None if out is None else Path(out), grid.name, [one.combination for one in planned]) as folder:
        for number, (experiment, extra) in enumerate(zip(planned, extras, strict=True), start=1):
            name = experiment.combination.id
            say(f"[{number}/{len(planned)}] {name}")
            try:
                seeds, facts = run_experiment(experiment, folder / name, ledger, idle_mib, len(planned) - number)
                entry, held_out[name] = record(experiment, seeds, facts, extra, folder / name)
                say(f"  accuracy {entry['metrics']['accuracy']:.1%} in {duration(entry['cost']['wall_s'])}")
            except Exception as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise ZooError("The disk is full. Free some space, and run the same command to resume.") from None
                entry = heading(experiment, "failed") | {"error": _explained(error, folder / f"{name}.log")}
                say(f"  failed: {entry['error']}")
            runs.append(entry)
            if number < len(planned):
                write_results(Results(folder, ranked(runs, {})), keep=[e.combination.id for e in planned[number:]])
        results = Results(folder, ranked(runs, held_out))
        write_results(results)
        write_report(results, held_out, folder / "report.html", grid.name, **dict(planned[0].combination.report))
    ledger.cache.trim()
    return results


def _explained(error: Exception, log: Path) -> str:
    if isinstance(error, ZooError):
        return str(error)
    write_text(log, "".join(traceback.format_exception(error)))
    return f"{type(error).__name__}: {error} (the traceback is in {log})"
