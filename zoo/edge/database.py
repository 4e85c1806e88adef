"""Opening a SQLite file of ours, so that a commit survives a power cut and no other file is written to."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zoo.errors import ZooError
from zoo.progress import say


class Locked(ZooError):
    """Another program holds the file, for now."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise Locked(f"Another program holds a lock on {path}.") from None
        raise ZooError(f"{path} cannot be used: {error}.") from None


def open_database(path: Path, kind: bytes, migrations: Sequence[str], wait_s: float = 30) -> sqlite3.Connection:
    """`kind` is four letters that mark the file. Each of the `migrations` makes the next version, all or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    foreign = ZooError(f"{path} holds other data. Name a new file.")
    if path.is_file() and path.stat().st_size == 1:  # SQLite takes a file of one byte for an empty one.
        raise foreign
    with explained(path), ExitStack() as failing:
        database, mark = sqlite3.connect(path, timeout=wait_s, check_same_thread=False), int.from_bytes(kind)
        failing.callback(database.close)
        found = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if found != (0, 0, 0) and found[0] != mark:
            raise foreign
        if found[1] > len(migrations):
            raise ZooError(f"{path} was written by a later sound-zoo. Upgrade.")
        if 0 < found[1] < len(migrations):
            say(f"Bringing {path} up to format {len(migrations)}.")
        for version, script in enumerate(migrations[found[1] :], start=found[1] + 1):
            marks = f"PRAGMA application_id={mark}; PRAGMA user_version={version}"
            database.executescript(f"BEGIN IMMEDIATE; {script}; {marks}; COMMIT")
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        failing.pop_all()
    return database
