"""An hour's events as an array. Summing ten million of these takes a fraction of the time that SQLite would."""

import sqlite3

import numpy as np

from zoo.edge.schema import SECONDS, SERIES

PACKED = np.dtype([("second", "<u2"), ("series", "<u4"), ("seconds", "<f4"), ("level", "<f4")])
IN_HOUR = "start >= :hour AND start < :hour || '~' AND NOT replaced"


def packed(database: sqlite3.Connection, hour: str) -> bytes:
    """`second` is an event's start within the hour, and `series` the number of its device, place, class and unit."""
    columns = f"substr(start, 15, 2) * 60 + substr(start, 18, 2), number, {SECONDS}, level_db"
    query = f"SELECT {columns} FROM events CROSS JOIN series USING ({SERIES}) WHERE {IN_HOUR}"
    return np.fromiter(map(tuple, database.execute(query, {"hour": hour})), PACKED).tobytes()
