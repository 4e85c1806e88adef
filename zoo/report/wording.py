"""How a run's numbers are put into words, in the terminal and on the page alike."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from zoo.errors import examples
from zoo.evaluation.matching import END_SHARE, LONG_EVENT_S, START_SHARE, TOLERANCE_S
from zoo.progress import duration
from zoo.report.results import SMALL_GAP, TIE, UNDECIDED, Run, beats_baseline, main_metric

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
UNITS = {"classify": "clips", "detect": "recordings"}
VERDICT_NOTES = {
    TIE: f"A tie is not reliably worse than the best, and is shown to be within {100 * SMALL_GAP:g} points of it.",
    UNDECIDED: "With too few groups to tell, a model may be as good as the best, or well behind it.",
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


def title(run: Run) -> str:
    held = "" if "model" in run else "held-out "
    tested = f"{run['clips']:,} {held}clips"
    if "events" in run:
        tested = f"{run['events']:,} {held}events in {duration(3600 * run['hours'])}"
    return f"{run['data']}: {run['protocol']}, {tested}"


def leak(run: Run) -> str | None:
    if run["leak"] and "model" in run:
        new = [fold["metrics"][main_metric(run)] for fold in run["folds"] if fold["fold"] == "new"]
        rest = f" On the others it scores {percent(new[0])}%." if new else ""
        return f"Not held out: {run['id']} was trained on {run['leak']:.1%} of these clips.{rest}"
    return f"Leaking split: {run['leak']:.1%} of the test clips have a relative in training." if run["leak"] else None


def match_rule(run: Run) -> str:
    given = run.get("tolerance_s", TOLERANCE_S)
    within = f"{given or TOLERANCE_S:g} s"
    start = within if given else f"{within} ({START_SHARE:.0%} of its length if that is over {LONG_EVENT_S:g} s)"
    return (
        f"An event is found if a detection starts within {start} of it, and ends within {within} or {END_SHARE:.0%} "
        "of its length; data.tolerance_s sets that. Any other detection is a false alarm."
    )


def baseline(run: Run) -> str:
    """What to read a score against, and whether it is clearly better."""
    score = f"{percent(run['baseline'])}%"
    rule = match_rule(run) if run["task"] == "detect" else ""
    if main_metric(run) not in run["intervals"]:
        return f"With one group or no events, the score has no interval. {rule}".strip()
    if rule:
        return rule if beats_baseline(run) else f"{run['id']} is not shown to find any events. {rule}"
    if beats_baseline(run):
        return f"Always naming the commonest class would score {score}."
    return f"{run['id']} does not clearly beat always naming the commonest class, which scores {score}."


def choice(run: Run) -> str:
    """What `backbone: auto` chose for the saved model and why, and where the folds differed."""
    counts = Counter(fold["chosen"] for fold in run["folds"] if "reason" in fold)
    folds = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
    return f"{run['id']}: {run['reason']}" + f" The folds chose {folds}." * (set(counts) != {run["chosen"]})


def settings(run: Run) -> str:
    values = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in run["varied"].items()}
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


def cells(run: Run) -> dict[str, str]:
    """A row of the ranking, by column heading."""
    metric, cost = main_metric(run), run["cost"]
    verdict = "tie" if run["verdict"] == TIE else run["verdict"]
    return {
        METRIC_NAMES[metric]: percent(run["metrics"][metric]),
        "95% interval": interval(run["intervals"].get(metric)),
        **({"Accuracy": percent(run["metrics"]["accuracy"])} if metric == "uar" else {}),
        **{heading: shown(run["metrics"][name]) for name, heading, shown in COLUMNS[run["task"]]},
        "GPU MiB": "–" if cost["peak_gpu_mib"] is None else f"{cost['peak_gpu_mib']:,.0f}",
        "RAM MiB": f"{cost['peak_ram_mib']:,.0f}",
        "Time": duration(cost["wall_s"]) + "*" * cost["cache_hit"],
        "Verdict": verdict,
    }


def deployment(run: Run) -> dict[str, str]:
    """A row of the exported models' costs, by column heading."""
    cost = run["deployment"]
    return {
        "Model": run["id"],
        "Precision": cost["precision"],
        "Parameters": f"{cost['parameters']:,}",
        "File MB": f"{cost['file_mb']:,.1f}",
        "Median ms": f"{cost['latency_ms']:,.1f}",
        "95th percentile ms": f"{cost['latency_p95_ms']:,.1f}",
        "RAM MiB": f"{cost['peak_ram_mib']:,.0f}",
        "Agrees with torch": f"{percent(cost['agreement'])}% of {cost['clips']}",
    }


