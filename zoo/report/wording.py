"""How a run's numbers are put into words, in the terminal and on the page alike."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence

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
MATCH_NOTE = (
    "An event is found if a detection starts within 0.2 s of it, and ends within 0.2 s or a fifth of its length. "
    "Any other detection is a false alarm."
)
UAR_NOTE = "The classes are unbalanced, so models are ranked by UAR: the mean of each class's recall."
DEPLOYMENT_TITLE = "Deployed: one clip at a time, on one thread of ONNX Runtime"
CACHE_NOTE = "* Features came from an earlier run's cache, so the time leaves out the backbone's pass."


def percent(value: float | None) -> str:
    return "–" if value is None else f"{100 * round(value, 3):.1f}"


def decimal(value: float | None) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.3f}"


def rate(value: float | None) -> str:
    return "–" if value is None else f"{value:,.{1 if value < 100 else 0}f}"


def figure(value: float | None, name: str) -> str:
    return rate(value) if name.endswith("_per_hour") else decimal(value)


def title(run: Run) -> str:
    tested = f"{run['clips']:,} held-out clips"
    if "events" in run:
        tested = f"{run['events']:,} held-out events in {duration(3600 * run['hours'])}"
    return f"{run['data']}: {run['protocol']}, {tested}"


def leak(run: Run) -> str | None:
    return f"Leaking split: {run['leak']:.1%} of the test clips have a relative in training." if run["leak"] else None


def baseline(run: Run) -> str:
    """What to read a score against, and whether it is clearly better."""
    score = f"{percent(run['baseline'])}%"
    if run["task"] == "detect":
        return MATCH_NOTE if beats_baseline(run) else f"{run['id']} is not shown to find any events. {MATCH_NOTE}"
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
    interval = run["intervals"].get(metric)
    verdict = "tie" if run["verdict"] == TIE else run["verdict"]
    return {
        METRIC_NAMES[metric]: percent(run["metrics"][metric]),
        "95% interval": "–".join(map(percent, interval)) if interval else "–",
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
        "Precision": cost["precision"],
        "Parameters": f"{cost['parameters']:,}",
        "File MB": f"{cost['file_mb']:,.1f}",
        "Median ms": f"{cost['latency_ms']:,.1f}",
        "95th percentile ms": f"{cost['latency_p95_ms']:,.1f}",
        "RAM MiB": f"{cost['peak_ram_mib']:,.0f}",
        "Agrees with torch": f"{percent(cost['agreement'])}% of {cost['clips']}",
    }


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
    return " ".join(sentences + ["It is reliably better than the rest."] * (len(runs) > 1 and len(sentences) == 2))
