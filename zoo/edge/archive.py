"""The collector's database: each event once, each device's last status, and what could not be understood."""

import hashlib
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

from zoo.edge.database import explained, open_database
from zoo.edge.messages import COLUMNS, MAX_MESSAGE_BYTES, Event, Status, timestamp

VERSION = 1
MAX_SET_ASIDE = 10_000
# `hourly` keeps the page quick however many events there are. Its energy is power times seconds.
SCHEMA = """
CREATE TABLE events (
    id TEXT NOT NULL, device TEXT NOT NULL, place TEXT NOT NULL, start TEXT NOT NULL, "end" TEXT NOT NULL,
    offset_s REAL NOT NULL, label TEXT NOT NULL, known INTEGER NOT NULL, confidence REAL, level_db REAL NOT NULL,
    level_unit TEXT NOT NULL, received TEXT NOT NULL, UNIQUE (device, id)
);
CREATE INDEX by_start ON events (start);
CREATE TABLE hourly (
    hour TEXT, place TEXT, label TEXT, known INTEGER, level_unit TEXT, events INTEGER, seconds REAL, energy REAL,
    loudest REAL, PRIMARY KEY (hour, place, label, known, level_unit)
);
CREATE TABLE devices (
    device TEXT PRIMARY KEY, place TEXT, online INTEGER, seen TEXT, waiting INTEGER, dropped INTEGER, missed_s REAL
);
CREATE TABLE set_aside (digest TEXT UNIQUE, received TEXT, topic TEXT, reason TEXT, bytes INTEGER, payload BLOB);
CREATE TABLE identity (client_id TEXT);
INSERT INTO identity VALUES ('zoo-collector-' || lower(hex(randomblob(8))))
"""
ADD_TO_HOUR = """
INSERT INTO hourly VALUES (substr(:start, 1, 13), :place, :label, :known, :level_unit, 1, :seconds, :energy, :level_db)
ON CONFLICT (hour, place, label, known, level_unit) DO UPDATE SET
    events = events + 1, seconds = seconds + :seconds, energy = energy + :energy, loudest = max(loudest, :level_db)
"""
# A last will is as old as its connection, so it must not take back losses that were reported since.
SET_STATUS = """
INSERT INTO devices VALUES (:device, :place, :online, :seen, :waiting, :dropped, :missed_s)
ON CONFLICT (device) DO UPDATE SET place = :place, online = :online, seen = max(seen, :seen), waiting = :waiting,
    dropped = iif(:online, :dropped, max(dropped, :dropped)),
    missed_s = iif(:online, :missed_s, max(missed_s, :missed_s))
"""


def _now() -> str:
    return timestamp(datetime.now(UTC))


class Archive:
    """Each method has committed by the time it returns."""

    def __init__(self, path: Path) -> None:
        self.path, self._database = path, open_database(path, b"zevt", VERSION, SCHEMA)
        [self.client_id] = self._database.execute("SELECT client_id FROM identity").fetchone()

    def add_event(self, event: Event) -> bool:
        """False if another event of that device has its id. The same one again changes nothing."""
        row, seconds = event.model_dump(), (event.end - event.start).total_seconds()
        values = [row[name] for name in COLUMNS]
        with explained(self.path), self._database as database:
            known = database.execute("SELECT * FROM events WHERE device = :device AND id = :id", row).fetchone()
            if not known:
                database.execute(f"INSERT INTO events VALUES ({'?, ' * len(COLUMNS)}?)", [*values, _now()])
                database.execute(
                    ADD_TO_HOUR, row | {"seconds": seconds, "energy": seconds * 10 ** (event.level_db / 10)}
                )
        return not known or list(known[:-1]) == values

    def set_status(self, status: Status, retained: bool) -> None:
        """A status that the broker had kept may be old, so then the device's own time counts."""
        seen = min(timestamp(status.time), _now()) if retained else _now()
        with explained(self.path), self._database as database:
            database.execute(SET_STATUS, status.model_dump() | {"seen": seen})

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
        connection = sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)
        connection.row_factory = sqlite3.Row
        return connection
