"""What the page shows of one classifier: its classes, its calibration, and the mistakes that it was surest of."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.evaluation.classification import HeldOutClips
from zoo.evaluation.metrics import per_class
from zoo.report import charts
from zoo.report.excerpts import Passage, segment_of
from zoo.report.results import Run


@dataclass(frozen=True)
class Mistake:
    name: str
    passage: Passage
    truth: str
    said: str
    confidence: float


def _surest(held: HeldOutClips, root: Path, count: int) -> list[Mistake]:
    probabilities, decisions = held.probabilities[0], held.decisions[0]
    wrong = decisions != held.truth
    sureness = np.where(decisions, probabilities, 1 - probabilities if held.multi_label else 0)
    confidence = np.where(wrong, sureness, -1).max(axis=1)
    mistakes = []
    for row in np.argsort(-confidence, kind="stable")[: min(count, wrong.any(axis=1).sum())]:
        segment = segment_of(held, root, row)
        name = str(held.paths[row]) + (f" from {segment.start:g} s" if segment.start is not None else "")
        names = held.names(held.truth[row]), held.names(decisions[row])
        mistakes.append(Mistake(name, Passage(segment), *names, float(confidence[row])))
    return mistakes


def detail(run: Run, held: HeldOutClips, count: int) -> dict[str, Any]:
    classes, labels = per_class(held), [str(label) for label in held.labels]
    columns, mistakes = ("support", "precision", "recall", "f1", "auc"), _surest(held, Path(run["data_root"]), count)
    return {
        "classes": [{"name": name, **{c: classes[c][i] for c in columns}} for i, name in enumerate(labels)],
        "confusion": charts.confusion(held),
        "roc": charts.roc(labels, classes),
        "calibration": charts.calibration(held),
        "wrong": int((held.decisions[0] != held.truth).any(axis=1).sum()),
        "mistakes": mistakes,
        "passages": [mistake.passage for mistake in mistakes],
    }
