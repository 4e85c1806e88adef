"""Turning a combination's outcomes into its files and its entry in the results."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import EXAMPLES
from zoo.evaluation.extras import Extra
from zoo.evaluation.held_out import HeldOut
from zoo.evaluation.metrics import averaged, score_seeds
from zoo.evaluation.uncertainty import intervals
from zoo.report.results import HELD_OUT_FILE, Run, beats_baseline
from zoo.report.wording import baseline
from zoo.runner.experiment import Finished
from zoo.runner.jobs import Outcome
from zoo.runner.plan import Experiment
from zoo.runner.recipe_files import dump
from zoo.store.atomic import write_arrays, write_text
from zoo.store.saved import describe_model
from zoo.store.text import write_csv
from zoo.store.weights import hub_id
from zoo.training.examples import MAX_STEP_S

SUMMED_NOTES = "cache_hit", "shared_s", "device"  # These go into the cost, not into each fold.


def heading(experiment: Experiment, status: str) -> Run:
    """What is known of a combination whether or not it ran."""
    combination, dataset = experiment.combination, experiment.corpus.dataset
    return {
        "id": combination.id,
        "status": status,
        "backbone": combination.parts["backbone"]["name"],
        "head": combination.parts["head"]["name"],
        "augment": [spec["name"] for spec in combination.parts["augment"]],
        "unfreeze": combination.train.unfreeze,
        "varied": combination.varied,
        "data": dataset.name + " (synthetic)" * dataset.synthetic + " (partial)" * dataset.partial,
        "data_root": str(dataset.root.resolve()),
        "protocol": experiment.protocol.name,
        "groups": experiment.corpus.relatives.origin,
        "leak": experiment.protocol.leak,
        "clips": len(experiment.protocol.tested),
        "multi_label": dataset.multi_label,
        "warnings": experiment.warnings,
    }


def _held_out(experiment: Experiment, seeds: list[list[Outcome]]) -> HeldOut:
    corpus, folds = experiment.corpus, experiment.protocol.folds
    rows = np.concatenate([fold.test for fold in folds])
    clips = [corpus.dataset.clips[row] for row in rows]
    return HeldOut(
        labels=np.array(corpus.dataset.labels),
        seeds=np.array(experiment.combination.seeds),
        multi_label=corpus.dataset.multi_label,
        paths=np.array([clip.path for clip in clips]),
        starts=np.array([clip.start for clip in clips], float),
        ends=np.array([clip.end for clip in clips], float),
        digests=np.array([corpus.facts[row].digest for row in rows]),
        folds=np.repeat([fold.name for fold in folds], [len(fold.test) for fold in folds]),
        groups=corpus.groups[rows],
        truth=corpus.dataset.targets[rows],
        probabilities=np.array([np.concatenate([one.probabilities for one in outcomes]) for outcomes in seeds]),
        decisions=np.array([np.concatenate([one.decisions for one in outcomes]) for outcomes in seeds]),
    ).where(np.argsort(rows))


def _prediction_rows(held: HeldOut) -> Iterator[Sequence[Any]]:
    yield ["path", "start", "end", "seed", "fold", "label", "predicted", *(f"p_{label}" for label in held.labels)]
    for seed, probabilities, decisions in zip(held.seeds, held.probabilities, held.decisions, strict=True):
        for i, path in enumerate(held.paths):
            times = ["" if np.isnan(time) else float(time) for time in (held.starts[i], held.ends[i])]
            names = held.names(held.truth[i]), held.names(decisions[i])
            yield [path, *times, seed, held.folds[i], *names, *probabilities[i]]


def _training_warnings(experiment: Experiment, seeds: list[list[Outcome]]) -> Iterator[str]:
    if any(one.notes["temperature"] is None for outcomes in seeds for one in outcomes):
        yield "The probabilities are not calibrated: no training clips were, or could be, set aside for validation."
    long = int((experiment.corpus.seconds > MAX_STEP_S + 1).sum())
    if long and not experiment.combination.train.frozen:
        yield f"Clips over {MAX_STEP_S} s ({long:,}) trained on another part in each epoch, and were tested whole."


def record(finished: Finished, extras: Sequence[Extra], folder: Path, method: str = "") -> tuple[Run, HeldOut]:
    """`method` is anything that the model's card should add to the protocol."""
    experiment, seeds = finished.experiment, finished.seeds
    held, dataset, folds = _held_out(experiment, seeds), experiment.corpus.dataset, experiment.protocol.folds
    each_seed = score_seeds(held, extras)
    run: Run = heading(experiment, "ok") | {"metrics": averaged(each_seed), "intervals": intervals(held)}
    run |= {"ranked_by": held.ranked_by, "baseline": held.baseline}
    run["warnings"] += [] if beats_baseline(run) else [baseline(run)]
    run["warnings"] += _training_warnings(experiment, seeds)
    run["seeds"] = [{"seed": int(seed), "metrics": scores} for seed, scores in zip(held.seeds, each_seed, strict=True)]
    run["folds"] = []
    for index, fold in enumerate(folds):
        for seed, outcomes, scores in zip(
            held.seeds, seeds, score_seeds(held.where(held.folds == fold.name)), strict=True
        ):
            notes = {key: value for key, value in outcomes[index].notes.items() if key not in SUMMED_NOTES}
            run["folds"].append(
                {"fold": fold.name, "seed": int(seed), "clips": len(fold.test), "metrics": scores, **notes}
            )
    run["cost"] = {name: value and round(value, 2) for name, value in vars(finished.cost).items()}
    devices = dict.fromkeys(one.notes["device"] for outcomes in seeds for one in outcomes)
    run["cost"] |= {"cache_hit": finished.cache_hit, "device": " and ".join(devices)}
    write_text(folder / "recipe.yaml", dump(experiment.combination.resolved))
    write_csv(folder / "predictions.csv", _prediction_rows(held))
    write_arrays(folder / HELD_OUT_FILE, vars(held))
    about = {
        key: run[key] for key in ("data", "protocol", "leak", "clips", "metrics", "intervals", "ranked_by", "baseline")
    }
    # A card travels, so it gets each warning's finding without the names of the user's files.
    about["warnings"] = [warning.partition(EXAMPLES)[0] for warning in run["warnings"]]
    about |= {
        "data_licence": dataset.licence,
        "hub_dataset": hub_id(experiment.combination.data.get("hub") or ""),
        **finished.origin,
    }
    about["protocol"] += method
    about["fitted_on"] = "the model that was tested"
    if len(folds) > 1:
        about["fitted_on"] = f"fitted on all {len(dataset.clips):,} clips; the scores are those of the cross-validation"
    describe_model(folder / "model", about)
    return run, held
