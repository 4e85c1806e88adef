"""The folder that a run writes to, which it shares with no other recipe."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.config.combination import NESTED_ID, combinations
from zoo.config.recipe import Grid, read_grid
from zoo.config.recipe_files import read_recipe
from zoo.data.sources import resolved_data
from zoo.errors import ZooError
from zoo.progress import say
from zoo.report.results import Results, read_results, write_results
from zoo.runner.plan import Experiment
from zoo.store.atomic import write_json
from zoo.store.digest import digest
from zoo.store.saved import read_config, read_versioned, read_weights, write_model

CLAIM, CLAIM_VERSION, BEST = ".run.json", 1, "best"


def _data_of(combination: Path) -> dict[str, Any] | None:
    """An id stands for all the other settings, so this tells a recipe's own work even after a release adds options."""
    with suppress(ZooError, KeyError):
        return resolved_data(read_recipe(str(combination / "recipe.yaml"))[0]["data"])
    return None


def _claimed(folder: Path) -> dict[str, str]:
    return read_versioned(folder / CLAIM, CLAIM_VERSION).get("combinations", {}) if (folder / CLAIM).exists() else {}


def _renamed(folder: Path, keys: dict[str, str]) -> list[str]:
    """The ids under which an earlier release has kept some of these very combinations."""
    found = []
    for name in _claimed(folder).keys() - keys.keys():
        with suppress(ZooError):
            if combinations(read_grid(str(folder / name / "recipe.yaml")))[0].key in keys.values():
                found.append(name)
    return sorted(found)


def _conflict(folder: Path, keys: dict[str, str], data: dict[str, Any]) -> str | None:
    """What in `folder` this run would overwrite or drop from the results. A grid that has only grown drops nothing."""
    claimed, renamed = _claimed(folder), _renamed(folder, keys)
    for name, key in claimed.items():
        same = keys.get(name) == key or (name in data and _data_of(folder / name) == data[name])
        if not same and name not in renamed and any(file.is_file() for file in (folder / name).rglob("*")):
            return f"{name}, from another recipe or another path to the data"
    ours = [*keys, *([] if claimed else ["results.json", "results.csv", "report.html", BEST])]
    return next((name for name in ours if name not in claimed and (folder / name).exists()), None)


def set_aside(combination: Path) -> Path:
    """Moves a combination's folder, with a copy of its results, to a run folder of its own: earlier/1, earlier/2..."""
    run = combination.parent
    earlier = next(place for n in count(1) if not (place := run / "earlier" / str(n)).exists())
    earlier.mkdir(parents=True)
    combination.rename(earlier / combination.name)
    with suppress(ZooError):  # There may be no results yet, or damaged ones.
        entries = read_results(run).runs
        if moved := [entry for entry in entries if entry["id"] == combination.name]:
            write_results(Results(earlier, moved))
            write_results(Results(run, [entry for entry in entries if entry not in moved]))
    return earlier


def work_folder(combination: Path, fingerprint: str) -> Path:
    """Work is resumed only under its own fingerprint. Whatever else the folder holds is set aside, whole."""
    work = combination / "jobs" / fingerprint[:16]
    if not work.exists() and any(file.is_file() for file in combination.rglob("*")):
        moved = set_aside(combination)
        say(f"{combination.name}: its earlier work is not from this data, weights and code, and is now in {moved}.")
    work.mkdir(parents=True, exist_ok=True)
    return work


def _same_model(one: Path, other: Path) -> bool:
    """Apart from its scores and card."""
    with suppress(ZooError, OSError):
        configs = [read_config(folder).model_dump(exclude={"about"}) for folder in (one, other)]
        return configs[0] == configs[1] and filecmp.cmp(one / "model.safetensors", other / "model.safetensors", False)
    return False


def _is_copy(model: Path, run: Path) -> bool:
    """Whether every file of it is also in the model of one of the run's combinations, present or earlier."""
    names = [file.name for file in model.iterdir()]
    originals = [*run.glob("*/model"), *run.glob("earlier/*/*/model")]
    return any(filecmp.cmpfiles(model, original, names, shallow=False)[0] == names for original in originals)


def copy_model(source: Path, target: Path, within: Path | None = None) -> None:
    """Another model at `target` is set aside: `within` its combination's folder, or else unless it is a mere copy."""
    if target.is_symlink():  # What it leads to is another's.
        target.unlink()
    if target.exists() and not _same_model(source, target) and (within or not _is_copy(target, target.parent)):
        say(f"The model that was in {target} is now in {set_aside(within or target)}.")
    write_model(target, read_config(source), read_weights(source / "model.safetensors"))


@contextmanager
def claim(out: str | os.PathLike[str] | None, grid: Grid, experiments: Sequence[Experiment]) -> Iterator[Path]:
    """Yields `out`, or by default runs/<name>, with a hash added if another recipe has that."""
    name, keys = grid.name, {one.id: one.combination.key for one in experiments}
    keys |= {NESTED_ID: NESTED_ID} if grid.nested else {}
    data = {one.id: one.combination.data for one in experiments}
    folder = Path("runs", name) if out is None else Path(out)
    if out is None and (other := _conflict(folder, keys, data)):
        taken, folder = folder, folder.with_name(f"{name}-{digest(keys)[:6]}")
        say(f"{taken} holds {other}, so this run goes to {folder}.")
    if folder.is_file():
        raise ZooError(f"{folder} is a file, and a run needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ZooError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder with --out."
        ) from None
    with lock:
        if other := _conflict(folder, keys, data):
            raise ZooError(f"{folder} already holds {other}. Choose another folder with --out.")
        for old in _renamed(folder, keys):
            say(f"{old} has another id now, and its earlier work is in {set_aside(folder / old)}.")
        write_json(folder / CLAIM, {"format_version": CLAIM_VERSION, "combinations": keys})
        yield folder
