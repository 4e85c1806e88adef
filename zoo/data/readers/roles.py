"""Settling which column of a label table has which role."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

from zoo.data.clips import split_named
from zoo.data.readers.cells import identifier, is_number, listed, words
from zoo.data.readers.columns import (
    NAMES,
    OFFSET,
    PREDICTED,
    RAVEN_COLUMNS,
    RECORDING,
    REVIEWED,
    UNSURE,
    Columns,
    ReadOptions,
    Role,
    Table,
    candidates,
    matching,
)
from zoo.data.readers.label_column import could_be_labels, holds_measurements, holds_structures
from zoo.data.readers.verdicts import holds_scores, holds_verdicts
from zoo.errors import Finding, ZooError


@dataclass
class Roles:
    """`places` has each role's column. `file_offset` is Raven's: where in its file a selection starts."""

    places: dict[str, int] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)
    untestable: str = ""  # Why no classifier could be trained and tested on this table alone.

    def described(self, table: Table) -> str:
        """Which columns were taken for what, in one line."""
        roles_of: dict[str, list[str]] = {}
        for role, place in self.places.items():
            name = table.header[place]
            if name not in (RECORDING, UNSURE):
                roles_of.setdefault(table.titles.get(name, f"'{name}'"), []).append(role.replace("_", " "))
        return f"Read {table.name}: {'; '.join(f'{listed(roles)} from {title}' for title, roles in roles_of.items())}."


def _only(role: str, places: list[int], table: Table) -> int:
    if len(places) == 1:
        return places[0]
    values = [[re.split(r"[/\\]", cell)[-1] if role == "path" else cell for cell in table.texts(p)] for p in places[:9]]
    if role == "label" and len({words(table.header[place]) for place in places}) == len(places):
        combinations = set(zip(*values, strict=True))
        if all(len(set(own)) == len(combinations) for own in values):  # A name and a code for each class.
            return min(places, key=lambda place: all(map(is_number, table.texts(place))))
    if any(own != values[0] for own in values[1:]):
        rivals = listed(table.header[place] for place in places)
        raise ZooError(f"More than one column could be the {role}: {rivals}. Name one as data.columns.{role}.")
    return max(places, key=lambda place: sum(map(len, table.texts(place))))  # A path says more than its file's name.


def _holds_splits(table: Table, place: int) -> bool:
    splits = {split_named(cell) for cell in set(table.texts(place)) if cell}
    return len(splits) > 1 and None not in splits


def _settle_offset(table: Table, columns: Columns, places: dict[str, int]) -> None:
    if not (found := matching(OFFSET, table.header, list(places.values()))):
        return
    name = table.header[found[0]]
    if "start" in places and words(name).startswith("file offset"):
        places["file_offset"] = found[0]
    elif "start" in places and "end" not in places and "end" not in columns:
        places["end"] = _only("end", found, table)
    elif "start" not in places and "start" not in columns:
        if not places.keys() & {"duration", "end"}:
            raise ZooError(
                f"The column '{name}' could be each clip's start or its end. Name it as data.columns.start or "
                "data.columns.end, or leave it out with data.columns.start=null."
            )
        places["start"] = _only("start", found, table)


def _keeps_whole(outer: list[str | None], inner: list[str | None]) -> bool:
    pairs = {(one, other) for one, other in zip(inner, outer, strict=True) if one}
    sizes = Counter(inner)
    return len(pairs) == len(dict(pairs)) and all(other or sizes[one] == 1 for one, other in pairs)


def _settle_group(table: Table, roles: Roles, alone: bool) -> None:
    """Of the columns that name a speaker or a source, the one that keeps the others' groups whole."""
    usual, likely, possible = (matching(p, table.header, list(roles.places.values())) for p in NAMES["group"])
    values = {place: list(map(identifier, table.cells(place))) for place in usual + likely + possible}
    informative = [place for place, cells in values.items() if 1 < len(set(cells) - {None}) < sum(map(bool, cells))]
    found = [place for place in values if place in usual or (place in likely and place in informative)] or informative
    if not alone:  # A table of one visit has each patient once, and one of a site has a single site.
        filled = [place for place, cells in values.items() if any(cells)]
        found += [place for place in likely if place in filled and place not in found]
        found = sorted(found or filled, key=lambda place: "recording" in words(table.header[place]))
    if not found:
        return
    found = [p for p in found if len(set(values[p])) > 1] or found
    widest = [p for p in found if all(_keeps_whole(values[p], values[other]) for other in found if other != p)]
    if not widest:
        raise ZooError(
            f"The columns {listed(table.header[place] for place in found)} each group the clips, and in different "
            "ways. Name the one that must stay on one side of the split as data.columns.group."
        )
    place = roles.places["group"] = widest[0]
    name = table.header[place]
    labels = table.texts(roles.places["label"]) if "label" in roles.places else []
    pairs = set(zip(labels, values[place], strict=False))
    if 1 < len(pairs) == len(set(labels)) < len(labels) and not roles.places.keys() & {"split", "fold"}:
        roles.untestable = (
            f"The column '{name}' looks like a group, and each class has only one, so no model could be tested on a "
            f"new '{name}'. data.columns.group=null leaves it out."
        )


