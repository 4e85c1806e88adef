"""Every combination in turn, with the results brought up to date after each."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.errors import ZooError
from zoo.evaluation.extras import load_extra
from zoo.evaluation.held_out import HeldOut
from zoo.progress import duration, say
from zoo.report.page import write_report
from zoo.report.results import Results, Run, main_metric, ranked, write_results
from zoo.report.wording import METRIC_NAMES, percent
from zoo.runner import nested
from zoo.runner.combination import NESTED_ID
from zoo.runner.crew import Crew
from zoo.runner.experiment import Finished
from zoo.runner.plan import Experiment
from zoo.runner.recipe import Grid
from zoo.runner.record import heading, record
from zoo.store.atomic import write_text


class Schedule:
    def __init__(self, grid: Grid, planned: list[Experiment]) -> None:
        self.grid, self.planned = grid, planned
        self.extras = [[load_extra(spec) for spec in experiment.combination.metrics] for experiment in planned]
        self.runs: list[Run] = []
        self.held_out: dict[str, HeldOut] = {}

    @contextmanager
    def _isolated(self, failed: Run, folder: Path) -> Iterator[None]:
        """An error costs one entry of the results, unless it would stop the others too."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise ZooError("The disk is full. Free some space, and run the same command to resume.") from None
            message, log = str(error), folder / f"{failed['id']}.log"
            if not isinstance(error, ZooError):
                write_text(log, traceback.format_exc())
                message = f"{type(error).__name__}: {error} (the traceback is in {log})"
            say(f"  failed: {message}")
            self.runs.append(failed | {"error": message})

    def _add(self, entry: Run, held: HeldOut) -> None:
        self.runs.append(entry)
        self.held_out[entry["id"]] = held
        metric = main_metric(entry)
        say(f"  {METRIC_NAMES[metric]} {percent(entry['metrics'][metric])}% in {duration(entry['cost']['wall_s'])}")

    def _deploy(self, experiment: Experiment, folder: Path) -> None:
        """A model that cannot be exported keeps its scores, with a warning."""
        if (precision := experiment.combination.deployment) == "none":
            return
        from zoo.export.deployment import deployment_cost

        entry, dataset = self.runs[-1], experiment.corpus.dataset
        say("  Exporting it, and timing the export")
        try:
            clips = [dataset.segment(clip) for clip in dataset.clips]
            entry["deployment"] = deployment_cost(folder / "model", folder / "model.onnx", clips, precision == "int8")
        except Exception as error:  # The exporter and the quantiser raise many kinds.
            entry["warnings"].append(f"The deployment cost of {entry['id']} is unmeasured. {error}")
            say(f"Warning: {entry['warnings'][-1]}")

    def run(self, folder: Path, crew: Crew) -> Results:
        names = [experiment.combination.id for experiment in self.planned]
        finished: list[Finished] = []
        for done, (experiment, extras) in enumerate(zip(self.planned, self.extras, strict=True)):
            if done:
                write_results(Results(folder, ranked(self.runs, {})), keep=names[done:])
            say(f"[{done + 1}/{len(names)}] {names[done]}")
            with self._isolated(heading(experiment, "failed"), folder):
                result = crew.finish(done)
                self._add(*record(result, extras, folder / names[done]))
                self._deploy(experiment, folder / names[done])
                finished += [result] * self.grid.nested
        if finished:
            say(f"Choosing among {len(finished)} combinations inside each fold")
            with self._isolated(heading(finished[0].experiment, "failed") | {"id": NESTED_ID}, folder):
                self._add(*nested.select(finished, self.extras[0], folder))
        results = Results(folder, ranked(self.runs, self.held_out))
        write_results(results)
        write_report(
            results, self.held_out, folder / "report.html", self.grid.name, **dict(self.grid.recipes[0].report)
        )
        return results
