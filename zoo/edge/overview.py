"""What the collector's page shows: how the devices are, and where, when and how loud the events were."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import chain, islice
from typing import Any
from zoneinfo import available_timezones

import numpy as np

from zoo.audio.level import decibels
from zoo.edge.filters import AHEAD_S, NAMED, PERIODS, Filters
from zoo.edge.messages import COLUMNS, QUIET_AFTER_S
from zoo.edge.selection import LAST_S, UNITS, Selection, Sums, events_of, select
from zoo.progress import duration
from zoo.report.html import templates

RECENT, MOST_BARS = 25, {"h": 100, "D": 400, "M": 400, "Y": 10_000}
STEPS = {"h": "hour", "D": "day", "M": "month", "Y": "year"}


def _figures(sums: Sums, loudest: Any = None) -> dict[str, Any]:
    """From [units, 3]. Levels are averaged as energy, and never across units."""
    levels = {unit: decibels(own[2] / own[1]) for unit, own in zip(UNITS, sums.tolist(), strict=True) if own[1]}
    peaks = {} if loudest is None else {unit: loudest[i] for i, unit in enumerate(UNITS) if sums[i, 0]}
    return {"count": int(sums[:, 0].sum()), "seconds": sums[:, 1].sum(), "levels": levels, "loudest": peaks}


def _by(selection: Selection, key: str) -> list[dict[str, Any]]:
    """A row for each device, place or class with events, the commonest first and unknown sounds last."""
    found = np.flatnonzero(selection.by_series[:, 0])
    series, numbers = [selection.series[i] for i in found], dict[tuple[str, bool], int]()
    rows = [numbers.setdefault((own[key], key != "label" or own["known"]), len(numbers)) for own in series]
    places = np.array(rows, int), np.array([UNITS.index(own["level_unit"]) for own in series], int)
    sums, loudest = np.zeros((len(numbers), len(UNITS), 3)), np.full((len(numbers), len(UNITS)), -np.inf)
    np.add.at(sums, places, selection.by_series[found])
    np.maximum.at(loudest, places, selection.loudest[found])
    table = [{"name": name, "known": known, **_figures(sums[i], loudest[i])} for (name, known), i in numbers.items()]
    return sorted(table, key=lambda row: (not row["known"], -row["count"], row["name"]))


def _chart(title: str, step: str, names: Sequence[str], places: Any, sums: Sums) -> dict[str, Any]:
    """`ranges` are those of the levels' axes, by unit."""
    totals = np.zeros((len(names), len(UNITS), 3))
    np.add.at(totals, places, sums)
    bars = [{"name": name, **_figures(own)} for name, own in zip(names, totals, strict=True)]
    levels = {unit: [bar["levels"][unit] for bar in bars if unit in bar["levels"]] for unit in UNITS}
    ranges = {unit: (min(own) // 5 * 5, max(own) // 5 * 5 + 5) for unit, own in levels.items() if own}
    return {"title": title, "step": step, "bars": bars, "ranges": ranges}


def _charts(selection: Selection) -> list[dict[str, Any]]:
    """Over time, in the finest step that fits, and by the hour of the day."""
    heard = selection.by_quarter[..., 0].any(axis=2)
    times, sums = selection.local[heard].astype("datetime64[s]"), selection.by_quarter[heard]
    if not len(times):
        return []
    for step, most in MOST_BARS.items():
        periods = times.astype(f"datetime64[{step}]")
        if (periods.max() - periods.min()).astype(int) < most:
            break
    names = [str(own).replace("T", " ") + ":00" * (step == "h") for own in np.arange(periods.min(), periods.max() + 1)]
    hours = [f"{hour:02}:00" for hour in range(24)]
    return [
        _chart(f"By {STEPS[step]}", step, names, (periods - periods.min()).astype(int), sums),
        _chart("By hour of the day", "", hours, selection.local[heard] // 3600 % 24, sums),
    ]


def _ago(seconds: float) -> str:
    sizes = {"days": 86_400, "h": 3600, "min": 60}
    return next(
        (f"{seconds // size:.0f} {unit} ago" for unit, size in sizes.items() if seconds >= 2 * size), "just now"
    )


def _devices(database: sqlite3.Connection, filters: Filters, now: float, connected: bool) -> list[dict[str, Any]]:
    """Those that need a look come first."""
    devices = []
    for row in database.execute("SELECT * FROM devices ORDER BY device"):
        seen, told = (datetime.fromisoformat(row[key] or row["seen"]).timestamp() for key in ("seen", "time"))
        state = "no audio" if row["stalled"] else "online" if row["online"] else "offline"
        state = (
            state
            if state == "offline"
            else "unknown"
            if not connected
            else "offline"
            if now - seen > QUIET_AFTER_S
            else state
        )
        problems = [f"Its clock is {duration(told - seen)} ahead."] * (told - seen > AHEAD_S)
        problems += [f"Its clock is {duration(seen - told)} behind."] * (seen - told > AHEAD_S and state == "online")
        problems += [row["update_error"]] * bool(row["update_error"])
        if all(row[key] in filters.given[key] for key in ("device", "place") if key in filters.given):
            devices.append(dict(row, state=state, ago=_ago(now - seen), problems=problems))
    return sorted(devices, key=lambda one: (one["state"] == "online", not one["problems"]))


@cache
def _template() -> Any:
    own = templates("zoo.edge")
    own.globals |= {"duration": duration, "periods": PERIODS, "zones": sorted(available_timezones() - {"localtime"})}
    return own.get_template("collector.html")


def render(database: sqlite3.Connection, filters: Filters, now: float, problem: str | None) -> str:
    """`problem` is why nothing is being collected."""
    selection, ahead = (
        select(database, filters),
        replace(filters, since=max(filters.until, now + AHEAD_S), until=LAST_S),
    )
    return _template().render(
        filters=filters,
        problem=problem,
        local=lambda stamp: f"{datetime.fromisoformat(stamp).astimezone(filters.zone):%Y-%m-%d %H:%M:%S}",
        now=f"{datetime.fromtimestamp(now, filters.zone):%H:%M:%S}",
        choices={
            key: sorted({row[key] for row in selection.series} - {""} | {*filters.given.get(key, ())}) for key in NAMED
        },
        devices=_devices(database, filters, now, not problem),
        total=selection.total,
        future=_by(select(database, ahead), "device"),
        set_aside=database.execute("SELECT count(*) FROM set_aside").fetchone()[0],
        charts=_charts(selection),
        tables={key: _by(selection, key) for key in ("label", "place", "device")},
        recent=list(islice(chain.from_iterable(events_of(database, filters, selection, COLUMNS, RECENT)), RECENT)),
    )
