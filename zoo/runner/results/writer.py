"""From the folds' results to each experiment's files, and to the run's ranking and report."""

import errno
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from zoo.config.combination import NESTED_ID
from zoo.config.recipe import Grid
from zoo.config.recipe_files import dump
from zoo.errors import EXAMPLES, ZooError
from zoo.evaluation.extras import Extra, load_extra
from zoo.evaluation.held_out import HeldOut
from zoo.progress import duration, say, warn
from zoo.report.page import write_report
from zoo.report.ranking import ranked
from zoo.report.results import Results, Run, beats_baseline, main_metric, write_results
from zoo.report.wording import METRIC_NAMES, UNITS, baseline, percent
from zoo.runner.folder import BEST, copy_model, set_aside
from zoo.runner.lineage import learnt_from
from zoo.runner.plan import Experiment
from zoo.runner.results.entries import held_out_of, of_data, scores_of, write_held_out
from zoo.runner.results.fold import FoldResult
from zoo.runner.results.selection import Trained, select
from zoo.runner.tasks import ExperimentDone
from zoo.runner.tracking import track_result
from zoo.store.atomic import write_text
from zoo.store.digest import digest
from zoo.store.outputs import Outputs, update
from zoo.store.places import cache_dir
from zoo.store.saved import describe_model
from zoo.store.training_clips import TrainingClip, write_training_clips
from zoo.store.weights import hub_id
from zoo.training.settings import MAX_STEP_S

FOLD_FIELDS = {"window_s", "cached_views", "history", "chosen", "reason"}


def heading(experiment: Experiment, status: str) -> Run:
    """What is known of a combination whether or not it ran."""
    combination = experiment.combination
    return {
        "id": combination.id,
        "status": status,
        "backbone": combination.parts["backbone"]["name"],
        "head": combination.parts["head"]["name"],
        "augment": [spec["name"] for spec in combination.parts["augment"]],
        "unfreeze": combination.train.unfreeze,
        "varied": combination.varied,
        **of_data(experiment.corpus),
        "protocol": experiment.protocol.name,
        "leak": experiment.protocol.leak,
        "clips": len(experiment.protocol.tested),
        "warnings": experiment.warnings,
    }


def _training_warnings(experiment: Experiment, seeds: list[list[FoldResult]]) -> Iterator[str]:
    kept = [one.summary.calibration["best_epoch"] == 0 for own in seeds for one in own]
    if any(kept):
        yield f"In {sum(kept)} of {len(kept)} fits, no epoch beat the frozen backbone on validation, so that was kept."
    long = int((experiment.examples.seconds > MAX_STEP_S + 1).sum())
    if long and not experiment.combination.train.frozen:
        yield f"Clips over {MAX_STEP_S} s ({long:,}) trained on another part in each epoch, and were tested whole."


def record(trained: Trained, extras: Sequence[Extra], folder: Path, method: str = "") -> tuple[Run, HeldOut]:
    """`method` is anything that the model's card should add to the protocol."""
    experiment, seeds = trained.experiment, trained.seeds
    corpus, dataset, folds = experiment.corpus, experiment.corpus.dataset, experiment.protocol.folds
    predictions = ([one.predictions for one in own] for own in seeds)
    held = held_out_of(corpus, folds, dataset.labels, dict(zip(experiment.combination.seeds, predictions, strict=True)))
    run: Run = heading(experiment, "ok") | scores_of(held, extras)
    run |= {"inherited": len(experiment.inherited)} if experiment.inherited else {}
    run["trained_on"] = digest(sorted(digest(sorted(corpus.audio_info[row].digest for row in f.train)) for f in folds))
    run["warnings"] += [] if beats_baseline(run) else [baseline(run)]
    run |= trained.final.model_dump(include={"chosen", "reason"}, exclude_none=True)
    told = [*(one.summary for own in seeds for one in own), trained.final]
    of_fits = [
        *dict.fromkeys(w for own in told for w in own.warnings),
        *_training_warnings(experiment, seeds),
    ]
    for warning in of_fits:  # The others were printed before the training.
        warn(f"{run['id']}: {warning}")
    run["warnings"] += trained.warnings + of_fits
    run["folds"] = []
    for index, fold in enumerate(folds):
        for seed, own, scores in zip(held.seeds, seeds, held.where(held.folds == fold.name).score_seeds(), strict=True):
            summary = own[index].summary
            notes = summary.calibration | summary.model_dump(include=FOLD_FIELDS, exclude_none=True)
            if trained.choices:
                notes |= trained.choices[held.seeds.tolist().index(seed)][index]
            run["folds"].append(
                {"fold": fold.name, "seed": int(seed), "clips": len(fold.test), "metrics": scores, **notes}
            )
    run["cost"] = {name: value and round(value, 2) for name, value in vars(trained.cost).items()}
    devices = dict.fromkeys(one.summary.device for own in seeds for one in own)
    run["cost"] |= {"cache_hit": trained.cache_hit, "device": " and ".join(devices)}
    update(folder / "recipe.yaml", partial(write_text, text=dump(experiment.combination.resolved)))
    write_held_out(folder, held)
    learnt = learnt_from(corpus, experiment.protocol, not experiment.combination.train.frozen)
    for found in experiment.backgrounds.values():  # No time of these is labelled.
        used = found.for_training(experiment.examples, experiment.folds_to_fit[-1].train)
        learnt += [TrainingClip(one.identity, end=0, tuned=learnt[0].tuned) for one in used]
    write_training_clips(folder, learnt + experiment.inherited)
    about = {
        key: run[key] for key in ("data", "protocol", "leak", "clips", "metrics", "intervals", "ranked_by", "baseline")
    }
    # A card travels, so it gets each warning's finding without the names of the user's files.
    about["warnings"] = [warning.partition(EXAMPLES)[0] for warning in run["warnings"]]
    about |= {
        "data_licence": dataset.licence,
        "hub_dataset": hub_id(experiment.combination.data.get("hub") or ""),
        "backbone_licence": trained.final.backbone_licence,
        "base_models": trained.final.base_models,
    }
    about["protocol"] += method
    about["fitted_on"] = "the model that was tested"
    if len(folds) > 1:
        about["fitted_on"] = (
            f"fitted on all {len(dataset.clips):,} {UNITS[run['task']]}; the scores are those of the cross-validation"
        )
    describe_model(folder / "model", about)
    return run, held


