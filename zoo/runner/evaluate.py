"""`evaluate`: a finished model's scores on labelled audio, in a folder like a run's."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from zoo.audio.sources import Wave
from zoo.augment.background import Background
from zoo.augment.conditions import conditions_of
from zoo.augment.pipeline import Pipeline
from zoo.augment.recording import recorded
from zoo.config.recipe import Grid, Overrides, parse_overrides, read_grid
from zoo.config.recipe_files import anchored
from zoo.data.audit.backgrounds import audit_backgrounds
from zoo.data.audit.corpus import Corpus, audit
from zoo.data.clips import Dataset
from zoo.data.readers.cells import identifier
from zoo.data.sources import load_dataset
from zoo.data.splits import NO_ROWS, Fold, SplitSettings
from zoo.errors import Finding, ZooError, examples, finding
from zoo.evaluation.cost import Meter
from zoo.evaluation.extras import load_extra
from zoo.evaluation.held_out import HeldOut
from zoo.evaluation.uncertainty import intervals
from zoo.inference.loading import load_model
from zoo.inference.model import Model
from zoo.process_state import preserved
from zoo.progress import progress, say, silenced, warn
from zoo.registry import datasets, named
from zoo.report.entries import NEW_CLIPS, SEEN_CLIPS, ConditionScores, Entry, EvaluatedModel, Heading, finished
from zoo.report.ranking import ranked
from zoo.report.results import Results, read_results
from zoo.runner.folder import set_aside
from zoo.runner.lineage import search_limits, searchable_clips, seen_before
from zoo.runner.results.entries import cost_of, entry_of, heading_of, held_out_of, write_held_out, write_ranking
from zoo.runner.scoring import SCORERS, Change, Scorer
from zoo.store.card import training_data
from zoo.store.digest import digest
from zoo.store.overlap import shared_audio
from zoo.store.saved import is_whole
from zoo.store.training_clips import training_clips

SETTINGS = "data", "split", "metrics", "report", "conditions"
ONE_GROUP = Finding("All the audio is of one group, so the intervals hold for that source alone.")
NOT_SEARCHED = Finding("With data.infer_groups=false, converted or trimmed copies of training clips go unnoticed.")
NO_RUN = Finding("The model's run folder is not at hand, so any of these clips that it trained on go unnoticed.")


def evaluate(
    model: str | os.PathLike[str] | Model,
    data: Any,
    overrides: Overrides = (),
    *,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Results:
    """Scores `model`, as it is, on any `data` that `run` takes: its test part if it has one, and otherwise all of it.

    `overrides` and further keywords set `data`, `split`, `metrics` and `report` as in a recipe. `conditions`, such as
    "all" or ["noise", "reverb"], also scores it on audio that is changed in those ways.
    """
    with preserved(), silenced(quiet):
        grid, conditions = _read(data, settings | parse_overrides(overrides))
        recipe = grid.recipes[0]
        loaded = model if isinstance(model, Model) else load_model(model)
        extras = [load_extra(named(spec, "metric")) for spec in recipe.metrics]
        corpus = _corpus(grid, loaded)
        scorer = SCORERS[loaded.config.task](loaded, corpus)
        folds, warnings = _by_novelty(loaded, corpus)
        changes = {title: _change(title, spec, loaded, corpus) for title, spec in conditions.items()}
        key = digest(loaded.checksum, corpus.digest)
        folder = _folder(out, _safe(f"{loaded.name}-on-{Path(corpus.dataset.name).stem}"), key)
        folder.mkdir(parents=True, exist_ok=True)
        with Meter(0, loaded.backend.accelerator).measuring() as cost:
            held = _held_out(scorer, folds, "Evaluating", None)
        warnings += scorer.explanations(held) + corpus.dataset.warnings
        for warning in warnings:
            warn(warning)
        warnings += map(Finding, loaded.mismatches.values())  # The model has printed these.
        heading = _heading(_free_name(folder, _safe(loaded.name)), loaded, corpus, folds, warnings)
        entry = entry_of(heading, held, folds, extras, cost_of(cost, loaded.backend.device))
        entry.model = EvaluatedModel(name=loaded.name, key=key)
        entry.audio = recipe.report.has_audio
        entry.conditions = [_under_condition(scorer, folds, title, change) for title, change in changes.items()]
        _set_aside_others(folder, entry)
        write_held_out(folder / entry.id, held)
        results = Results.of(folder, ranked([entry], {entry.id: held}))
        write_ranking(results, {entry.id: held}, folder.resolve().name, recipe.report.mistakes)
        return results


def _read(data: Any, settings: dict[str, Any]) -> tuple[Grid, dict[str, Any]]:
    for key in settings:
        if key.partition(".")[0] not in SETTINGS:
            hint = " `conditions` changes the audio." if key.startswith("augment") else ""
            raise ZooError(f"{key}: evaluate takes a model as it is, with settings for {', '.join(SETTINGS)}.{hint}")
    conditions = conditions_of(anchored("conditions", settings.pop("conditions", None), Path()))
    is_source = isinstance(data, Mapping) and "data" not in data
    is_name = isinstance(data, str) and data in datasets.entries and not Path(data).exists()
    grid = read_grid({"data": data} if is_source or is_name else data, settings)
    if len({digest(recipe.data) for recipe in grid.recipes}) > 1:
        raise ZooError("That recipe's grid has several datasets. Evaluate on one at a time.")
    return grid, conditions


def _test_part(dataset: Dataset, split: SplitSettings) -> Dataset:
    if isinstance(split.test, float):
        raise ZooError("evaluate scores all the clips, the data's test part, or a list of folds: split.test=[5].")
    if split.test:
        wanted, part = set(map(identifier, split.test)), f"fold {', '.join(map(str, split.test))}"
        clips = [clip for clip in dataset.clips if identifier(clip.fold) in wanted]
    else:
        clips, part = [c for c in dataset.clips if c.split == "test" and split.name == "auto"], "test part"
    if split.test and not clips:
        raise ZooError(f"split: the data has no {part}.")
    if len(clips) in (0, len(dataset.clips)):
        return replace(dataset, protocol="all of it")
    note = f"Only the data's {part} is scored: {len(clips):,} of {len(dataset.clips):,}. split=groups scores all."
    return replace(dataset, clips=clips, protocol=f"its {part}", warnings=[Finding(note), *dataset.warnings])


def _corpus(grid: Grid, model: Model) -> Corpus:
    recipe, task = grid.recipes[0], model.config.task
    whole = load_dataset(named(recipe.data, "data"), task, grid.objects, alone=False, unsplit="test")
    dataset = _test_part(whole, recipe.split)
    dataset.channel = dataset.channel or model.channel
    corpus = audit(dataset, training=False)
    corpus.dataset = replace(corpus.dataset)
    corpus.dataset.labels = whole.labels  # A class that is labelled elsewhere in the data is absent here.
    if not corpus.group_ids.any() and len(corpus.group_ids) > 1:
        corpus.groups.numbers = np.arange(len(corpus.group_ids))
        corpus.dataset.warnings.append(ONE_GROUP)
    return corpus


def _by_novelty(model: Model, corpus: Corpus) -> tuple[list[Fold], list[Finding]]:
    """The clips that are new to the model and those that it was trained on, as two folds; and warnings of that."""
    rows, about, dataset = np.arange(len(corpus.audio_info)), model.config.about, corpus.dataset
    seen, warnings = NO_ROWS, []
    data = training_data(about)
    if learnt := searchable_clips(model.config, model.origin, dataset):
        seen = seen_before(corpus, rows, learnt)
        warnings = search_limits(learnt) if len(seen) < len(rows) and not dataset.curated else []
        if len(seen) < len(rows) and not dataset.infer_groups:
            warnings = [NOT_SEARCHED]
    elif dataset.curated and data.dataset == dataset.name and data.fitted_on_all:
        seen = rows
    elif about:
        warnings = [NO_RUN]
    if len(seen):
        is_grouped = any(dataset.clips[row].group for row in seen) and not dataset.curated
        advice = " If groups only share their names, set data.separate_groups=true." if is_grouped else ""
        summary = (
            f"The model was trained on {len(seen):,} of these {len(rows):,} clips or their recordings or groups, so "
            f"its scores are too high.{advice}"
        )
        warnings.insert(0, Finding(summary, examples([dataset.clips[row] for row in seen], 3)))
    folds = Fold(NEW_CLIPS, NO_ROWS, np.setdiff1d(rows, seen)), Fold(SEEN_CLIPS, NO_ROWS, seen)
    return [fold for fold in folds if len(fold.test)], warnings


def _change(title: str, spec: dict[str, Any], model: Model, corpus: Corpus) -> Change:
    """A clip's room, filter and noise follow from its audio alone, so that every model meets the same ones."""
    pipeline, slow_down = Pipeline([spec | {"p": 1}]), model.config.cleaning.slow_down
    [step], rate = pipeline.steps, round(model.config.sample_rate / slow_down)
    if not pipeline.changes_waveform or (step.moves_sounds and any(clip.events for clip in corpus.dataset.clips)):
        raise ZooError(f"conditions: {title} is not a change to the waveform that leaves the labels true.")
    if isinstance(step, Background):
        found = audit_backgrounds(Path(step.path), corpus)
        step.use(found.files(used := found.for_testing()), slow_down)
        learnt = [one.identity for one in training_clips(model.config, model.origin) or ()]
        pairs = zip(used, shared_audio([one.identity for one in used], learnt), strict=True)
        kind = "Backgrounds that the model was trained with, so that this condition flatters it"
        corpus.dataset.warnings += found.faults + finding(kind, [one.clip for one, shared in pairs if shared])

    def change(row: int, wave: Wave) -> Wave:
        return recorded(pipeline.waveform(wave, rate, np.random.default_rng(int(corpus.audio_info[row].digest, 16))))

    return change


