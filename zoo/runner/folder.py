"""The folder that a run writes to, which it shares with no other recipe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from zoo.errors import ZooError
from zoo.report.results import RESULTS_VERSION
from zoo.runner.recipe import NESTED_ID, Combination, Grid
from zoo.store.atomic import write_json
from zoo.store.digest import digest
from zoo.store.saved import read_versioned

CLAIM = ".run.json"


def _conflict(folder: Path, keys: dict[str, str]) -> str | None:
    """What in `folder` this run would overwrite or drop from the results. A grid that has only grown drops nothing."""
    claimed = read_versioned(folder / CLAIM, RESULTS_VERSION)["combinations"] if (folder / CLAIM).exists() else {}
    for name, key in claimed.items():
        if keys.get(name) != key and any(file.is_file() for file in (folder / name).rglob("*")):
            return f"{name}, from another recipe"
    ours = [*keys, *([] if claimed else ["results.json", "results.csv", "report.html"])]
    return next((name for name in ours if name not in claimed and (folder / name).exists()), None)


@contextmanager
def claim(out: Path | None, grid: Grid, combinations: Sequence[Combination]) -> Iterator[Path]:
    """Yields `out`, or by default runs/<name>, with a hash added if another recipe has that."""
    name, keys = grid.name, {one.id: one.key for one in combinations}
    keys |= {NESTED_ID: NESTED_ID} if grid.nested else {}
    folder = out or Path("runs") / name
    if out is None and _conflict(folder, keys):
        folder = folder.with_name(f"{name}-{digest(keys)[:6]}")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ZooError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder with --out."
        ) from None
    with lock:
        if other := _conflict(folder, keys):
            raise ZooError(f"{folder} already holds {other}. Choose another folder with --out, or delete this one.")
        write_json(folder / CLAIM, {"format_version": RESULTS_VERSION, "combinations": keys})
        yield folder