def _fitting(role: Role, found: list[int], table: Table, places: dict[str, int]) -> list[int]:
    """Of the columns whose names suit a role, those whose cells do."""
    if role == "split" and not found:
        return [p for p in range(len(table.header)) if p not in places.values() and _holds_splits(table, p)]
    if role == "verdict":
        return [place for place in found if holds_verdicts(table.cells(place))]
    if role == "score":
        return [place for place in found if holds_scores(table.cells(place), "start" in places)][:1]
    return [] if role == "duration" and "end" in places else found


def _check_label(table: Table, place: int, is_named: bool) -> None:
    cells, name = table.cells(place), table.header[place]
    if holds_structures(cells) or (not is_named and holds_measurements(cells)):
        sample = next(filter(None, table.texts(place)))[:60]
        raise ZooError(
            f"The column '{name}' of {table.name} holds measurements or JSON, such as {sample}, and no classes. Name "
            "another as data.columns.label, or set that to null."
        )


def _spare(table: Table, places: dict[str, int]) -> list[int]:
    known = RAVEN_COLUMNS | {"begin file", "begin path", "end file", "end path"}
    if RECORDING in table.header:  # It was made from the table's own column of files, if that has one.
        known |= {words(table.header[place]) for place in candidates("path", table.header, {}, [places["path"]])}
    return [
        place
        for place, name in enumerate(table.header)
        if place not in places.values() and (name or any(table.texts(place))) and words(name) not in known
    ]


def _settle_label(table: Table, places: dict[str, int]) -> None:
    """Raven's users name the label's column themselves, so it is the one without another role that holds classes."""
    found = could_be_labels({table.header[place]: table.cells(place) for place in _spare(table, places)})
    if len(found) > 1:
        raise ZooError(
            f"Any of the columns {', '.join(found)} of {table.name} could be the label. Name one as data.columns.label."
        )
    if found:
        places["label"] = table.header.index(found[0])


def find_roles(table: Table, options: ReadOptions, events: bool = False) -> Roles:
    """Raises where a role could change the result and its column is in doubt."""
    roles, header, columns = Roles(), table.header, options.columns
    places = roles.places
    for role in get_args(Role):
        if role == "group" and role not in columns:
            continue
        found = candidates(role, header, columns, list(places.values()))
        if columns.get(role) and not found:
            raise ZooError(f"data.columns.{role}: there is no column '{columns[role]}' in {listed(header)}.")
        if found := found if role in columns else _fitting(role, found, table, places):
            places[role] = _only(role, found, table)
    _settle_offset(table, columns, places)
    for name in (*REVIEWED, PREDICTED, UNSURE):
        if found := matching(words(name), header, list(places.values())):
            places[name] = found[0]
    if "duration" in places and ("end" in places or not ("start" in places or columns.get("duration"))):
        del places["duration"]  # Without a start it is the file's length.
    if "group" not in columns:
        _settle_group(table, roles, options.alone)
    if events and "label" not in places and "label" not in columns:
        _settle_label(table, places)
    if "label" in places:
        _check_label(table, places["label"], "label" in columns)
    if spare := _spare(table, places):
        warning = f"These columns are not used: {listed(header[place] or f'column {place + 1}' for place in spare)}."
        if "group" not in places:
            warning += " If one names the speaker or source recording, set it as data.columns.group."
        roles.warnings.append(Finding(warning))
    return roles
