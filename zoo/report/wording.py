"""How a run's numbers are put into words, in the terminal and on the page alike."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from zoo.errors import examples
from zoo.evaluation.matching import END_SHARE, LONG_EVENT_S, START_SHARE, TOLERANCE_S
from zoo.progress import duration
from zoo.report.entries import (
    NEW_CLIPS,
    SMALL_GAP,
    TIE,
    UNDECIDED,
    WORSE_HERE,
    ConditionScores,
    Deployment,
    Entry,
    Failure,
)

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "map": "mAP",
    "auc": "AUC",
    "mcc": "MCC",
    "uar": "UAR",
    "precision": "Precision",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "micro_f1": "Micro F1",
    "ece": "Calibration error",
    "event_f1": "Event F1",
    "event_precision": "Event precision",
    "event_recall": "Event recall",
    "segment_f1": "Segment F1",
    "segment_precision": "Segment precision",
    "segment_recall": "Segment recall",
    "false_alarms_per_hour": "False alarms an hour",
    "background_alarms_per_hour": "Of those, in background",
}
IN_A_SENTENCE = METRIC_NAMES | {"accuracy": "accuracy", "event_f1": "event F1"}
UNITS = {"classify": "clips", "detect": "recordings"}
VERDICT_NOTES = {
    TIE: f"A tie is not reliably worse than the best, and is shown to be within {100 * SMALL_GAP:g} points of it.",
    WORSE_HERE: "Worse on these groups: behind the best on each, but they are too few to speak for other groups.",
    UNDECIDED: "Undecided: on other groups, or with other seeds, it may be as good as the best or well behind it.",
}
SEED_NOTE = "With this seed: it or the best was trained once, and another seed may turn that round. Try seed=[0,1,2]."
RIVALS = {
    TIE: "It ties with {}.",
    UNDECIDED: "It is not shown to be better than {}.",
    WORSE_HERE: "It beats {} on each of these few groups.",
}
UAR_NOTE = "The classes are unbalanced, so models are ranked by UAR: the mean of each class's recall."
DEPLOYMENT_TITLE = "Deployed: one clip at a time, on one thread of ONNX Runtime"
CACHE_NOTE = "* Features came from an earlier run's cache, so the time leaves out the backbone's pass."


def percent(value: float | None) -> str:
    return "–" if value is None else f"{100 * round(value, 3):.1f}"


def interval(ends: Sequence[float] | None) -> str:
    return "–".join(map(percent, ends)) if ends else "–"


def decimal(value: float | None) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.3f}"


def rate(value: float | None) -> str:
    return "–" if value is None else f"{value:,.{1 if value < 100 else 0}f}"


def figure(value: float | None, name: str) -> str:
    return rate(value) if name.endswith("_per_hour") else decimal(value)


def title(run: Entry | Failure) -> str:
    held = "" if isinstance(run, Entry) and run.model else "held-out "
    tested = f"{run.clips:,} {held}clips"
    if isinstance(run, Entry) and run.events is not None:
        tested = f"{run.events:,} {held}events in {duration(3600 * run.hours)}"
    return f"{run.data}: {run.protocol}, {tested}"


def leak(run: Entry | Failure) -> str | None:
    if run.leak and isinstance(run, Entry) and run.model:
        new = [fold.metrics[run.ranked_by] for fold in run.folds if fold.fold == NEW_CLIPS]
        rest = f" On the others it scores {percent(new[0])}%." if new else ""
        return f"Not held out: {run.id} was trained on {run.leak:.1%} of these clips.{rest}"
    return f"Leaking split: {run.leak:.1%} of the test clips have a relative in training." if run.leak else None


def match_rule(run: Entry) -> str:
    given = run.tolerance_s
    within = f"{given or TOLERANCE_S:g} s"
    start = within if given else f"{within} ({START_SHARE:.0%} of its length if that is over {LONG_EVENT_S:g} s)"
    return (
        f"An event is found if a detection starts within {start} of it, and ends within {within} or {END_SHARE:.0%} "
        "of its length; data.tolerance_s sets that. Any other detection is a false alarm."
    )


def baseline(run: Entry) -> str:
    """What to read a score against, and whether it is clearly better."""
    score = f"{percent(run.baseline)}%"
    rule = match_rule(run) if run.task == "detect" else ""
    if run.ranked_by not in run.intervals:
        return f"With one group or no events, the score has no interval. {rule}".strip()
    if rule:
        return rule if run.beats_baseline else f"{run.id} is not shown to find any events. {rule}"
    if run.beats_baseline:
        return f"Always naming the commonest class would score {score}."
    return f"{run.id} does not clearly beat always naming the commonest class, which scores {score}."


def choice(run: Entry) -> str:
    """What `backbone: auto` chose for the saved model and why, and where the folds differed."""
    counts = Counter(fold.chosen for fold in run.folds if fold.reason)
    folds = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
    differences = "" if set(counts) == {run.chosen} else f" The folds chose {folds}."
    return f"{run.id}: {run.reason}{differences}"


def settings(run: Entry) -> str:
    values = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in run.varied.items()}
    return " ".join(f"{key}={value}" for key, value in values.items())


COLUMNS: dict[str, list[tuple[str, str, Callable[[float | None], str]]]] = {
    "classify": [("auc", "AUC", decimal), ("mcc", "MCC", decimal)],
    "detect": [
        ("event_precision", "Precision", percent),
        ("event_recall", "Recall", percent),
        ("false_alarms_per_hour", "False alarms/h", rate),
        ("auc", "Frame AUC", decimal),
    ],
}


def verdict(run: Entry) -> str:
    shown = "tie" if run.verdict == TIE else run.verdict
    return shown if run.covers_seeds or run.verdict == UNDECIDED else f"{shown} with this seed"


def cells(run: Entry) -> dict[str, str]:
    """A row of the ranking, by column heading."""
    metric, cost = run.ranked_by, run.cost
    return {
        METRIC_NAMES[metric]: percent(run.metrics[metric]),
        "95% interval": interval(run.intervals.get(metric)),
        **({"Accuracy": percent(run.metrics["accuracy"])} if metric == "uar" else {}),
        **{heading: shown(run.metrics[name]) for name, heading, shown in COLUMNS[run.task]},
        "GPU MiB": "–" if cost.peak_gpu_mib is None else f"{cost.peak_gpu_mib:,.0f}",
        "RAM MiB": f"{cost.peak_ram_mib:,.0f}",
        "Time": duration(cost.wall_s) + ("*" if cost.cache_hit else ""),
        "Verdict": verdict(run),
    }


def notebook_row(run: Entry | Failure) -> dict[str, str | int]:
    outcome = {"Verdict": run.error} if isinstance(run, Failure) else cells(run)
    return {"Model": run.id, **outcome, "Tested on": title(run), "Warnings": leak(run) or len(run.warnings)}


def deployments(runs: Sequence[Entry]) -> list[dict[str, str]]:
    """The rows of the table of exported models' costs."""
    return [{"Model": run.id} | _deployment(run.deployment) for run in runs if run.deployment]


