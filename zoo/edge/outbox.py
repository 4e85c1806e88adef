"""Events that wait on disk until they are known to have arrived."""

import threading
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock, Timeout

from zoo.edge.database import explained, open_database
from zoo.edge.messages import Event
from zoo.errors import ZooError
from zoo.store.digest import digest
from zoo.store.places import state_dir

SCHEMA = """
CREATE TABLE waiting (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, device TEXT NOT NULL, payload TEXT NOT NULL);
CREATE TABLE sender (client_id TEXT NOT NULL, dropped INTEGER NOT NULL);
INSERT INTO sender VALUES ('zoo-monitor-' || lower(hex(randomblob(8))), 0)
"""


def default_outbox(device: str) -> Path:
    return state_dir() / f"outbox-{digest(device)[:12]}.db"


class Outbox:
    """Past `limit` events the oldest is dropped. `dropped` counts those, over the file's whole life."""

    def __init__(self, path: Path, device: str, limit: int) -> None:
        self.path, self._limit, self._lock = path, limit, threading.Lock()
        with ExitStack() as opened:
            self._database = opened.enter_context(closing(open_database(path, b"zout", [SCHEMA])))
            try:
                opened.enter_context(FileLock(f"{path}.lock").acquire(blocking=False))
            except Timeout:
                raise ZooError(f"Another monitor is using {path}. Give each its own --name.") from None
            if other := self._database.execute("SELECT device FROM waiting WHERE device != ?", [device]).fetchone():
                raise ZooError(
                    f"{path} holds unsent events of '{other[0]}'. Use that --name, another --outbox, or delete it."
                )
            self.close = opened.pop_all().close
        self.waiting, self.dropped, self.client_id = self._database.execute(
            "SELECT (SELECT count(*) FROM waiting), dropped, client_id FROM sender"
        ).fetchone()

    def put(self, event: Event) -> int:
        """Returns how many events had to make room."""
        with self._lock, explained(self.path), self._database as database:
            row = event.id, event.device, event.model_dump_json()
            added = database.execute("INSERT OR IGNORE INTO waiting VALUES (NULL, ?, ?, ?)", row).rowcount
            if excess := max(self.waiting + added - self._limit, 0):
                oldest = "SELECT number FROM waiting ORDER BY number LIMIT ?"
                database.execute(f"DELETE FROM waiting WHERE number IN ({oldest})", [excess])
                database.execute("UPDATE sender SET dropped = dropped + ?", [excess])
            self.waiting, self.dropped = self.waiting + added - excess, self.dropped + excess
        return excess

    def after(self, number: int, count: int) -> list[tuple[int, str, str]]:
        """The number, id and payload of the events that follow."""
        with self._lock, explained(self.path):
            query = "SELECT number, id, payload FROM waiting WHERE number > ? ORDER BY number LIMIT ?"
            return self._database.execute(query, [number, count]).fetchall()

    def remove(self, ids: Collection[str]) -> None:
        with self._lock, explained(self.path), self._database as database:
            self.waiting -= database.executemany("DELETE FROM waiting WHERE id = ?", [[one] for one in ids]).rowcount
