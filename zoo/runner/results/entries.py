"""What a trained combination and an evaluated model share: their entry in the results, and their tables."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from zoo.data.audit.corpus import Corpus
from zoo.data.splits import Fold
from zoo.evaluation.extras import Extra
from zoo.evaluation.held_out import HeldOut, Predictions, averaged
from zoo.evaluation.uncertainty import intervals
from zoo.report.results import HELD_OUT, HELD_OUT_FILE, Run
from zoo.store.atomic import write_arrays
from zoo.store.outputs import update
from zoo.store.text import write_csv

LISTED_GROUPS = 50


def of_data(corpus: Corpus) -> Run:
    dataset = corpus.dataset
    return {
        "task": dataset.task,
        "data": dataset.name + " (synthetic)" * dataset.synthetic + " (partial)" * dataset.partial,
        "data_root": str(dataset.root.resolve()),
        "channel": dataset.channel,
        "groups": corpus.groups.origin,
        "multi_label": dataset.multi_label,
    }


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


def scores_of(held: HeldOut, extras: Sequence[Extra]) -> Run:
    each_seed = held.score_seeds(extras)
    return {
        "metrics": averaged(each_seed),
        "intervals": intervals(held),
        "ranked_by": held.ranked_by,
        "baseline": held.baseline,
        **held.summary(),
        "by_group": held.by_group()[:LISTED_GROUPS],
        "seeds": [{"seed": int(seed), "metrics": scores} for seed, scores in zip(held.seeds, each_seed, strict=True)],
    }


def write_held_out(folder: Path, held: HeldOut) -> None:
    for name, rows in held.tables().items():
        update(folder / name, partial(write_csv, rows=rows))
    update(folder / HELD_OUT_FILE, partial(write_arrays, arrays=held.arrays()))
