"""How a run's numbers are put into words, in the terminal and on the page alike."""

import json
import math
from collections.abc import Sequence

from zoo.progress import duration
from zoo.report.results import Run, main_metric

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
}
TIE_NOTE = (
    "A tie is not distinguishable from the best: a paired test, corrected for the number of combinations, has p ≥ 0.05."
)
DEPLOYMENT_TITLE = "Deployed: one clip at a time, on one thread of ONNX Runtime"
CACHE_NOTE = "* Features came from an earlier run's cache, so the time leaves out the backbone's pass."


def percent(value: float | None) -> str:
    return "–" if value is None else f"{100 * round(value, 3):.1f}"


def decimal(value: float | None) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.3f}"


def title(run: Run) -> str:
    return f"{run['data']}: {run['protocol']}, {run['clips']:,} held-out clips"


def leak(run: Run) -> str | None:
    return f"Leaking split: {run['leak']:.1%} of the test clips have a relative in training." if run["leak"] else None


def settings(run: Run) -> str:
    values = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in run["varied"].items()}
    return " ".join(f"{key}={value}" for key, value in values.items())


def cells(run: Run) -> dict[str, str]:
    """A row of the ranking, by column heading."""
    metric, cost = main_metric(run), run["cost"]
    interval = run["intervals"].get(metric)
    verdict = "tie" if run["verdict"] == "not distinguishable" else run["verdict"]
    return {
        METRIC_NAMES[metric]: percent(run["metrics"][metric]),
        "95% interval": "–".join(map(percent, interval)) if interval else "–",
        "AUC": decimal(run["metrics"]["auc"]),
        "MCC": decimal(run["metrics"]["mcc"]),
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
    ties, cached = any(r["verdict"] == "not distinguishable" for r in runs), any(r["cost"]["cache_hit"] for r in runs)
    return [TIE_NOTE] * ties + [CACHE_NOTE] * cached


def summary(runs: Sequence[Run]) -> str:
    """The answer in a sentence or two: which model, how good, and whether it really won."""
    best, row = runs[0], list(cells(runs[0]).items())
    metric = "mAP" if best["multi_label"] else "accuracy"
    opening = f"{best['id']} scores {row[0][1]}% {metric} (95% interval: {row[1][1]})."
    ties = [run for run in runs if run["verdict"] == "not distinguishable"]
    if not ties:
        return opening + " It is reliably better than the rest." * (len(runs) > 1)
    named = ties[0]["id"] if len(ties) == 1 else f"{len(ties)} of the others"
    return f"{opening} These clips cannot tell it apart from {named}."
