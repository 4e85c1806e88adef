"""The collector's database: each event once, each device's last status, and what could not be understood."""

import hashlib
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

from zoo.edge.database import explained, open_database
from zoo.edge.messages import COLUMNS, MAX_MESSAGE_BYTES, STATUS_EVERY_S, Event, Replay, Status, timestamp
from zoo.edge.packed import packed
from zoo.edge.schema import MIGRATIONS
from zoo.parallel import chunks

MAX_SET_ASIDE, LOCK_WAIT_S = 10_000, 2
STORED = [*COLUMNS, "received", "recording", "settings", "replaced"]
ADD_EVENT = f"""INSERT INTO events ("{'", "'.join(STORED)}") VALUES (:{", :".join(STORED)})"""
STEADY = timedelta(seconds=5)
# A status says when its device was alive, however long the broker held it. One from a clock that is ahead counts
# from when it first came. A last will is as old as its connection, so it takes back nothing that was reported since.
SET_STATUS = """
INSERT INTO devices VALUES (
    :device, :place, :online, :seen, :waiting, :dropped, :missed_s, :time, :stalled, :model, :update_error
)
ON CONFLICT (device) DO UPDATE SET place = :place, online = :online, stalled = :stalled, time = :time,
    seen = iif(time IS :time, seen, iif(:online OR :stalled, :seen, max(seen, :seen))),
    (waiting, dropped, missed_s, model, update_error) = (
        SELECT :waiting, :dropped, :missed_s, :model, :update_error WHERE :online OR :stalled OR :time >= time
        UNION ALL SELECT waiting, max(dropped, :dropped), max(missed_s, :missed_s), model, update_error LIMIT 1
    )
"""


def _now() -> str:
    return timestamp(datetime.now(UTC))


class Archive:
    """Each method has committed by the time it returns."""

    def __init__(self, path: Path) -> None:
        self.path, self._database = path, open_database(path, b"zevt", MIGRATIONS, LOCK_WAIT_S)
        self._clocks: dict[str, tuple[datetime, timedelta, timedelta]] = {}
        with explained(path):
            [self.client_id] = self._database.execute("SELECT client_id FROM identity").fetchone()

    def _latest_settings(self, device: str, replay: Replay) -> str:
        """Of a recording that was played in several ways, only the events of the latest count."""
        query, row = self._database.execute, replay.model_dump() | {"device": device}
        same = "device = :device AND recording = :recording"
        settings, time = query(f"SELECT settings, time FROM replays WHERE {same}", row).fetchone() or ("", "")
        if row["time"] <= time:
            return settings
        query("REPLACE INTO replays VALUES (:device, :recording, :settings, :time)", row)
        query(f"UPDATE events SET replaced = NOT replaced WHERE {same} AND replaced = (settings = :settings)", row)
        return replay.settings

    def add_event(self, event: Event) -> bool:
        """False if another event of that device has its id. The same one again changes nothing."""
        row = dict.fromkeys(STORED) | event.model_dump() | {"received": _now(), "replaced": False}
        with explained(self.path), self._database as database:
            database.execute("BEGIN IMMEDIATE")
            if event.replay:
                row |= event.replay.model_dump()
                row["replaced"] = event.replay.settings != self._latest_settings(event.device, event.replay)
            known = database.execute("SELECT * FROM events WHERE device = :device AND id = :id", row).fetchone()
            if not known:
                database.execute(ADD_EVENT, row)
            elif any(stored != row[name] for name, stored in zip(COLUMNS[:-1], known, strict=False)):
                return False  # In the fields that every version stores.
        return True

    def _alive_at(self, status: Status) -> datetime:
        """By our clock. Two statuses that come as far apart as they were sent were not held up, and so show how far the
        device's clock is off."""
        now = datetime.now(UTC)
        sent, lag, offset = self._clocks.get(status.device, (status.time, timedelta(), timedelta()))
        if (status.time - sent).total_seconds() > STATUS_EVERY_S / 2 and abs(now - status.time - lag) < STEADY:
            offset = now - status.time
        self._clocks[status.device] = status.time, now - status.time, offset
        return min(status.time + offset, now)

    def set_status(self, status: Status) -> None:
        row = status.model_dump() | {"seen": timestamp(self._alive_at(status))}
        with explained(self.path), self._database as database:
            database.execute(SET_STATUS, row)

    def pack(self, most: int | None = None) -> None:
        """Brings up to date the hours whose events have changed. Until then the page reads those more slowly."""
        with explained(self.path):
            hours = self._database.execute("SELECT hour FROM hours WHERE packed IS NULL").fetchall()
            for some in chunks(hours[:most], 50):
                with self._database as database:
                    database.execute("BEGIN IMMEDIATE")
                    for [hour] in some:
                        database.execute("UPDATE hours SET packed = ? WHERE hour = ?", [packed(database, hour), hour])

    def set_aside(self, topic: str, payload: bytes, reason: str) -> bool:
        """Keeps the latest such messages, each cut to the size limit. Returns whether this one is new."""
        row = hashlib.sha256(topic.encode() + payload).hexdigest(), _now(), topic[:1000], reason, len(payload)
        with explained(self.path), self._database as database:
            added = database.execute(
                "INSERT OR IGNORE INTO set_aside VALUES (?, ?, ?, ?, ?, ?)", [*row, payload[:MAX_MESSAGE_BYTES]]
            )
            database.execute(
                "DELETE FROM set_aside WHERE rowid <= (SELECT max(rowid) FROM set_aside) - ?", [MAX_SET_ASIDE]
            )
        return bool(added.rowcount)

    def reader(self) -> sqlite3.Connection:
        """A connection that cannot write, for another thread."""
        connection = sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True, timeout=LOCK_WAIT_S)
        connection.row_factory = sqlite3.Row
        return connection
