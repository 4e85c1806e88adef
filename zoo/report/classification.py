"""What the page shows of one classifier: its classes, its calibration, and the labels that it most disagrees with."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.evaluation.classification import HeldOutClips
from zoo.evaluation.metrics import per_class
from zoo.report import charts
from zoo.report.entries import Entry
from zoo.report.excerpts import passage_of

LISTED_CONFUSIONS, NAME_WIDTH = 8, 26
NOTHING = "(nothing)"


def confusions(held: HeldOutClips) -> tuple[list[str], NDArray[np.intp]]:
    """How often each true class (a row) was taken for each class, by the first seed.

    With several labels, one that is found is right whatever else the clip has. One that is missed was taken for each
    class that was named wrongly, or else for nothing, which has the last row and column.
    """
    truth, said, names = held.truth, held.decisions[0], held.labels.tolist()
    right, missed, wrong = (truth & said).sum(axis=0), truth & ~said, said & ~truth
    if held.multi_label:
        missed, wrong = (
            np.column_stack([a, b.any(axis=1) & ~a.any(axis=1)]) for a, b in ((missed, wrong), (wrong, missed))
        )
        names, right = [*names, NOTHING], np.append(right, 0)
    return names, (missed.T.astype(np.float32) @ wrong.astype(np.float32)).astype(np.intp) + np.diag(right)


def _width(name: str) -> float:
    return sum(1.8 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in name)


def _shortened(name: str) -> str:
    """Long names often differ only at their ends."""
    half = int(NAME_WIDTH * len(name) / max(_width(name), 1)) // 2
    return name if _width(name) <= NAME_WIDTH else f"{name[: half - 1]}…{name[-half:]}"


def _matrix(names: list[str], counts: NDArray[np.intp]) -> dict[str, Any]:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shown = np.sort(np.argsort(shares.diagonal(), kind="stable")[: charts.MAX_MATRIX_CLASSES])
    counts = counts[np.ix_(shown, shown)]
    shares = shares[np.ix_(shown, shown)]
    short = [_shortened(names[i]) for i in shown]
    return {
        "names": short,
        "cells": [(row, column, int(counts[row, column]), shares[row, column]) for row, column in np.argwhere(counts)],
        "side": min(90, max(16, 330 // len(shown))),
        "margin": round(20 + 6.6 * max(map(_width, short))),
        "left_out": len(names) - len(shown),
    }


def _commonest(names: list[str], counts: NDArray[np.intp]) -> list[tuple[str, str, int]]:
    pairs = [(names[row], names[other], int(counts[row, other])) for row, other in np.argwhere(counts) if row != other]
    return sorted(pairs, key=lambda pair: -pair[2])[:LISTED_CONFUSIONS]


def detail(run: Entry, held: HeldOutClips, count: int) -> dict[str, Any]:
    classes, labels, suspects, confused = per_class(held), held.labels.tolist(), held.suspects(), confusions(held)
    columns, shown = ("support", "precision", "recall", "f1", "auc"), suspects[:count]
    passages = [passage_of(run, held, one.row) for one in shown]
    weakest = np.lexsort((classes["f1"], classes["support"] == 0))
    return {
        "classes": [{"name": labels[i], **{c: classes[c][i] for c in columns}} for i in weakest],
        "confusion": _matrix(*confused),
        "confusions": _commonest(*confused),
        "roc": charts.roc(labels, classes),
        "calibration": charts.calibration(held),
        "wrong": len(suspects),
        "suspects": [(one, str(held.paths[one.row]), passage) for one, passage in zip(shown, passages, strict=True)],
        "passages": passages,
    }
