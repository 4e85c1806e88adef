"""Wrong labels, and what to label next, on ESC-50 with `mn04` and a linear head.

suspects: 100 of the 2,000 labels are changed at random. How many of them are in the top 100 rows of suspects.csv?
suggest: from two labels a class, picks from folds 1 to 4 are labelled 50 at a time, and each model is tested on fold 5.
The pool's features are computed once, where `zoo suggest` would compute them in each round.

Usage: python benchmarks/labels.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas
from harness import record

from zoo import datasets, load_model, run
from zoo.allocator import reuse_freed_memory
from zoo.arrays import columns
from zoo.inference.candidates import doubt_of
from zoo.models.features import Audio, extract
from zoo.runner.suggest import covering

SEEDS, CHANGED, STEP, ROUNDS = range(5), 100, 50, 4
RANDOM_COUNTS = 150, 200, 250, 300, 400, 500, 600


def trained(table, work):
    data = {"path": table, "infer_groups": False}
    return run(
        {"data": data, "backbone": "mn04", "report": {"mistakes": 0}}, out=tempfile.mkdtemp(dir=work), quiet=True
    )


def suspects(table, work, seed):
    rng, classes, changed = np.random.default_rng(seed), sorted(set(table.label)), table.copy()
    for row in (rows := rng.choice(len(table), CHANGED, replace=False)):
        changed.loc[row, "label"] = rng.choice([name for name in classes if name != table.label[row]])
    return trained(changed, work).suspects().path[:CHANGED].isin(table.path[rows]).mean()


def curves(table, pooled, work, seed):
    rng, pool = np.random.default_rng(seed), table.index[table.fold != "5"].to_numpy()
    first = np.concatenate(
        [rng.choice(own, 2, replace=False) for own in table.loc[pool].groupby("label").groups.values()]
    )

    def tested(labelled):
        both = table.loc[labelled].assign(split="train"), table[table.fold == "5"].assign(split="test")
        results = trained(pandas.concat(both).drop(columns="fold"), work)
        return results[0]["metrics"]["accuracy"], load_model(results.best_model).backend.predictor

    labelled, (accuracy, predictor) = first, tested(first)
    shuffled, suggested = np.r_[first, rng.permutation(np.setdiff1d(pool, first))], {len(first): accuracy}
    at_random = suggested | {count: tested(shuffled[:count])[0] for count in RANDOM_COUNTS}
    for _ in range(ROUNDS):
        rest = np.setdiff1d(pool, labelled)
        doubts = doubt_of(predictor.probabilities(pooled[rest]))
        picks = covering(columns(pooled[rest], predictor.config.shape.last), doubts, STEP)
        labelled = np.r_[labelled, rest[picks]]
        suggested[len(labelled)], predictor = tested(labelled)
    return {"suggested": suggested, "random": at_random}


def main(work):
    reuse_freed_memory()
    dataset = datasets.create({"name": "esc50"})
    rows = [(str(dataset.root / clip.path), clip.labels[0], clip.fold, clip.group) for clip in dataset.clips]
    table = pandas.DataFrame(rows, columns=["path", "label", "fold", "group"])
    extractors = load_model(trained(table, work).best_model).backend.predictor.extractors
    pooled = np.stack(
        [one["pooled"] for one in extract(extractors, map(Audio.of, map(dataset.segment, dataset.clips)))]
    )
    each = [curves(table, pooled, work, seed) for seed in SEEDS]
    picks = {way: {count: [one[way][count] for one in each] for count in each[0][way]} for way in each[0]}
    record("labels", {"suspects": [suspects(table, work, seed) for seed in SEEDS], **picks})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
