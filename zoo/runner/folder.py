"""The folder that a run writes to, which it shares with no other recipe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from zoo.errors import ZooError
from zoo.progress import say
from zoo.report.results import RESULTS_VERSION, Results, read_results, write_results
from zoo.runner.combination import NESTED_ID, Combination
from zoo.runner.recipe import Grid
from zoo.store.atomic import write_json
from zoo.store.digest import digest
from zoo.store.saved import read_versioned

CLAIM = ".run.json"


def _conflict(folder: Path, keys: dict[str, str]) -> str | None:
    """What in `folder` this run would overwrite or drop from the results. A grid that has only grown drops nothing."""
    claimed = read_versioned(folder / CLAIM, RESULTS_VERSION)["combinations"] if (folder / CLAIM).exists() else {}
    for name, key in claimed.items():
        if keys.get(name) != key and any(file.is_file() for file in (folder / name).rglob("*")):
            return f"{name}, from another recipe or another path to the data"
    ours = [*keys, *([] if claimed else ["results.json", "results.csv", "report.html"])]
    return next((name for name in ours if name not in claimed and (folder / name).exists()), None)


def set_aside(combination: Path) -> Path:
    """Moves a combination's folder, with a copy of its results, to a run folder of its own: earlier/1, earlier/2..."""
    run = combination.parent
    earlier = next(place for n in count(1) if not (place := run / "earlier" / str(n)).exists())
    earlier.mkdir(parents=True)
    if (run / "results.json").exists():
        write_results(Results(earlier, [entry for entry in read_results(run) if entry["id"] == combination.name]))
    combination.rename(earlier / combination.name)
    return earlier


@contextmanager
def claim(out: Path | None, grid: Grid, combinations: Sequence[Combination]) -> Iterator[Path]:
    """Yields `out`, or by default runs/<name>, with a hash added if another recipe has that."""
    name, keys = grid.name, {one.id: one.key for one in combinations}
    keys |= {NESTED_ID: NESTED_ID} if grid.nested else {}
    folder = out or Path("runs") / name
    if out is None and (other := _conflict(folder, keys)):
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
        if other := _conflict(folder, keys):
            raise ZooError(f"{folder} already holds {other}. Choose another folder with --out.")
        write_json(folder / CLAIM, {"format_version": RESULTS_VERSION, "combinations": keys})
        yield folder
