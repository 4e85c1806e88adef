"""Opening a SQLite file of ours, so that a commit survives a power cut and no other file is written to."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.errors import ZooError


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise ZooError(f"{path} cannot be used: {error}.") from None


def open_database(path: Path, kind: bytes, version: int, schema: str) -> sqlite3.Connection:
    """`kind` is four letters that mark the file. A new one gets `schema`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with explained(path):
        database, mark = sqlite3.connect(path, timeout=30, check_same_thread=False), int.from_bytes(kind)
        found = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if found == (0, 0, 0):
            database.executescript(
                f"BEGIN; {schema}; PRAGMA application_id={mark}; PRAGMA user_version={version}; COMMIT"
            )
        elif found[0] != mark or found[1] > version:
            database.close()
            why = (
                "was written by a later sound-zoo. Upgrade" if found[0] == mark else "holds other data. Name a new file"
            )
            raise ZooError(f"{path} {why}.")
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    return database
