"""The leaderboard: recipes' results, kept in results/recipes, and the page that is made of them.

python benchmarks/leaderboard.py              writes docs/leaderboard.md from the kept results
python benchmarks/leaderboard.py RECIPE...    first runs those recipes into runs/, each from an empty cache
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import HERE, ZOO, commit, hardware
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from ruamel.yaml import YAML

from zoo.report import wording

KEPT = "id backbone head augment unfreeze varied data protocol leak clips multi_label metrics intervals cost verdict"
KEPT += " ranked_by task"


def keep(recipe, folder):
    """Stores a run's scores and costs, without paths or the names of clips."""
    runs = []
    for run in json.loads((folder / "results.json").read_text())["runs"]:
        chosen = [fold["chosen"] for fold in run["folds"] if "chosen" in fold]
        runs.append({key: run[key] for key in KEPT.split()} | ({"chosen": chosen} if chosen else {}))
    machine = hardware() | {"threads": int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))}
    rounded = json.loads(json.dumps(runs), parse_float=lambda text: round(float(text), 5))
    lines = ",\n".join(map(json.dumps, rounded))
    path = HERE / "results/recipes" / f"{recipe.replace('/', '-')}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f'{{"recipe": "{recipe}", "commit": "{commit()}", "hardware": {json.dumps(machine)}, "runs": [\n{lines}\n]}}\n'
    )


def measure(recipe):
    with tempfile.TemporaryDirectory() as cache:
        folder = Path("runs", recipe.replace("/", "-"))
        subprocess.run([*ZOO, "run", recipe, "--out", folder], check=True, env=os.environ | {"ZOO_CACHE_DIR": cache})
    keep(recipe, folder)


def _backbone(spec):
    if isinstance(spec, str):
        return spec
    return (
        " & ".join(map(_backbone, spec["of"])) if "of" in spec else spec.get("weights", spec["name"]).rpartition("/")[2]
    )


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


def page():
    kept = [json.loads(path.read_text()) for path in sorted((HERE / "results/recipes").glob("*.json"))]
    templates = Environment(loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True)
    return templates.get_template("leaderboard.md.jinja").render(
        results={one["recipe"]: one for one in kept},
        published=YAML(typ="safe").load(HERE / "published.yaml"),
        cells=lambda run: wording.cells({"ranked_by": "accuracy", "task": "classify"} | run),
        percent=wording.percent,
        describe=describe,
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        measure(name)
    (HERE.parent / "docs/leaderboard.md").write_text(page(), encoding="utf-8")