class ResultsWriter:
    """Brings the run's folder up to date as each experiment ends."""

    def __init__(self, grid: Grid, experiments: Sequence[Experiment], folder: Path) -> None:
        self._grid, self._folder = grid, folder
        self._extras = {one.id: [load_extra(spec) for spec in one.combination.metrics] for one in experiments}
        self._runs: dict[str, Run] = {}
        self._held_out: dict[str, HeldOut] = {}
        self._candidates: dict[str, Trained] = {}

    @contextmanager
    def _isolated(self, failed: Run) -> Iterator[None]:
        """An error costs one entry of the results, unless it would stop the others too."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise ZooError("The disk is full. Free some space, and run the same command to resume.") from None
            if isinstance(error, OSError) and Path(str(error.filename)).is_relative_to(cache_dir()):
                advice = "Set ZOO_CACHE_DIR to a folder that can be."
                raise ZooError(f"The cache, {cache_dir()}, cannot be written: {error.strerror}. {advice}") from None
            message, log = str(error), self._folder / f"{failed['id']}.log"
            if not isinstance(error, ZooError):
                update(log, partial(write_text, text=traceback.format_exc()))
                message = f"{type(error).__name__}: {error} (the traceback is in {log})"
            say(f"  {failed['id']} failed: {message}")
            self._runs[failed["id"]] = failed | {"error": message}

    def _record(self, trained: Trained, extras: Sequence[Extra], method: str = "") -> Run:
        name = trained.experiment.id
        run, self._held_out[name] = record(trained, extras, self._folder / name, method)
        if Outputs().is_unchanged(log := self._folder / f"{name}.log"):  # That of an earlier failure.
            log.unlink()
        self._runs[name], metric = run, main_metric(run)
        run["audio"] = self._grid.recipes[0].report.has_audio
        track_result(trained.experiment.combination.track, self._folder, run)
        score = f"{METRIC_NAMES[metric]} {percent(run['metrics'][metric])}%"
        say(f"  {name}: {score} in {duration(run['cost']['wall_s'])}")
        return run

    def _ranked(self, held_out: dict[str, HeldOut]) -> Results:
        """Equal scores keep the recipe's order, whichever ended first."""
        runs = [self._runs[name] for name in (*self._extras, NESTED_ID) if name in self._runs]
        return Results(self._folder, ranked(runs, held_out))

    def add(self, end: ExperimentDone) -> None:
        experiment = end.experiment
        with self._isolated(heading(experiment, "failed")):
            if end.error:
                raise end.error
            trained = Trained.read(end)
            _deploy(experiment, self._record(trained, self._extras[experiment.id]), self._folder / experiment.id)
            self._candidates |= {experiment.id: trained} if self._grid.nested else {}
        if coming := [name for name in self._extras if name not in self._runs]:
            write_results(self._ranked({}), keep=coming)

    def finish(self) -> Results:
        if candidates := [self._candidates[name] for name in self._extras if name in self._candidates]:
            say(f"Choosing among {len(candidates)} combinations inside each fold")
            with self._isolated(heading(candidates[0].experiment, "failed") | {"id": NESTED_ID}):
                chosen, winner = select(candidates)
                copy_model(self._folder / winner / "model", self._folder / NESTED_ID / "model")
                method = f", with nested selection among {len(candidates)} combinations"
                self._record(chosen, self._extras[winner], method)
        write_results(results := self._ranked(self._held_out))
        if results.finished:
            copy_model(results.best_model, self._folder / BEST)
        elif (self._folder / BEST).exists():
            say(f"This run has no winner. The earlier one is now in {set_aside(self._folder / BEST)}.")
        mistakes = self._grid.recipes[0].report.mistakes
        page = partial(write_report, results, self._held_out, title=self._grid.name, mistakes=mistakes)
        update(self._folder / "report.html", page)
        return results


def _deploy(experiment: Experiment, run: Run, folder: Path) -> None:
    """A model that cannot be exported keeps its scores, with a warning."""
    if (precision := experiment.combination.deployment) == "none":
        return
    from zoo.export.deployment import deployment_cost

    say("  Exporting it, and timing the export")
    clips = list(map(experiment.examples.dataset.segment, experiment.examples.dataset.clips))
    try:
        with Outputs().writing(folder / "model.onnx", keep=True) as draft:
            run["deployment"] = deployment_cost(folder / "model", draft, clips, precision == "int8")
    except Exception as error:  # The exporter and the quantiser raise many kinds.
        run["warnings"].append(f"The deployment cost of {run['id']} is unmeasured. {error}")
        warn(run["warnings"][-1])
