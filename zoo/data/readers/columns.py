"""Which column of a label table has which role."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from zoo.audio.listing import is_audio
from zoo.data.clips import split_named
from zoo.data.readers.cells import identifier, listed, text, words
from zoo.errors import ZooError

Role = Literal["path", "label", "fold", "split", "group", "start", "end", "duration"]
Columns = dict[Role, str | None]  # The user's choices. An empty one leaves the role out.
Row = tuple[int | str, Sequence[Any]]  # Its number as a spreadsheet shows it, and its cells.

_ANY = "(.+ )?"
_ID = "( ?(id|ids|name|no|nr|num|number|code|key|uuid|index|file|file ?name|path))?"
_TIME = "( ?(time|offset))?( ?in)?( ?(s|secs?|seconds?|ms|msecs?|milliseconds?|mins?|minutes?|samples?|frames?))?"
# Patterns for a header's `words`, the surest first.
NAMES: dict[Role, list[str]] = {
    "path": [
        "path",
        "file( ?(name|path))?|audio( ?path)?",
        "begin (file|path)",
        f"(?!(src|source|original|parent) ){_ANY}(file|path|fname|wav|audio) ?(name|file|path|id)?",
        f"(clip|recording|sound|utterance|track|sample|item|yt|source){_ID}|name|id|uuid",
    ],
    "label": [
        "label",
        "labels|class|category",
        "(primary|main|true|event|scene) ?labels?",
        f"{_ANY}(labels?|class|classes|category|categories|tags?|annotation|species|emotion)( ?names?)?",
        "(label|class|category|species) ?(id|code)|target|common name|event|scene|genre|word|command|diagnosis",
    ],
    "fold": ["fold", f"{_ANY}k?fold{_ID}"],
    "split": ["split", f"{_ANY}(split|subset|partition)( name)?|set", "is (train|test|val|valid|validation)|test"],
    "start": ["start", f"starts|start{_TIME}", f"{_ANY}(start|begin|onset){_TIME}|from{_TIME}|t ?(min|start|0)"],
    "end": ["end", f"ends|end{_TIME}", f"{_ANY}(end|stop|finish){_TIME}|to{_TIME}|t ?(max|end|1)"],
    "duration": [f"{_ANY}(duration|dur|length){_TIME}|delta time{_TIME}"],
    "group": [
        "group( ?id)?|(speaker|subject)( ?id)?|recording ?id|source ?recording",
        f"{_ANY}(speaker|spk|talker|subject|patient|participant|actor|person|individual|client|recording){_ID}"
        f"|(group|src|fs|freesound|yt|youtube|video|parent|original){_ID}|source ?(id|file|file ?name)",
        f"{_ANY}(site|location|station|session|source|origin|author|recordist|uploader|user|animal){_ID}|identifier",
    ],
}
FLAGS = {
    spelling: value
    for value, names in ((True, "1 1.0 true yes"), (False, "0 0.0 false no"))
    for name in names.split()
    for spelling in (name, name.upper(), name.title())
}
REVIEWED = "reviewed_from", "reviewed_to"  # The stretch around an event in which all the events are marked.
OFFSET = f"{_ANY}offset{_TIME}"  # The start beside a duration, and the end beside a start.
UNITS = {"ms|msecs?|milliseconds?": 0.001, "mins?|minutes?": 60.0, "samples?": None}


@dataclass
class Table:
    header: list[str]
    rows: list[Row]

    def cells(self, place: int) -> list[Any]:
        return [cells[place] if place < len(cells) else None for _, cells in self.rows]

    def texts(self, place: int) -> list[str]:
        return list(map(text, self.cells(place)))


@dataclass
class Roles:
    """`places` has each role's column. `file_offset` is Raven's: where in its file a selection starts."""

    places: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    untestable: str = ""  # Why no classifier could be trained and tested on this table alone.


def _squeezed(name: Any) -> str:
    return re.sub(r" (s|sec|seconds)$", "", words(name)).replace(" ", "")


def _matching(pattern: str, header: Sequence[Any], taken: Sequence[int] = ()) -> list[int]:
    named = [i for i, name in enumerate(header) if i not in taken and re.fullmatch(pattern, words(name))]
    return [i for i in named if not is_audio(Path(text(header[i])))]  # "a.wav" is data.


def candidates(role: Role, header: Sequence[Any], columns: Columns, taken: Sequence[int] = ()) -> list[int]:
    """The columns that could have a role: the one that the user named, else those with the surest of its names."""
    if role in columns:
        return [i for i, name in enumerate(header) if columns[role] and _squeezed(name) == _squeezed(columns[role])]
    named = {_squeezed(name) for name in columns.values() if name}
    taken = [*taken, *(i for i, name in enumerate(header) if _squeezed(name) in named)]
    return next((found for pattern in NAMES[role] if (found := _matching(pattern, header, taken))), [])


def seconds_per_unit(name: str, role: str) -> float | None:
    """None for samples, whose length depends on the file."""
    if re.search(r"frames?$", words(name)):
        raise ZooError(f"The column '{name}' counts frames, of unknown length. Write the {role} in seconds.")
    return next((size for unit, size in UNITS.items() if re.search(f"(?<!^t )\\b({unit})$", words(name))), 1.0)


def _only(role: str, places: list[int], table: Table) -> int:
    if len(places) == 1:
        return places[0]
    values = [[re.split(r"[/\\]", cell)[-1] if role == "path" else cell for cell in table.texts(p)] for p in places[:9]]
    if any(own != values[0] for own in values[1:]):
        rivals = listed(table.header[place] for place in places)
        raise ZooError(f"More than one column could be the {role}: {rivals}. Name one as data.columns.{role}.")
    return max(places, key=lambda place: sum(map(len, table.texts(place))))  # A path says more than its file's name.


def _holds_splits(table: Table, place: int) -> bool:
    splits = {split_named(cell) for cell in set(table.texts(place)) if cell}
    return len(splits) > 1 and None not in splits


def _settle_offset(table: Table, columns: Columns, places: dict[str, int]) -> None:
    if not (found := _matching(OFFSET, table.header, list(places.values()))):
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


def _settle_group(table: Table, roles: Roles) -> None:
    """Of the columns that name a speaker or a source, the one that keeps the others' groups whole."""
    usual, likely, possible = (_matching(p, table.header, list(roles.places.values())) for p in NAMES["group"])
    values = {place: list(map(identifier, table.cells(place))) for place in usual + likely + possible}
    informative = [place for place, cells in values.items() if 1 < len(set(cells) - {None}) < sum(map(bool, cells))]
    found = [place for place in values if place in usual or (place in likely and place in informative)] or informative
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
    if place not in usual or len(found) > 1:
        roles.warnings.append(f"The column '{name}' is taken for the group. data.columns.group names another, or null.")
    labels = table.texts(roles.places["label"]) if "label" in roles.places else []
    pairs = set(zip(labels, values[place], strict=False))
    if 1 < len(pairs) == len(set(labels)) < len(labels) and not roles.places.keys() & {"split", "fold"}:
        roles.untestable = (
            f"The column '{name}' looks like a group, and each class has only one, so no model could be tested on a "
            f"new '{name}'. data.columns.group=null leaves it out."
        )


