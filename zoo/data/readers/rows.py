"""From a label table's rows to clips."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from zoo.audio import decode
from zoo.audio.sources import Segment
from zoo.data.clips import UNNAMED, Clip, Loaded, fold_named, split_named
from zoo.data.readers.cells import identifier, listed, number, text, words
from zoo.data.readers.columns import FLAGS, REVIEWED, Columns, Table, find_roles, seconds_per_unit
from zoo.data.readers.labels import Written, classes_of
from zoo.errors import AudioError, ZooError

DITTO = r'["〃″”“]+|\'\'|-"-'
SAMPLED_ROWS = 20


def _written(cell: Any) -> Written:
    return tuple(map(text, cell)) if isinstance(cell, list) else text(cell)


def _split(cell: Any, header: str) -> str | None:
    """A column such as `is_test` holds true and false."""
    value, flagged = text(cell), split_named(words(header).removeprefix("is "))
    if flagged and value in FLAGS:
        return flagged if FLAGS[value] else "test" if flagged == "train" else "train"
    if value and not split_named(value):
        raise ZooError(
            f"'{value}' in '{header}' is not train, validation or test (data.columns.fold takes the column for folds, "
            "and data.columns.split=null leaves it out)"
        )
    return split_named(value)


def _times(
    cells: Mapping[str, Any], units: Mapping[str, float | None], rate: Callable[[], int], points: bool
) -> tuple[Any, Any]:
    values = {role: number(cells[role], role.replace("file_offset", "start")) for role in units}
    times = {role: value * (units[role] or 1 / rate()) for role, value in values.items() if value is not None}
    start, end = times.get("start"), times.get("end")
    if "duration" in times:
        end = (start or 0) + times["duration"]
    if end is not None and end <= (start or 0) and not (points and end == start):
        raise ZooError(f"the segment ends at {end:g} s, which is not after its start")
    if "file_offset" in times:
        return times["file_offset"], end and times["file_offset"] + (end - (start or 0))
    return start, end


def _reviewed(cells: Mapping[str, Any]) -> tuple[float, float] | None:
    start, end = (number(cells.get(role), role) for role in REVIEWED)
    if start is None and end is None:
        return None
    if start is None or end is None or end <= start:
        raise ZooError("reviewed_from and reviewed_to go together, and in that order")
    return start, end


def _already_cut(clips: list[Clip], root: Path) -> bool:
    """Whether start and end are places in a source recording: each file has one row, and is as long as that says."""
    late = [clip for clip in clips if clip.end and (clip.start or 0) > decode.END_SLACK_S]
    if not late or max(Counter((clip.path, clip.labels) for clip in clips).values()) > 1:
        return False
    fitting = []
    for clip in late[:: len(late) // SAMPLED_ROWS + 1]:
        length = (clip.end or 0) - (clip.start or 0)
        with suppress(AudioError):
            seconds = len(decode.opening(Segment(root / clip.path), 1000, round(1000 * length) + 1000)) / 1000
            fitting.append(abs(seconds - length) < 0.25)
    return sum(fitting) > 0.7 * len(fitting)


def clips_from(
    table: Table,
    columns: Columns,
    separator: str | None,
    root: Path,
    locate: Callable[[str], str] = str,
    events: bool = False,
) -> Loaded:
    """`locate` turns a path as written into one from `root`. Without a label column the clips have no labels.

    A row of `events` may be a point in time, lack its label, or hold no more than a recording's name.
    """
    roles = find_roles(table, columns)
    names = {role: table.header[place] for role, place in roles.places.items()}
    units: dict[str, float | None] = {
        role: seconds_per_unit(names[role], role)
        for role in ("start", "end", "duration", "file_offset")
        if role in names
    }
    labels = map(_written, table.cells(roles.places["label"])) if "label" in names else ()
    classes, warnings = classes_of(labels, separator)
    rate_of = cache(lambda path: next(decode.blocks(Segment(root / path, 0, 0.01))).rate)

    def file_of(cell: Any) -> str:
        return locate((cell if isinstance(cell, str) else text(cell)).strip())

    def clip(row: int | str, cells: Mapping[str, Any]) -> Clip:
        if not text(cells["path"]):
            raise ZooError("the path is empty")
        if ditto := [names[role] for role, cell in cells.items() if re.fullmatch(DITTO, text(cell))]:
            raise ZooError(f"'{ditto[0]}' holds a ditto mark. Write the value out")
        path = file_of(cells["path"])
        if _written(cells.get("label", [])) == "" and (not events or REVIEWED[0] in cells):
            raise ZooError(f"{path} has no label (a lone | marks a clip with none of the sounds)")
        own = classes[_written(cells["label"])] if "label" in cells else ()
        fold = fold_named(text(cells.get("fold"))) or identifier(cells.get("fold"))
        split = _split(cells.get("split"), names.get("split", ""))
        times = _times(cells, units, lambda: rate_of(path), points=events)
        if events and times[0] is None and (own or times[1]):
            raise ZooError(f"the event in {path} has no start")
        if events and times[0] is not None and _written(cells.get("label")) == "":
            own = (UNNAMED,)
        return Clip(path, own, fold, split, identifier(cells.get("group")), *times, row, reviewed=_reviewed(cells))

    loaded = Loaded(
        root, warnings=roles.warnings + warnings, roles=set(names), untestable=roles.untestable * (not events)
    )
    for row, cells in table.rows:
        by_role = {role: cells[place] if place < len(cells) else None for role, place in roles.places.items()}
        try:
            if listed(cells[len(table.header) :]):
                raise ZooError("it has more cells than the header. Put quotes around a cell that holds a separator")
            loaded.clips.append(clip(row, by_role))
        except ZooError as error:
            loaded.problems.append(f"row {row}: {error}")
            with suppress(ZooError):
                loaded.faulty.add(file_of(by_role["path"]))
    if "view" in map(words, table.header):  # Raven lists a selection once for each view.
        loaded.clips = list({replace(clip, row=None): clip for clip in loaded.clips}.values())
    if events:
        return loaded
    if "start" in names and not names.keys() & {"end", "duration"}:
        loaded.warnings.append("The table has starts and no ends, so each clip runs to the end of its file.")
    if not columns.keys() & {"start", "end"} and _already_cut(loaded.clips, root):
        loaded.clips = [replace(clip, start=None, end=None) for clip in loaded.clips]
        loaded.warnings.append(
            f"The files are already cut to the times in {listed(names[role] for role in units)}, so each is used whole."
        )
    return loaded
