"""A run's results: their ranking, and their files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from zoo.errors import ZooError, suggest
from zoo.evaluation.classification import HeldOutClips
from zoo.evaluation.detection import HeldOutEvents
from zoo.evaluation.held_out import HeldOut
from zoo.registry import validated
from zoo.report import wording
from zoo.report.entries import Entry, Failure, Record, comparisons, finished
from zoo.store.atomic import DAMAGED_ARRAYS, write_json
from zoo.store.outputs import update
from zoo.store.saved import read_versioned
from zoo.store.text import write_csv
from zoo.tabular import Tabular, as_rows, dataframe

RESULTS_VERSION = 2
HELD_OUT: dict[str, type[HeldOut]] = {"classify": HeldOutClips, "detect": HeldOutEvents}
HELD_OUT_FILE = "held_out.npz"
Run = dict[str, Any]  # An entry as it is stored, and as users get it.


class _ResultsFile(Record):
    runs: list[Run]


def _stored(runs: list[Run]) -> dict[str, Any]:
    return {"format_version": RESULTS_VERSION, "runs": runs}


@dataclass
class Results(Sequence[Run], Tabular):
    """The entries of results.json, the best first. `results["runs"]` reads as in that file."""

    folder: Path
    runs: list[Run]

    @classmethod
    def of(cls, folder: Path, entries: Iterable[Entry | Failure]) -> Self:
        return cls(folder, [entry.stored() for entry in entries])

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

    def entries(self) -> list[Entry | Failure]:
        """The runs as records."""
        where = str(self.folder / "results.json")
        return [
            validated(Entry, run, where) if run.get("status") == "ok" else validated(Failure, run, where)
            for run in self.runs
        ]

    def records(self) -> list[dict[str, Any]]:
        return list(map(_record, self.runs))

    def _shown(self) -> list[dict[str, Any]]:
        return list(map(wording.notebook_row, self.entries()))

    def predictions(self, id: str | None = None) -> Any:
        """A combination's held-out predictions or events, as a DataFrame. The default is the best one's."""
        return self._stored_table(id, 0)

    def suspects(self, id: str | None = None) -> Any:
        """Its labels that are probably wrong, as a DataFrame."""
        return self._stored_table(id, 1)

    def _stored_table(self, id: str | None, place: int) -> Any:
        runs = {run.id: run for run in finished(self.entries())}
        if (run := runs.get(id or next(iter(runs), ""))) is None:
            raise ZooError(f"No combination '{id}' finished. {suggest(id or '', runs)}")
        header, *rows = list(read_held_out(self.folder, run).tables().values())[place]
        return dataframe(rows, header)

    def comparisons(self) -> list[list[Run]]:
        """The finished runs, in lists that were tested on the same clips."""
        return [[run.stored() for run in runs] for runs in comparisons(finished(self.entries()))]


def _record(run: Run) -> dict[str, Any]:
    """A row of results.csv."""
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
    path = folder / "results.json"
    if not path.exists():
        inside = ", ".join(str(file.parent) for file in sorted(folder.glob("*/results.json"))[:10])
        hint = f" It holds: {inside}." if inside else ""
        raise ZooError(f"{folder} is not a run's folder: it has no results.json.{hint}")
    stored = validated(_ResultsFile, read_versioned(path, RESULTS_VERSION), str(path))
    results = Results(folder, [{"task": "classify"} | run for run in stored.runs])
    results.entries()  # Raises if one is damaged.
    return results


def read_held_out(folder: Path, run: Entry) -> HeldOut:
    path = folder / run.id / HELD_OUT_FILE
    try:
        with np.load(path) as stored:
            return HELD_OUT[run.task].stored(stored)
    except DAMAGED_ARRAYS:
        raise ZooError(f"{path} is missing or damaged. Running its recipe again writes it anew.") from None
