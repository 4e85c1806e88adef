"""A run's results: their ranking, and their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, create_model

from zoo.errors import ZooError, suggest
from zoo.evaluation.classification import HeldOutClips
from zoo.evaluation.detection import HeldOutEvents
from zoo.evaluation.held_out import HeldOut
from zoo.registry import validated
from zoo.store.atomic import DAMAGED_ARRAYS, write_json
from zoo.store.outputs import update
from zoo.store.saved import read_versioned
from zoo.store.text import write_csv
from zoo.tabular import Tabular, as_rows, dataframe

RESULTS_VERSION = 2
HELD_OUT: dict[str, type[HeldOut]] = {"classify": HeldOutClips, "detect": HeldOutEvents}
HELD_OUT_FILE = "held_out.npz"
SMALL_GAP = 0.05
TIE, UNDECIDED = "not distinguishable", "too few groups to tell"
Run = dict[str, Any]


def _having(keys: str, base: type[BaseModel] = BaseModel, **typed: Any) -> Any:
    wanted: dict[str, Any] = dict.fromkeys(keys.split(), Any) | typed
    return create_model("Stored", __base__=base, **wanted)


# What the ranking and the report read of a stored results.json.
_File = _having("", runs=list[Run])
_Entry = _having(
    "status backbone head augment unfreeze data protocol clips multi_label",
    id=str,
    data_root=str,
    task=(Literal["classify", "detect"], "classify"),
    varied=dict,
    leak=float,
    warnings=list[str],
)
_Failed = _having("error", _Entry)
_Finished = _having(
    "",
    _Entry,
    metrics=_having("auc"),
    intervals=dict[str, list[float]],
    seeds=list[dict],
    folds=list[_having("history")],  # type: ignore[misc]
    cost=_having("peak_gpu_mib cache_hit", wall_s=float, peak_ram_mib=float),
)


def _stored(runs: list[Run]) -> dict[str, Any]:
    return {"format_version": RESULTS_VERSION, "runs": runs}


@dataclass
class Results(Sequence[Run], Tabular):
    """The entries of results.json, the best first. `results["runs"]` reads as in that file."""

    folder: Path
    runs: list[Run]

    def __getitem__(self, index: Any) -> Any:
        return _stored(self.runs)[index] if isinstance(index, str) else self.runs[index]

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run["status"] == "ok"]

    @property
    def best_model(self) -> Path:
        """The folder of the best combination's model, for `load_model`."""
        if not self.finished:
            raise ZooError("No combination finished.")
        return self.folder / self.finished[0]["id"] / "model"

    def records(self) -> list[dict[str, Any]]:
        return list(map(_record, self.runs))

    def _shown(self) -> list[dict[str, Any]]:
        from zoo.report import wording

        return [
            {"Model": run["id"], **(wording.cells(run) if "verdict" in run else {"Verdict": run.get("error", "")})}
            | {"Tested on": wording.title(run), "Warnings": wording.leak(run) or len(run["warnings"])}
            for run in self.runs
        ]

    def predictions(self, id: str | None = None) -> Any:
        """A combination's held-out predictions or events, as a DataFrame. The default is the best one's."""
        return self._stored_table(id, 0)

    def suspects(self, id: str | None = None) -> Any:
        """Its labels that are probably wrong, as a DataFrame."""
        return self._stored_table(id, 1)

    def _stored_table(self, id: str | None, place: int) -> Any:
        runs = {run["id"]: run for run in self.finished}
        if (run := runs.get(id or next(iter(runs), ""))) is None:
            raise ZooError(f"No combination '{id}' finished. {suggest(id or '', runs)}")
        header, *rows = list(read_held_out(self.folder, run).tables().values())[place]
        return dataframe(rows, header)

    def comparisons(self) -> list[list[Run]]:
        """The finished runs, in lists that were tested on the same clips."""
        numbers = dict.fromkeys(run.get("comparison") for run in self.finished)
        return [[run for run in self.finished if run.get("comparison") == number] for number in numbers]


def main_metric(run: Run) -> str:
    return run["ranked_by"]


def beats_baseline(run: Run) -> bool:
    interval = run["intervals"].get(main_metric(run))
    return bool(interval and interval[0] > run["baseline"] + 1e-6)


def _record(run: Run) -> dict[str, Any]:
    plain = ("id", "status", "task", "backbone", "head", "unfreeze", "data", "protocol", "clips", "leak")
    row = {key: run[key] for key in plain} | {key: run.get(key) for key in ("groups", "ranked_by", "baseline")}
    row |= {"augment": "|".join(run["augment"]), **run.get("metrics", {})}
    for name, (low, high) in run.get("intervals", {}).items():
        row |= {f"{name}_low": low, f"{name}_high": high}
    row |= run.get("cost", {}) | {key: run.get(key) for key in ("rank", "p_vs_best", "verdict", "error")}
    row |= {f"deployed_{name}": value for name, value in run.get("deployment", {}).items()}
    return row | {"warnings": " ".join(run["warnings"])}


def write_results(results: Results, keep: Sequence[str] = ()) -> None:
    """`keep` names combinations whose entries from an earlier run stay, since this one has not reached them yet."""
    path = results.folder / "results.json"
    earlier = read_results(results.folder).runs if keep and path.exists() else []
    runs = results.runs + [run for run in earlier if run["id"] in keep]
    update(path, partial(write_json, value=_stored(runs)))
    update(results.folder / "results.csv", partial(write_csv, rows=as_rows(map(_record, runs))))


def read_results(folder: Path) -> Results:
    if not (folder / "results.json").exists():
        inside = ", ".join(str(file.parent) for file in sorted(folder.glob("*/results.json"))[:10])
        raise ZooError(
            f"{folder} is not a run's folder: it has no results.json.{f' It holds: {inside}.' if inside else ''}"
        )
    stored = read_versioned(path := folder / "results.json", RESULTS_VERSION)
    for run in validated(_File, stored, str(path)).runs:
        validated(_Finished if run.get("status") == "ok" else _Failed, run, str(path))
        if run.get("status") == "ok" and run.get("task") != "detect":
            validated(_having("accuracy mcc uar"), run["metrics"], f"{path}.metrics")
    return Results(folder, [{"task": "classify"} | run for run in stored["runs"]])


def read_held_out(folder: Path, run: Run) -> HeldOut:
    path = folder / run["id"] / HELD_OUT_FILE
    try:
        with np.load(path) as stored:
            return HELD_OUT[run["task"]].stored(stored)
    except DAMAGED_ARRAYS:
        raise ZooError(f"{path} is missing or damaged. Running its recipe again writes it anew.") from None