def _held_out(scorer: Scorer, folds: list[Fold], title: str, change: Change) -> HeldOut:
    with progress(title, scorer.corpus.seconds.sum()) as advance:
        predictions = [scorer.predictions(fold.test, change, advance) for fold in folds]
    return held_out_of(scorer.corpus, folds, scorer.labels, {0: predictions})


def _under_condition(scorer: Scorer, folds: list[Fold], title: str, change: Change) -> ConditionScores:
    held = _held_out(scorer, folds, title, change)
    return ConditionScores(name=title, metrics=held.scores(0), intervals=intervals(held))


def _safe(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name).strip(".")[:80] or "model"


def _heading(name: str, model: Model, corpus: Corpus, folds: list[Fold], warnings: list[Finding]) -> Heading:
    return heading_of(
        corpus,
        id=name,
        backbone=model.config.backbone["name"],
        head=model.config.head["name"],
        augment=[],
        unfreeze=None,
        varied={},
        protocol=f"a finished model on {corpus.dataset.protocol}",
        leak=sum(len(fold.test) for fold in folds if fold.name == SEEN_CLIPS) / len(corpus.audio_info),
        clips=len(corpus.audio_info),
        warnings=list(map(str, warnings)),
    )


def _keys_in(folder: Path) -> set[str | None]:
    """Those of the evaluations that a folder holds. None stands for any other work that one would write over."""
    with suppress(ZooError):
        entries = read_results(folder).entries()
        return {run.model.key if isinstance(run, Entry) and run.model else None for run in entries}
    taken = (
        folder.is_file()
        or is_whole(folder)
        or any((folder / name).exists() for name in (".run.json", "results.json", "results.csv", "report.html"))
    )
    return {None} if taken else set()


def _folder(out: str | os.PathLike[str] | None, name: str, key: str) -> Path:
    if out is None:
        return Path("runs", name if _keys_in(Path("runs", name)) <= {key} else f"{name}-{key[:6]}")
    if None in _keys_in(Path(out)):
        raise ZooError(f"{out} already holds other results. Choose another folder with --out.")
    return Path(out)


def _earlier_entries(folder: Path) -> list[Entry]:
    return finished(read_results(folder).entries()) if _keys_in(folder) else []


def _free_name(folder: Path, name: str) -> str:
    """For the evaluation's own folder. What else has that name, such as the model itself, stays where it is."""
    ours = {run.id for run in _earlier_entries(folder)}
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(one for one in names if one in ours or not os.path.lexists(folder / one))


def _set_aside_others(folder: Path, entry: Entry) -> None:
    """Moves away the folder's earlier evaluations, unless `entry` repeats one."""
    for earlier in _earlier_entries(folder):
        is_repeated = (earlier.id, earlier.model, earlier.conditions) == (entry.id, entry.model, entry.conditions)
        if not is_repeated and (folder / earlier.id).exists():
            say(f"What was in {folder / earlier.id} is now in {set_aside(folder / earlier.id)}.")