def _deployment(cost: Deployment) -> dict[str, str]:
    return {
        "Precision": cost.precision,
        "Parameters": f"{cost.parameters:,}",
        "File MB": f"{cost.file_mb:,.1f}",
        "Median ms": f"{cost.latency_ms:,.1f}",
        "95th percentile ms": f"{cost.latency_p95_ms:,.1f}",
        "RAM MiB": f"{cost.peak_ram_mib:,.0f}",
        "Agrees with torch": f"{percent(cost.agreement)}% of {cost.clips}",
    }


def groups(run: Entry) -> list[dict[str, str]]:
    """The rows of the table by group, the worst first. Tiny groups say no more than the mistakes do."""
    found = run.by_group
    if len(found) < 2 or all(row.get("clips", 9) < (2 if run.model else 5) for row in found):
        return []
    if run.task == "classify":
        return [
            {"Group": row["group"], "Clips": f"{row['clips']:,}", "Accuracy": percent(row["accuracy"])}
            | {"95% interval": interval([row["accuracy_low"], row["accuracy_high"]])}
            for row in found
        ]
    return [
        {"Group": row["group"], "Events": f"{row['events']:,}", "Audio": duration(3600 * row["hours"])}
        | {METRIC_NAMES[name]: percent(row[name]) for name in ("event_f1", "event_recall")}
        | {"False alarms/h": rate(row["false_alarms_per_hour"])}
        for row in found
    ]