def _mostly_flags(texts: list[str]) -> bool:
    filled = list(filter(None, texts))
    return 2 * sum(one in FLAGS for one in filled) > len(filled)


def _flags(table: Table, place: int) -> list[bool]:
    """An empty cell is a no only in a column that never writes one."""
    texts = table.texts(place)
    known = FLAGS if False in map(FLAGS.get, texts) else FLAGS | {"": False}
    for (number, _), one in zip(table.rows, texts, strict=True):
        if one not in known:
            raise ZooError(
                f"row {number}: '{one}' in '{table.header[place]}' is not 0 or 1. Correct it, or remove the column if "
                "it is no class."
            )
    return [known[one] for one in texts]


def with_one_hot_labels(table: Table, columns: Columns) -> Table:
    """Columns of 0 and 1, one for each class, as a column of labels. That is for a table with no surer one."""
    named = [place for role in get_args(Role) if role != "label" for place in candidates(role, table.header, columns)]
    flags = [i for i, name in enumerate(table.header) if name and i not in named and _mostly_flags(table.texts(i))]
    if (
        "label" in columns
        or len(flags) < 2
        or not table.rows
        or set(candidates("label", table.header, columns)) - set(flags)
    ):
        return table
    if "label" in map(words, table.header):
        return table
    rest, rows = [i for i in range(len(table.header)) if i not in flags], list[Row]()
    for (number, cells), *marks in zip(table.rows, *(_flags(table, i) for i in flags), strict=True):
        padded = [*cells, *[None] * len(table.header)]
        labels = [table.header[i] for i, marked in zip(flags, marks, strict=True) if marked]
        rows.append((number, [*(padded[i] for i in rest), labels, *cells[len(table.header) :]]))
    return Table([*(table.header[i] for i in rest), "label"], rows)


def find_roles(table: Table, columns: Columns) -> Roles:
    """Raises where a role could change the result and its column is in doubt."""
    roles, header = Roles(), table.header
    places = roles.places
    for role in get_args(Role):
        taken = list(places.values())
        if role == "group" and role not in columns:
            continue
        found = candidates(role, header, columns, taken)
        if columns.get(role) and not found:
            raise ZooError(f"data.columns.{role}: there is no column '{columns[role]}' in {listed(header)}.")
        if role == "split" and role not in columns and not found:
            found = [place for place in range(len(header)) if place not in taken and _holds_splits(table, place)]
        if role == "duration" and role not in columns and "end" in places:
            continue
        if found:
            places[role] = _only(role, found, table)
    _settle_offset(table, columns, places)
    places |= {role: place for role in REVIEWED for place in _matching(words(role), header)}
    if "duration" in places and ("end" in places or not ("start" in places or columns.get("duration"))):
        del places["duration"]  # Without a start it is the file's length.
    if "group" not in columns:
        _settle_group(table, roles)
    spare = [i for i in range(len(header)) if i not in places.values() and (header[i] or any(table.texts(i)))]
    if (
        "label" in places
        and "label" not in columns
        and any(_matching(p, [header[i] for i in spare]) for p in NAMES["label"])
    ):
        roles.warnings.append(f"The column '{header[places['label']]}' is the label. data.columns.label names another.")
    if spare:
        advice = " If one names the speaker or source recording, set it as data.columns.group."
        names = listed(header[place] or f"column {place + 1}" for place in spare)
        roles.warnings.append(f"These columns are not used: {names}.{advice * ('group' not in places)}")
    return roles