def groups(run: Run) -> list[dict[str, str]]:
    """The rows of the table by group, the worst first. Tiny groups say no more than the mistakes do."""
    found = run.get("by_group", [])
    if len(found) < 2 or all(row.get("clips", 9) < (2 if "model" in run else 5) for row in found):
        return []
    if run["task"] == "classify":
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


def conditions(run: Run) -> list[dict[str, str]]:
    """The rows of the table of conditions, after that of the audio as it is."""
    metric, changed = main_metric(run), run.get("conditions", [])
    return [
        {"Condition": one.get("name", "As recorded"), METRIC_NAMES[metric]: percent(one["metrics"][metric])}
        | {"95% interval": interval(one["intervals"].get(metric))}
        | {"Change": f"{100 * ((one['metrics'][metric] or 0) - (run['metrics'][metric] or 0)):+.1f}" * (one is not run)}
        | {heading: shown(one["metrics"][name]) for name, heading, shown in COLUMNS[run["task"]]}
        for one in ([run, *changed] if changed else [])
    ]


def warnings(runs: Sequence[Run]) -> list[tuple[str, str]]:
    """Each distinct warning, after the runs that it concerns."""
    concerned = defaultdict(list)
    for run in runs:
        for warning in dict.fromkeys(run["warnings"]):
            concerned[warning].append(run["id"])
    everyone = f"All {len(runs)} models"
    return [
        (everyone if 1 < len(ids) == len(runs) else examples(ids, 8, ", "), text) for text, ids in concerned.items()
    ]


def apart(run: Run, earlier: Sequence[Run]) -> str:
    """Why a table is not one with the most similar of those above it, whose best runs are `earlier`."""
    if any(other["tested_on"] == run["tested_on"] for other in earlier):
        honest = any(other["tested_on"] == run["tested_on"] and not other["leak"] for other in earlier)
        why = "these scores leak, and are too high" if run["leak"] and honest else "its folds are different"
        reason = f"it has the same clips, but {why}"
    elif any(other["tested_on"]["audio"] == run["tested_on"]["audio"] for other in earlier):
        reason = "it has the same audio, but other labels"
    else:
        reason = "it was tested on other audio"
    return f"This table stands apart because {reason}. Scores compare only within a table."


def notes(runs: Sequence[Run]) -> list[str]:
    verdicts = [note for verdict, note in VERDICT_NOTES.items() if any(run["verdict"] == verdict for run in runs)]
    unbalanced, cached = any(main_metric(r) == "uar" for r in runs), any(r["cost"]["cache_hit"] for r in runs)
    return [UAR_NOTE] * unbalanced + verdicts + [CACHE_NOTE] * cached


def summary(runs: Sequence[Run]) -> str:
    """The answer in a few sentences: which model, how good, and whether it really won."""
    best, row = runs[0], list(cells(runs[0]).items())
    metric = row[0][0].replace("Accuracy", "accuracy").replace("Event", "event")
    sentences = [f"{best['id']} scores {row[0][1]}% {metric} (95% interval: {row[1][1]}).", baseline(best)]
    for verdict, sentence in ((TIE, "It ties with {}."), (UNDECIDED, "There are too few groups to tell it from {}.")):
        if ids := [run["id"] for run in runs if run["verdict"] == verdict]:
            sentences.append(sentence.format(ids[0] if len(ids) == 1 else f"{len(ids)} of the others"))
    if best["leak"]:
        return f"{sentences[0]} That is not what new audio will score."
    return " ".join(sentences + ["It is reliably better than the rest."] * (len(runs) > 1 and len(sentences) == 2))
