"""The events that filters select: their sums, in flat memory, and the events themselves."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from zoo.edge.filters import NAMED, Filters
from zoo.edge.messages import Unit, timestamp
from zoo.edge.packed import IN_HOUR, PACKED, packed

UNITS = get_args(Unit)
QUARTER_S = 900  # Every time zone is a whole number of these from UTC.
EVENTS_AT_ONCE = 100_000
LAST_S = 253_370_764_800  # The year 9999.
Sums = NDArray[np.float64]  # [..., 3]: events, their seconds, and their energy, which is power times seconds.


def _stamp(seconds: float) -> str:
    return timestamp(datetime.fromtimestamp(min(max(seconds, 0), LAST_S), UTC))


@dataclass
class Selection:
    """A series is one device, place, class and unit of level. `local` is when each quarter hour starts there."""

    series: list[sqlite3.Row]
    by_series: Sums  # [series, 3]
    loudest: NDArray[np.float32]  # [series]
    hours: list[str]
    local: NDArray[np.int64]  # [hours, 4]
    by_quarter: Sums  # [hours, 4, units, 3]

    @property
    def total(self) -> int:
        return int(self.by_series[:, 0].sum())


def _batches(database: sqlite3.Connection, filters: Filters) -> Iterator[tuple[list[str], list[bytes]]]:
    hours, contents, size = list[str](), list[bytes](), 0
    ends = _stamp(filters.since)[:13], _stamp(filters.until)[:13]
    for hour, content in database.execute("SELECT * FROM hours WHERE hour BETWEEN ? AND ? ORDER BY hour", ends):
        hours.append(hour)
        contents.append(packed(database, hour) if content is None else content)
        if (size := size + len(contents[-1])) >= EVENTS_AT_ONCE * PACKED.itemsize:
            yield hours, contents
            hours, contents, size = [], [], 0
    yield hours, contents


def _sums(places: NDArray[np.intp], count: int, seconds: Any, energy: Any) -> Sums:
    return np.column_stack([np.bincount(places, weights, count) for weights in (None, seconds, energy)])


def select(database: sqlite3.Connection, filters: Filters) -> Selection:
    with database:
        database.execute("BEGIN")  # The series and the hours are then of one moment.
        series = database.execute("SELECT * FROM series ORDER BY number").fetchall()
        numbers, count = [row["number"] for row in series], series[-1]["number"] + 1 if series else 0
        admitted, units = np.zeros(count, bool), np.zeros(count, np.intp)
        admitted[numbers], units[numbers] = (
            list(map(filters.admits, series)),
            [UNITS.index(r["level_unit"]) for r in series],
        )
        by_series, loudest = np.zeros((count, 3)), np.full(count, -np.inf, np.float32)
        every_hour, every_local, by_quarter = list[str](), [], []
        for hours, contents in _batches(database, filters):
            utc = np.array(hours, "datetime64[s]").astype(np.int64)
            offsets = [datetime.fromtimestamp(own, filters.zone).utcoffset() for own in utc.tolist()]
            local = (utc + np.array(offsets, "timedelta64[s]").astype(np.int64))[:, None] + QUARTER_S * np.arange(4)
            events = np.frombuffer(b"".join(contents), PACKED)
            hour = np.repeat(np.arange(len(hours)), [len(own) // PACKED.itemsize for own in contents])
            own, quarter = events["series"].astype(np.intp), 4 * hour + events["second"] // QUARTER_S
            kept = admitted[own] & np.isin(local.ravel() // 3600 % 24, list(filters.hours))[quarter]
            if len(hours) and (utc[0] < filters.since or utc[-1] + 3600 > filters.until):
                starts = utc[hour] + events["second"]
                kept &= (starts >= filters.since) & (starts < filters.until)
            rows = slice(None) if kept.all() else np.flatnonzero(kept)
            own, level, seconds = own[rows], events["level"][rows].copy(), events["seconds"][rows].astype(float)
            energy = seconds * np.exp(level.astype(float) * (np.log(10) / 10))
            by_series += _sums(own, count, seconds, energy)
            np.maximum.at(loudest, own, level)
            places = quarter[rows] * len(UNITS) + units[own]
            by_quarter.append(_sums(places, local.size * len(UNITS), seconds, energy).reshape(-1, 4, len(UNITS), 3))
            every_hour += hours
            every_local.append(local)
    return Selection(
        series,
        by_series[numbers],
        loudest[numbers],
        every_hour,
        np.concatenate(every_local),
        np.concatenate(by_quarter),
    )


def events_of(
    database: sqlite3.Connection,
    filters: Filters,
    selection: Selection,
    columns: Sequence[str],
    latest: int | None = None,
) -> Iterator[list[sqlite3.Row]]:
    """An hour's at a time, in order of time; or backwards, up to the `latest` of each hour."""
    conditions, values = [IN_HOUR, "+start >= :since AND +start < :until"], dict[str, str]()  # + avoids the index.
    for key in filter(filters.given.__contains__, NAMED):
        own = {f"{key}{number}": value for number, value in enumerate(filters.given[key])}
        conditions.append(f"{key} IN (:{', :'.join(own)})")
        values |= own
    values |= {"since": _stamp(np.ceil(filters.since)), "until": _stamp(np.ceil(filters.until))}
    counts, quoted = selection.by_quarter[..., 0].sum(axis=2), ", ".join(f'"{name}"' for name in columns)
    for place in np.flatnonzero(counts.any(axis=1))[:: -1 if latest else 1]:
        quarters = f"substr(start, 15, 2) / 15 IN ({', '.join(map(str, np.flatnonzero(counts[place])))})"
        order = f"start DESC LIMIT {latest}" if latest else "start"
        where = " AND ".join([*conditions, quarters])
        query = f"SELECT {quoted} FROM events INDEXED BY by_start WHERE {where} ORDER BY {order}"
        yield database.execute(query, values | {"hour": selection.hours[place]}).fetchall()
