"""Runs recipes into runs/, each from an empty cache, and keeps their results. `pages.py` makes the leaderboard of them.

Usage: python benchmarks/leaderboard.py RECIPE...
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, ZOO, cold_cache, commit, hardware

KEPT = "id backbone head augment unfreeze varied data protocol leak clips multi_label metrics intervals cost verdict"
KEPT += " covers_seeds ranked_by task"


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
        cold_cache(Path(cache))
        subprocess.run([*ZOO, "run", recipe, "--out", folder], check=True, env=os.environ | {"ZOO_CACHE_DIR": cache})
    keep(recipe, folder)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        measure(name)
