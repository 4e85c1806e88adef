"""From the folds' results to each experiment's files, and to the run's ranking and report."""

import errno
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.config.combination import NESTED_ID
from zoo.config.recipe import Grid
from zoo.config.recipe_files import dump
from zoo.errors import Finding, ZooError
from zoo.evaluation.extras import Extra, load_extra
from zoo.evaluation.held_out import HeldOut
from zoo.progress import duration, say, warn
from zoo.report.entries import Deployment, Entry, Failure
from zoo.report.ranking import ranked
from zoo.report.results import Results, write_results
from zoo.report.wording import METRIC_NAMES, baseline, percent
from zoo.runner.folder import BEST, copy_model, set_aside
from zoo.runner.lineage import learnt_from
from zoo.runner.plan import Experiment
from zoo.runner.results.entries import write_held_out, write_ranking
from zoo.runner.results.experiment import ExperimentResult, heading
from zoo.runner.results.selection import select
from zoo.runner.tracking import track_result
from zoo.store.atomic import write_text
from zoo.store.outputs import Outputs, update
from zoo.store.places import cache_dir
from zoo.store.saved import describe_model
from zoo.store.training_clips import TrainingClip, write_training_clips

if TYPE_CHECKING:
    from zoo.runner.tasks import ExperimentDone


class ResultsWriter:
    """Brings the run's folder up to date as each experiment ends."""

    def __init__(self, grid: Grid, experiments: Sequence[Experiment], folder: Path) -> None:
        self._grid, self._folder = grid, folder
        self._extras = {one.id: [load_extra(spec) for spec in one.combination.metrics] for one in experiments}
        self._entries: dict[str, Entry | Failure] = {}
        self._held_out: dict[str, HeldOut] = {}
        self._candidates: dict[str, ExperimentResult] = {}

    @contextmanager
    def _isolated(self, experiment: Experiment, name: str) -> Iterator[None]:
        """An error costs one entry of the results, unless it would stop the others too."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise ZooError("The disk is full. Free some space, and run the same command to resume.") from None
            if isinstance(error, OSError) and Path(str(error.filename)).is_relative_to(cache_dir()):
                advice = "Set ZOO_CACHE_DIR to a folder that can be."
                raise ZooError(f"The cache, {cache_dir()}, cannot be written: {error.strerror}. {advice}") from None
            message, log = str(error), self._folder / f"{name}.log"
            if not isinstance(error, ZooError):
                update(log, partial(write_text, text=traceback.format_exc()))
                message = f"{type(error).__name__}: {error} (the traceback is in {log})"
            say(f"  {name} failed: {message}")
            failure = {"id": name, "status": "failed", "error": message}
            self._entries[name] = Failure.model_validate(heading(experiment).stored() | failure)

    def _record(self, result: ExperimentResult, extras: Sequence[Extra]) -> Entry:
        """Scores an experiment, and writes the files of its own folder."""
        experiment, name = result.experiment, result.experiment.id
        held = result.held_out()
        entry = result.entry(held, extras)
        entry.audio = self._grid.recipes[0].report.has_audio
        warnings = _warnings(result, entry)
        entry.warnings = list(map(str, warnings))
        folder = self._folder / name
        update(folder / "recipe.yaml", partial(write_text, text=dump(experiment.combination.resolved)))
        write_held_out(folder, held)
        write_training_clips(folder, _training_clips(experiment))
        describe_model(folder / "model", result.about(entry, warnings))
        if Outputs().is_unchanged(log := self._folder / f"{name}.log"):  # That of an earlier failure.
            log.unlink()
        self._entries[name] = entry
        self._held_out[name] = held
        track_result(experiment.combination.track, self._folder, entry)
        say(f"  {name}: {METRIC_NAMES[entry.ranked_by]} {percent(entry.score)}% in {duration(entry.cost.wall_s)}")
        return entry

    def _ranked(self, held_out: dict[str, HeldOut]) -> Results:
        """Equal scores keep the recipe's order, whichever ended first."""
        entries = [self._entries[name] for name in (*self._extras, NESTED_ID) if name in self._entries]
        return Results.of(self._folder, ranked(entries, held_out))

    def add(self, done: "ExperimentDone") -> None:
        experiment = done.experiment
        with self._isolated(experiment, experiment.id):
            if done.error:
                raise done.error
            result = ExperimentResult.read(experiment, done.results, done.warnings)
            entry = self._record(result, self._extras[experiment.id])
            _deploy(experiment, entry, self._folder / experiment.id)
            if self._grid.nested:
                self._candidates[experiment.id] = result
        if coming := [name for name in self._extras if name not in self._entries]:
            write_results(self._ranked({}), keep=coming)

    def finish(self) -> Results:
        if candidates := [self._candidates[name] for name in self._extras if name in self._candidates]:
            say(f"Choosing among {len(candidates)} combinations inside each fold")
            with self._isolated(candidates[0].experiment, NESTED_ID):
                selection, winner = select(candidates)
                folder = self._folder / NESTED_ID
                copy_model(self._folder / winner / "model", folder / "model", within=folder)
                self._record(selection, self._extras[winner])
        results = self._ranked(self._held_out)
        if results.finished:
            copy_model(results.best_model, self._folder / BEST)
        elif (self._folder / BEST).exists():
            say(f"This run has no winner. The earlier one is now in {set_aside(self._folder / BEST)}.")
        write_ranking(results, self._held_out, self._grid.name, self._grid.recipes[0].report.mistakes)
        return results


def _warnings(result: ExperimentResult, entry: Entry) -> list[Finding]:
    """All of an experiment's. Those of its training are printed here, as the others were before it."""
    of_training = result.training_warnings()
    for warning in of_training:
        warn(f"{entry.id}: {warning}")
    of_score = [] if entry.beats_baseline else [baseline(entry)]
    return result.experiment.warnings + list(map(Finding, of_score + result.warnings + of_training))


def _training_clips(experiment: Experiment) -> list[TrainingClip]:
    """All that the saved model has learnt from: its clips, their backgrounds, and those of an earlier fine-tuning."""
    tuned = not experiment.combination.train.frozen
    learnt = learnt_from(experiment.corpus, experiment.protocol, tuned)
    for found in experiment.backgrounds.values():  # No time of these is labelled.
        used = found.for_training(experiment.final_examples, experiment.folds_to_fit[-1].train)
        learnt += [TrainingClip(one.identity, end=0, tuned=tuned) for one in used]
    return learnt + experiment.inherited


def _deploy(experiment: Experiment, entry: Entry, folder: Path) -> None:
    """A model that cannot be exported keeps its scores, with a warning."""
    if (precision := experiment.combination.deployment) == "none":
        return
    from zoo.export.deployment import deployment_cost

    say("  Exporting it, and timing the export")
    clips = list(map(experiment.final_examples.dataset.segment, experiment.final_examples.dataset.clips))
    try:
        with Outputs().writing(folder / "model.onnx", keep=True) as draft:
            entry.deployment = Deployment(**deployment_cost(folder / "model", draft, clips, precision == "int8"))
    except Exception as error:  # The exporter and the quantiser raise many kinds.
        entry.warnings.append(f"The deployment cost of {entry.id} is unmeasured. {error}")
        warn(entry.warnings[-1])
