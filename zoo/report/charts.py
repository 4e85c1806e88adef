"""The geometry of the page's charts. The templates draw it as SVG, which costs no plotting library's start-up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zoo.evaluation.calibration import reliability
from zoo.evaluation.classification import HeldOutClips
from zoo.report.entries import Entry
from zoo.report.wording import METRIC_NAMES

LEFT, RIGHT, TOP, BOTTOM = 52, 428, 12, 252  # The plotting area, in a picture of 440 by 296.
COLOURS = ["#2563eb", "#ea580c", "#059669", "#c026d3", "#ca8a04", "#0891b2", "#dc2626", "#7c3aed", "#65a30d", "#78716c"]
GREY = "#94a3b880"
MAX_MATRIX_CLASSES, MAX_CURVE_POINTS = 60, 80


@dataclass
class Axis:
    """Round ticks that cover `values`, laid from pixel `start` to `end`."""

    title: str
    values: Sequence[float]
    start: float
    end: float
    ceiling: float = math.inf
    least_step: float = 1e-3

    def __post_init__(self) -> None:
        low, high = min(self.values), max(self.values)
        rough = max((high - low) / 5, self.least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough)
        last = min(math.ceil(high / step - 1e-9), self.ceiling / step)
        first = min(math.floor(low / step + 1e-9), last - 1)
        self.low, self.high = first * step, last * step
        self.ticks = [(f"{n * step:,.6g}", self.place(n * step)) for n in np.arange(first, last + 1)]

    def place(self, values: ArrayLike) -> Any:
        """The pixel of a value, or a list of those of several."""
        shares = (np.asarray(values) - self.low) / (self.high - self.low)
        return np.round(self.start + shares * (self.end - self.start), 1).tolist()


@dataclass
class Chart:
    x: Axis
    y: Axis
    lines: list[dict[str, Any]] = field(default_factory=list)
    points: list[dict[str, Any]] = field(default_factory=list)
    dots: list[tuple[float, float, float]] = field(default_factory=list)  # x, y, radius
    legend: list[tuple[str, str]] = field(default_factory=list)

    def line(self, xs: Any, ys: Any, colour: str, name: str) -> None:
        path = " ".join(f"{x},{y}" for x, y in zip(self.x.place(xs), self.y.place(ys), strict=True))
        self.lines.append({"path": path if len(xs) > 1 else f"{path} {path}", "colour": colour, "name": name})


def score_range(run: Entry) -> tuple[float, float, float]:
    """The ranking score between the ends of its interval, in percent."""
    score = run.score or 0
    low, high = run.intervals.get(run.ranked_by, (score, score))
    return 100 * low, 100 * score, 100 * high


def score_axis(runs: Sequence[Entry], start: float, end: float) -> Axis:
    values = [value for run in runs for value in score_range(run)]
    return Axis(f"{METRIC_NAMES[runs[0].ranked_by]}, %", values, start, end, ceiling=100, least_step=0.5)


def against_cost(runs: Sequence[Entry], key: str, title: str) -> Chart:
    costs = [getattr(run.cost, key) or 0 for run in runs]
    chart = Chart(Axis(title, [0, 1.05 * max(costs)], LEFT, RIGHT), score_axis(runs, BOTTOM, TOP))
    for run, cost in reversed(list(zip(runs, costs, strict=True))):  # The best is drawn last, on top.
        low, y, high = chart.y.place(score_range(run))
        chart.points.append({"x": chart.x.place(cost), "y": y, "low": low, "high": high, "run": run})
    return chart


def roc(labels: Sequence[str], classes: dict[str, Any]) -> Chart:
    """With more classes than colours, the weakest get one."""
    chart = Chart(Axis("False positive rate", [0, 1], LEFT, RIGHT), Axis("True positive rate", [0, 1], BOTTOM, TOP))
    drawn = [i for i in np.argsort(classes["auc"], kind="stable") if classes["roc"][i]]
    colours = dict(zip(drawn, COLOURS if len(drawn) <= len(COLOURS) else COLOURS[:5], strict=False))
    for i in drawn[:MAX_MATRIX_CLASSES][::-1]:
        xs, ys = classes["roc"][i]
        kept = np.unique(np.linspace(0, len(xs) - 1, MAX_CURVE_POINTS).round().astype(int))
        chart.line(xs[kept], ys[kept], colours.get(i, GREY), labels[i])
    chart.legend = [(f"{labels[i]} {classes['auc'][i]:.3f}", colour) for i, colour in colours.items()]
    if len(colours) < len(drawn):
        chart.legend.append(("other classes", GREY))
    return chart


def calibration(held: HeldOutClips) -> Chart:
    chart = Chart(Axis("Confidence", [0, 1], LEFT, RIGHT), Axis("Share that was right", [0, 1], BOTTOM, TOP))
    chart.line([0, 1], [0, 1], GREY, "perfect")
    for confidence, right, share in zip(*reliability(held.probabilities[0], held.truth, held.multi_label), strict=True):
        chart.dots.append((chart.x.place(confidence), chart.y.place(right), round(3 + 9 * share**0.5, 1)))
    return chart


def learning(run: Entry, measure: str) -> Chart | None:
    """A line for each fold's training and validation clips."""
    histories = [fold.history for fold in run.folds if fold.history][:20]
    if not histories:
        return None
    sides = [("train", COLOURS[0]), ("validation", COLOURS[1])]
    sides = [(side, colour) for side, colour in sides if f"{side}_loss" in histories[0][0]]
    series = [([e[f"{s}_{measure}"] for e in h if f"{s}_loss" in e], s, c) for h in histories for s, c in sides]
    epochs = Axis("Epoch", [0, max(map(len, histories))], LEFT, RIGHT, least_step=1)
    values = Axis(measure.capitalize(), [0, *(value for ys, _, _ in series for value in ys)], BOTTOM, TOP)
    chart = Chart(epochs, values, legend=sides)
    for ys, side, colour in series:
        chart.line(range(1, len(ys) + 1), ys, colour, side)
    return chart
