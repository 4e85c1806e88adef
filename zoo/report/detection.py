"""What the page shows of one detector: recall against false alarms, timelines, and its worst errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.evaluation.detection import Events, HeldOutEvents
from zoo.report.charts import BOTTOM, COLOURS, LEFT, RIGHT, TOP, Axis, Chart
from zoo.report.entries import Entry
from zoo.report.excerpts import WIDTH, Passage, passage_of

TIMELINES, TIMELINE_S, TIMELINE_WIDTH, ERROR_S, MAX_LANES = 2, 20.0, 960, 6.0, 6


@dataclass(frozen=True)
class Timeline:
    """`lanes` has, for each class, its true and its detected events: start and width in percent, and if matched."""

    name: str
    passage: Passage
    lanes: dict[str, list[list[tuple[float, float, bool]]]]
    label: str
    score: float


class _Timelines:
    """Of the first seed."""

    def __init__(self, held: HeldOutEvents, run: Entry) -> None:
        self.held, self.run, (self.stray, self.unfound) = held, run, held.doubted()
        self.kept = held.found["kept"] & (held.found["seed"] == 0)
        self.found, self.right = held.found[self.kept], held.partners[self.kept] >= 0
        self.matched = np.isin(np.arange(len(held.truth)), held.partners[self.kept])

    def around(self, event: Any, seconds: float, width: int = WIDTH) -> Timeline:
        held, row = self.held, event["clip"]
        whole = passage_of(self.run, held, row)
        first, seconds = whole.segment.start or 0, min(seconds, held.seconds[row])
        early = max(event["start"] - 1, (event["start"] + event["end"] - seconds) / 2)
        start = float(np.clip(min(early, event["start"] - seconds / 4), first, first + held.seconds[row] - seconds))
        lanes: dict[str, list[list[tuple[float, float, bool]]]] = {str(held.labels[event["label"]]): [[], []]}
        for side, (events, good) in enumerate(((held.truth, self.matched), (self.found, self.right))):
            inside = (events["clip"] == row) & (events["end"] > start) & (events["start"] < start + seconds)
            for one, matched in zip(events[inside], good[inside], strict=True):
                left, right = np.clip((np.array([one["start"], one["end"]]) - start) / seconds * 100, 0, 100).round(2)
                lane = lanes.setdefault(str(held.labels[one["label"]]), [[], []])
                lane[side].append((left, round(right - left, 2), bool(matched)))
        passage = whole.part(start, float(seconds), width)
        name, shown = f"{held.paths[row]}, {start:.1f} to {start + seconds:.1f} s", [*lanes.items()][:MAX_LANES]
        return Timeline(name, passage, dict(shown), shown[0][0], float(event["score"]))

    def false_alarms(self) -> Events:
        """The surest first, and those in background before those that are only badly timed."""
        mistimed = self.found[~self.right & ~self.held.stray[self.kept]]
        return np.concatenate([self.stray, mistimed[np.argsort(-mistimed["score"], kind="stable")]])

    def misses(self) -> Events:
        """Those that nothing was detected in come first, as among the suspects."""
        return np.concatenate([self.unfound, self.held.truth[~self.matched & self.held.touched(self.kept)]])

    def typical(self, count: int) -> Events:
        """Spread evenly over the true events, whether they were found or not."""
        places = np.unique((np.arange(count) + 0.5) * len(self.held.truth) // max(count, 1)).astype(int)
        return self.held.truth[places] if len(self.held.truth) else self.held.truth


def _recall_against_false_alarms(held: HeldOutEvents) -> Chart:
    """As one threshold on the events' scores falls. The dot is where each fold's own thresholds put the detector."""
    first, hours = held.found["seed"] == 0, held.hours.sum()
    scores = held.scores(0)
    reached = scores["false_alarms_per_hour"] or 0
    limit = max(3 * reached, 5 / hours)
    chart = Chart(Axis("False alarms an hour", [0, limit], LEFT, RIGHT), Axis("Recall", [0, 1], BOTTOM, TOP))
    curves = [("all classes", np.arange(len(held.labels)))] if len(held.labels) > 1 else []
    common = np.argsort(-np.bincount(held.truth["label"], minlength=len(held.labels)), kind="stable")
    curves += [(str(held.labels[label]), label) for label in common[: len(COLOURS) - 1]]
    for (name, labels), colour in zip(curves, COLOURS, strict=False):
        own, true = first & np.isin(held.found["label"], labels), np.isin(held.truth["label"], labels).sum()
        right = (held.partners[own] >= 0)[np.argsort(-held.found["score"][own], kind="stable")]
        rates, recalls = np.r_[0, np.cumsum(~right)] / hours, np.r_[0, np.cumsum(right)] / max(true, 1)
        shown = np.unique(np.linspace(0, np.count_nonzero(rates <= chart.x.high) - 1, 200).astype(int))
        chart.line(rates[shown], recalls[shown], colour, name)
        chart.legend.append((name, colour))
    chart.dots.append((chart.x.place(reached), chart.y.place(scores["event_recall"] or 0), 6))
    return chart


def detail(run: Entry, held: HeldOutEvents, count: int) -> dict[str, Any]:
    of = _Timelines(held, run)
    errors = {"false alarms": of.false_alarms(), "misses": of.misses()}
    worst = {
        kind: [of.around(event, ERROR_S) for event in events[: (count + 1) // 2]] for kind, events in errors.items()
    }
    timelines = [of.around(event, TIMELINE_S, width=TIMELINE_WIDTH) for event in of.typical(min(TIMELINES, count))]
    return {
        "curve": _recall_against_false_alarms(held),
        "timelines": timelines,
        "worst": worst,
        "errors": {kind: len(events) for kind, events in errors.items()},
        "passages": [one.passage for shown in (timelines, *worst.values()) for one in shown],
    }
