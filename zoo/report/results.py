"""A run's results: their ranking, and their files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, create_model

from zoo.errors import ZooError
from zoo.evaluation.classification import HeldOutClips
from zoo.evaluation.detection import HeldOutEvents
from zoo.evaluation.held_out import HeldOut
from zoo.evaluation.uncertainty import largest_gap, p_against_first
from zoo.registry import validated
from zoo.store.atomic import DAMAGED_ARRAYS, write_json
from zoo.store.saved import read_versioned
from zoo.store.text import write_csv

RESULTS_VERSION = 2
HELD_OUT: dict[str, type[HeldOut]] = {"classify": HeldOutClips, "detect": HeldOutEvents}
HELD_OUT_FILE = "held_out.npz"
SIGNIFICANT = 0.05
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
    """Version 2 added detection. Without it, version 1 will do."""
    return {"format_version": 1 + any(run["task"] == "detect" for run in runs), "runs": runs}


@dataclass
class Results(Sequence[Run]):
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

    def comparisons(self) -> list[list[Run]]:
        """The finished runs, in lists that were tested on the same clips."""
        numbers = dict.fromkeys(run.get("comparison") for run in self.finished)
        return [[run for run in self.finished if run.get("comparison") == number] for number in numbers]


def main_metric(run: Run) -> str:
    return run["ranked_by"]


def beats_baseline(run: Run) -> bool:
    interval = run["intervals"].get(main_metric(run))
    return bool(interval and interval[0] > run["baseline"] + 1e-6)


def ranked(runs: Sequence[Run], held_out: Mapping[str, HeldOut]) -> list[Run]:
    """Runs in order, each compared with the best on the same clips. Leaking and failed ones come last."""

    def merit(run: Run) -> tuple[float, ...]:
        return run["leak"] > 0, -(run["metrics"][main_metric(run)] or 0), -(run["metrics"]["auc"] or 0)

    finished = sorted((run for run in runs if run["status"] == "ok"), key=merit)
    comparisons: list[list[Run]] = []
    for run in finished if held_out else ():
        peers = next((c for c in comparisons if held_out[c[0]["id"]].same_clips(held_out[run["id"]])), None)
        peers.append(run) if peers else comparisons.append([run])
    for number, peers in enumerate(comparisons, start=1):
        p_values = p_against_first([held_out[run["id"]] for run in peers]) if len(peers) > 1 else [1.0]
        for rank, (run, p) in enumerate(zip(peers, p_values, strict=True), start=1):
            verdict = "best" if rank == 1 else "worse" if p < SIGNIFICANT else UNDECIDED
            if verdict == UNDECIDED and largest_gap(held_out[peers[0]["id"]], held_out[run["id"]]) < SMALL_GAP:
                verdict = TIE
            run |= {"comparison": number, "rank": rank, "p_vs_best": None if rank == 1 else p, "verdict": verdict}
    finished.sort(key=lambda run: run.get("comparison", 0))
    return finished + [run for run in runs if run["status"] != "ok"]


def _table(runs: Sequence[Run]) -> Iterator[Sequence[Any]]:
    rows = []
    for run in runs:
        plain = ("id", "status", "task", "backbone", "head", "unfreeze", "data", "protocol", "clips", "leak")
        row = {key: run[key] for key in plain} | {key: run.get(key) for key in ("groups", "ranked_by", "baseline")}
        row |= {"augment": "|".join(run["augment"]), **run.get("metrics", {})}
        for name, (low, high) in run.get("intervals", {}).items():
            row |= {f"{name}_low": low, f"{name}_high": high}
        row |= run.get("cost", {}) | {key: run.get(key) for key in ("rank", "p_vs_best", "verdict", "error")}
        row |= {f"deployed_{name}": value for name, value in run.get("deployment", {}).items()}
        rows.append(row | {"warnings": " ".join(run["warnings"])})
    header = list(dict.fromkeys(key for row in rows for key in row))
    yield header
    yield from ([row.get(key) for key in header] for row in rows)


def write_results(results: Results, keep: Sequence[str] = ()) -> None:
    """`keep` names combinations whose entries from an earlier run stay, since this one has not reached them yet."""
    path = results.folder / "results.json"
    earlier = read_results(results.folder).runs if keep and path.exists() else []
    runs = results.runs + [run for run in earlier if run["id"] in keep]
    write_json(path, _stored(runs))
    write_csv(results.folder / "results.csv", _table(runs))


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


def _read_held_out(path: Path, task: str) -> HeldOut:
    try:
        with np.load(path) as stored:
            return HELD_OUT[task].stored(stored)
    except DAMAGED_ARRAYS:
        raise ZooError(f"{path} is missing or damaged. Running its recipe again writes it anew.") from None


def compare(folders: Sequence[Path]) -> tuple[Results, dict[str, HeldOut]]:
    """Several runs as one ranking. Each id starts with enough of its folder's path to tell it apart."""
    folders = list({folder.resolve(): folder for folder in folders}.values())
    names = [folder.resolve().name for folder in folders]
    runs, held_out = [], {}
    for folder, name in zip(folders, names, strict=True):
        prefix = "" if len(folders) == 1 else f"{name if names.count(name) == 1 else folder.as_posix()}/"
        for run in read_results(folder):
            if run["status"] == "ok":
                held = held_out[prefix + run["id"]] = _read_held_out(folder / run["id"] / HELD_OUT_FILE, run["task"])
                run["metrics"].setdefault(held.ranked_by, None)
                run |= {"ranked_by": held.ranked_by, "baseline": held.baseline}
            runs.append(run | {"id": prefix + run["id"]})
    return Results(folders[0], ranked(runs, held_out)), held_out
