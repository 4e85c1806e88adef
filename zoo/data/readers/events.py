"""From a table's rows, each an event, to the recordings that hold them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from zoo.data.clips import UNNAMED, Clip, Event, Loaded
from zoo.data.readers.cells import is_number, text, words
from zoo.data.readers.columns import REVIEWED, Columns, Table, candidates, find_roles
from zoo.errors import ZooError, examples, finding

DEFAULT_CLASS = "event"
# Raven's columns of text, and those in which people write remarks.
NOT_LABELS = {"view", "file", "path", "date", "time", "datetime", "note", "notes", "comment", "comments", "remarks"}
OVERRUN_S = 0.05  # Times are rounded, and codecs trim a little.


def lists_events(table: Table, columns: Columns) -> bool:
    """Whether it can mean nothing but detection: as in DCASE's tables, some row is a recording without events."""
    places = find_roles(table, {"group": None, **columns}).places
    if REVIEWED[0] in places:
        return True
    roles = [places[role] for role in ("start", "end", "duration", "label") if role in places]
    if "start" not in places or len(roles) < 2:
        return False
    rows = list(zip(table.texts(places["path"]), *map(table.texts, roles), strict=True))
    timed, empty = {row[0] for row in rows if row[1]}, {row[0] for row in rows if not any(row[1:])}
    return bool(timed and empty - timed - {""})


def with_label_column(table: Table, columns: Columns) -> Columns:
    """Raven's users name the label's column themselves, so it is the one column of text that has no other role."""
    if "label" in columns or candidates("label", table.header, columns):
        return columns
    taken = find_roles(table, columns).places.values()
    spare = [
        name
        for place, name in enumerate(table.header)
        if place not in taken
        and words(name).rpartition(" ")[2] not in NOT_LABELS
        and not all(map(is_number, filter(None, table.texts(place))))
    ]
    if len(spare) > 1:
        raise ZooError(f"Any of the columns {', '.join(spare)} could be the label. Name one as data.columns.label.")
    return columns | {"label": text(spare[0])} if spare else columns


def _name_for_unnamed(rows: list[Clip], given: str | None) -> str:
    unnamed = [row for row in rows if UNNAMED in row.labels]
    if unnamed and not given and any(set(row.labels) - {UNNAMED} for row in rows):
        raise ZooError(
            f"Some events have no label text ({len(unnamed):,}), and others do: {examples(unnamed, 3)}. Write their "
            "class, or give one for them all, as in data.unnamed=dog."
        )
    return given or DEFAULT_CLASS


def _merged(stretches: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(merged.pop()[1], end)
        merged.append((start, end))
    return merged


def _labelled_time(rows: list[Clip], unnamed: str, point_s: float) -> list[Clip]:
    """One file's recording, or those stretches of it that its rows call reviewed."""
    places = {role: {getattr(row, role) for row in rows} - {None} for role in ("fold", "split", "group")}
    for role, values in places.items():
        if len(values) > 1:
            raise ZooError(
                f"The rows of {rows[0].path} differ in their {role} ({examples(sorted(values), 3, ', ')}), and a "
                f"recording has one. data.columns.{role}=null leaves the column out."
            )
    events = {
        Event(row.start, row.start + point_s if row.end in (None, row.start) else row.end or 0, label or unnamed)
        for row in rows
        if row.start is not None
        for label in row.labels
    }
    fold, split, group = (min(own, default=None) for own in places.values())
    whole = Clip(rows[0].path, (), fold, split, group).holding(events)
    if not (stretches := _merged(row.reviewed for row in rows if row.reviewed)):
        return [whole]
    if outside := [one for one in whole.events if not any(a < one.end and one.start < b for a, b in stretches)]:
        raise ZooError(
            f"The {outside[0].label} at {outside[0].start:g} s of {whole.path} is in none of that file's reviewed "
            "stretches. Give its row a reviewed_from and a reviewed_to."
        )
    return [replace(whole, start=start, end=end).holding(whole.between(start, end)) for start, end in stretches]


def join_events(loaded: Loaded, unnamed: str | None, point_s: float) -> None:
    """A recording with a faulty row is left out whole, since the lost event would be learnt as background."""
    name, rows_of = _name_for_unnamed(loaded.clips, unnamed), defaultdict(list)
    for row in loaded.clips:
        if row.path not in loaded.faulty:
            rows_of[row.path].append(row)
    points = [row for row in loaded.clips if row.start is not None and row.end in (None, row.start)]
    loaded.warnings += finding(f"Point labels, each taken to start an event of {point_s:g} s (data.point_s)", points, 3)
    loaded.clips = [clip for rows in rows_of.values() for clip in _labelled_time(rows, name, point_s)]


def within_length(clip: Clip, seconds: float) -> tuple[Clip, str, str]:
    """The recording with its events cut at its end; a problem if any starts after that; and a doubt if any was cut."""
    seconds += clip.start or 0
    if all(event.end <= seconds for event in clip.events):
        return clip, "", ""
    if late := [event for event in clip.events if event.start >= seconds]:
        advice = "Are the times in seconds, and counted from this file's start?"
        return clip, f"it ends at {seconds:.2f} s, before its {late[0].label} at {late[0].start:g} s. {advice}", ""
    last = max(event.end for event in clip.events)
    doubt = f"{clip} ends at {seconds:.2f} s, not {last:g} s" * (last > seconds + OVERRUN_S)
    return replace(clip, events=clip.between(0, seconds)), "", doubt