def conditions(run: Entry) -> list[dict[str, str]]:
    """The rows of the table of conditions, after that of the audio as it is."""
    if not run.conditions:
        return []
    metric = run.ranked_by
    recorded = ConditionScores(name="As recorded", metrics=run.metrics, intervals=run.intervals)
    return [
        {"Condition": one.name, METRIC_NAMES[metric]: percent(one.metrics[metric])}
        | {"95% interval": interval(one.intervals.get(metric))}
        | {"Change": "" if one is recorded else f"{100 * ((one.metrics[metric] or 0) - (run.score or 0)):+.1f}"}
        | {heading: shown(one.metrics[name]) for name, heading, shown in COLUMNS[run.task]}
        for one in [recorded, *run.conditions]
    ]


def warnings(runs: Sequence[Entry]) -> list[tuple[str, str]]:
    """Each distinct warning, after the runs that it concerns."""
    concerned = defaultdict(list)
    for run in runs:
        for warning in dict.fromkeys(run.warnings):
            concerned[warning].append(run.id)
    everyone = f"All {len(runs)} models"
    return [
        (everyone if 1 < len(ids) == len(runs) else examples(ids, 8, ", "), text) for text, ids in concerned.items()
    ]


def apart(run: Entry, earlier: Sequence[Entry]) -> str:
    """Why a table is not one with the most similar of those above it, whose best runs are `earlier`."""
    if any(other.tested_on == run.tested_on for other in earlier):
        honest = any(other.tested_on == run.tested_on and not other.leak for other in earlier)
        why = "these scores leak, and are too high" if run.leak and honest else "its folds are different"
        reason = f"it has the same clips, but {why}"
    elif any(other.tested_on.audio == run.tested_on.audio for other in earlier):
        reason = "it has the same audio, but other labels"
    else:
        reason = "it was tested on other audio"
    return f"This table stands apart because {reason}. Scores compare only within a table."


def notes(runs: Sequence[Entry]) -> list[str]:
    applies = {UAR_NOTE: any(run.ranked_by == "uar" for run in runs)}
    applies |= {note: any(run.verdict == kind for run in runs) for kind, note in VERDICT_NOTES.items()}
    applies[SEED_NOTE] = any(not run.covers_seeds and run.verdict != UNDECIDED for run in runs)
    applies[CACHE_NOTE] = any(run.cost.cache_hit for run in runs)
    return [note for note in applies if applies[note]]


def summary(runs: Sequence[Entry]) -> str:
    """The answer in a few sentences: which model, how good, and whether it really won."""
    best = runs[0]
    ends = interval(best.intervals.get(best.ranked_by))
    score = f"{best.id} scores {percent(best.score)}% {IN_A_SENTENCE[best.ranked_by]} (95% interval: {ends})."
    if best.leak:
        return f"{score} That is not what new audio will score."
    rivals = []
    for kind, sentence in RIVALS.items():
        if ids := [run.id for run in runs if run.verdict == kind]:
            rivals.append(sentence.format(ids[0] if len(ids) == 1 else f"{len(ids)} of the others"))
    if len(runs) > 1 and not rivals:
        covers_seeds = all(run.covers_seeds for run in runs)
        rivals.append("It is reliably better than the rest." if covers_seeds else "With this seed it beats the rest.")
    return " ".join([score, baseline(best), *rivals])
