"""What a trained combination and an evaluated model share: their entry in the results, and their files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.audit.corpus import Corpus
from zoo.data.splits import Fold
from zoo.evaluation.cost import Cost
from zoo.evaluation.extras import Extra
from zoo.evaluation.held_out import HeldOut, Predictions, averaged
from zoo.evaluation.uncertainty import intervals
from zoo.report.entries import Entry, FoldScores, Heading, RunCost, SeedScores
from zoo.report.page import write_report
from zoo.report.results import HELD_OUT, HELD_OUT_FILE, Results, write_results
from zoo.store.atomic import write_arrays
from zoo.store.outputs import update
from zoo.store.text import write_csv

LISTED_GROUPS = 50


def heading_of(corpus: Corpus, **fields: Any) -> Heading:
    """`fields` are those that the data does not settle."""
    dataset = corpus.dataset
    remarks = {"(synthetic)": dataset.synthetic, "(partial)": dataset.partial}
    return Heading(
        status="ok",
        task=dataset.task,
        data=" ".join([dataset.name, *(remark for remark, applies in remarks.items() if applies)]),
        data_root=str(dataset.root.resolve()),
        channel=dataset.channel,
        groups=corpus.groups.origin,
        multi_label=dataset.multi_label,
        **fields,
    )


def cost_of(cost: Cost, device: str, cache_hit: bool = False) -> RunCost:
    rounded = {name: value and round(value, 2) for name, value in asdict(cost).items()}
    return RunCost(**rounded, cache_hit=cache_hit, device=device)


def held_out_of(
    corpus: Corpus, folds: Sequence[Fold], labels: Sequence[str], seeds: dict[int, list[Predictions]]
) -> HeldOut:
    """From each seed's predictions for each fold, with the clips in the data's order."""
    rows = np.concatenate([fold.test for fold in folds])
    clips = [corpus.dataset.clips[row] for row in rows]
    tolerance = {"tolerance_s": corpus.dataset.tolerance_s or 0.0} if corpus.dataset.task == "detect" else {}
    held = HELD_OUT[corpus.dataset.task].joined(
        list(seeds.values()),
        labels=np.array(labels),
        seeds=np.array(list(seeds)),
        multi_label=corpus.dataset.multi_label,
        paths=np.array([clip.path for clip in clips]),
        starts=np.array([clip.start for clip in clips], float),
        ends=np.array([clip.end for clip in clips], float),
        digests=np.array([corpus.audio_info[row].digest for row in rows]),
        files=np.array([corpus.audio_info[row].file for row in rows]),
        folds=np.repeat([fold.name for fold in folds], [len(fold.test) for fold in folds]),
        groups=corpus.group_ids[rows],
        group_names=np.array(corpus.group_names)[rows],
        **tolerance,
    )
    return held.where(np.argsort(rows))


def entry_of(heading: Heading, held: HeldOut, folds: Sequence[Fold], extras: Sequence[Extra], cost: RunCost) -> Entry:
    """The scores of the held-out predictions. Its `folds` have each seed of the first fold, then of the next."""
    seeds = held.seeds.tolist()
    each_seed = held.score_seeds(extras)
    each_fold = [
        FoldScores(fold=fold.name, seed=seed, clips=len(fold.test), metrics=scores, history=[])
        for fold in folds
        for seed, scores in zip(seeds, held.where(held.folds == fold.name).score_seeds(), strict=True)
    ]
    return Entry(
        **heading.stored(),
        **held.summary(),
        metrics=averaged(each_seed),
        intervals=intervals(held),
        ranked_by=held.ranked_by,
        baseline=held.baseline,
        by_group=held.by_group()[:LISTED_GROUPS],
        seeds=[SeedScores(seed=seed, metrics=scores) for seed, scores in zip(seeds, each_seed, strict=True)],
        folds=each_fold,
        cost=cost,
    )


def write_held_out(folder: Path, held: HeldOut) -> None:
    for name, rows in held.tables().items():
        update(folder / name, partial(write_csv, rows=rows))
    update(folder / HELD_OUT_FILE, partial(write_arrays, arrays=held.arrays()))


def write_ranking(results: Results, held_out: Mapping[str, HeldOut], title: str, mistakes: int) -> None:
    """Writes results.json, results.csv and report.html."""
    write_results(results)
    update(results.folder / "report.html", partial(write_report, results, held_out, title=title, mistakes=mistakes))
