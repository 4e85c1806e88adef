"""Writes docs/leaderboard.md and docs/performance.md. Every measured figure in them comes from a file in results/.

Usage: python benchmarks/pages.py
"""

import json
from collections import Counter
from statistics import fmean

from harness import HERE
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from ruamel.yaml import YAML

from zoo.report import wording
from zoo.report.entries import Entry, RunCost

PAGES = "leaderboard.md", "performance.md"


def _seconds(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def ratio_line(row):
    ratio = row["peer_s"] / row["zoo_s"] if row["peer"] else None
    shown = "" if ratio is None else f"**{ratio:.2f}**" if round(ratio, 2) < 1 else f"{ratio:.3g}"
    shown += f" ±{max(row['error'], 0.01):.0%}" if row["error"] else ""
    times = _seconds(row["zoo_s"]), f"{row['zoo_mib']:,.0f}", row["peer"] or "", _seconds(row["peer_s"])
    return f"| {' | '.join([row['task'], row['through'], row['input'], *times, shown, row['same'], row['note']])} |"


def _backbone(spec):
    if isinstance(spec, str):
        return spec
    if "of" in spec:
        return " & ".join(map(_backbone, spec["of"]))
    return spec.get("weights", spec["name"]).rpartition("/")[2]


def cells(run):
    """A recorded run keeps only some keys of its entry."""
    return wording.cells(Entry.model_construct(**run | {"cost": RunCost(**run["cost"])}))


def describe(run):
    if run["id"] == "nested-selection":
        return f"**nested selection among {run['varied']['compared']}**"
    if run["backbone"] == "auto":
        counts = Counter(name.replace(" + ", " & ") for name in run["chosen"]).most_common()
        return "**auto**: " + ", ".join(f"{name} in {count} fold{'s' * (count > 1)}" for name, count in counts)
    varied = run["varied"]
    words = [f"{_backbone(varied.get('backbone', run['backbone']))} + {run['head']}", *run["augment"]]
    words += {"none": [], "all": ["fine-tuned"]}.get(run["unfreeze"], [f"top {run['unfreeze']} fine-tuned"])
    return ", ".join(words + ["Patchout"] * bool(varied.get("backbone.patchout")))


def page(name):
    stored = {path: json.loads(path.read_text()) for path in sorted((HERE / "results").rglob("*.json"))}
    templates = Environment(loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {"percent": wording.percent, "seconds": _seconds, "whole": "{:,.0f}".format, "mean": fmean}
    return templates.get_template(f"{name}.jinja").render(
        {path.stem: one for path, one in stored.items() if path.parent.name == "results"},
        ratios=sorted((one for one in stored.values() if "rows" in one), key=lambda one: one["order"]),
        results={one["recipe"]: one for one in stored.values() if "recipe" in one},
        fine_tuning=[one for path, one in stored.items() if path.parent.name == "fine_tuning"],
        published=YAML(typ="safe").load(HERE / "published.yaml"),
        wording=wording,
        cells=cells,
        describe=describe,
        ratio_line=ratio_line,
    )


if __name__ == "__main__":
    for name in PAGES:
        (HERE.parent / "docs" / name).write_text(page(name), encoding="utf-8")
