"""Tables with a column for each class."""

import re
from typing import get_args

from zoo.data.readers.cells import as_number, listed, words
from zoo.data.readers.columns import FLAGS, RAVEN_COLUMNS, UNSURE, Columns, Role, Row, Table, candidates
from zoo.errors import Finding, ZooError

# As in DCASE's few-shot task. None is unsure.
MARKS: dict[str, bool | None] = {"pos": True, "neg": False, "unk": None}
COUNT = r"(.+ )?(card|count|n|nb|num|number|total|sum)( .+)?"


def _mostly(texts: list[str], known: dict[str, bool] | dict[str, bool | None]) -> bool:
    filled = list(filter(None, texts))
    return 2 * sum(one.casefold() in known for one in filled) > len(filled)


def _marks(table: Table, place: int) -> list[bool | None]:
    """An empty cell is a no only in a column that never writes one."""
    texts, known = table.texts(place), FLAGS | MARKS
    if False not in (known.get(one.casefold()) for one in texts):
        known[""] = False
    for (number, _), one in zip(table.rows, texts, strict=True):
        if one.casefold() not in known:
            raise ZooError(
                f"row {number}: '{one}' in '{table.header[place]}' is not 0 or 1. Correct it, or remove the column if "
                "it is no class."
            )
    return [known[one.casefold()] for one in texts]


def _counts_classes(table: Table, place: int, ones: list[list[bool]]) -> bool:
    """Whether a column gives each row's number of classes. `ones` has the other columns; one may mark no class."""
    counts = [as_number(cell or "0") for cell in table.texts(place)]
    if None in counts or not (re.fullmatch(COUNT, words(table.header[place])) or set(counts) - {0, 1}):
        return False
    marked = list(map(sum, zip(*ones, strict=True)))
    return len(ones) > 1 and all(
        count == own or (count, own) == (0, 1) for count, own in zip(counts, marked, strict=True)
    )


def _class_places(table: Table, columns: Columns) -> tuple[list[int], list[int]]:
    """The columns of the classes, and any that count them."""
    named = {place for role in get_args(Role) if role != "label" for place in candidates(role, table.header, columns)}
    free = [i for i, name in enumerate(table.header) if name and i not in named and words(name) not in RAVEN_COLUMNS]
    texts = {place: table.texts(place) for place in free}
    flags = [place for place in free if _mostly(texts[place], FLAGS | MARKS)]
    ones = {place: [FLAGS.get(one.casefold(), False) for one in texts[place]] for place in flags}
    suspects = [p for p in free if p not in flags or re.fullmatch(COUNT, words(table.header[p])) or "2" in texts[p]]
    counts = [p for p in suspects if _counts_classes(table, p, [own for other, own in ones.items() if other != p])]
    flags = [place for place in flags if place not in counts]
    # A class that no row has is an empty column among the others.
    empty = [place for place in free if flags and flags[0] < place < flags[-1] and not any(texts[place])]
    return sorted(flags + empty), counts


def with_one_hot_labels(table: Table, columns: Columns) -> Table:
    """Columns of 0 and 1, or of POS, NEG and UNK, as a column of labels. That is for a table with no surer one."""
    if "label" in columns or not table.rows or "label" in map(words, table.header):
        return table
    flags, counts = _class_places(table, columns)
    has_marks = any(_mostly(table.texts(place), MARKS) for place in flags)
    if len(flags) < 2 and not has_marks:
        return table
    if rivals := sorted(set(candidates("label", table.header, columns)) - {*flags, *counts}):
        name, numbers = table.header[rivals[0]], map(as_number, filter(None, table.texts(rivals[0])))
        if re.fullmatch(COUNT, words(name)) and None not in numbers:
            first = listed(table.header[place] for place in flags[:3])
            raise ZooError(
                f"The column '{name}' looks like a count, but not of the classes {first} and the rest. If it is the "
                f"label, set data.columns.label={name}. Otherwise remove it."
            )
        return table
    rest, rows = [i for i in range(len(table.header)) if i not in flags + counts], list[Row]()
    names = [table.header[place] for place in flags]
    for (number, cells), *marks in zip(table.rows, *(_marks(table, i) for i in flags), strict=True):
        padded = [*cells, *[None] * (len(table.header) - len(cells))]
        present = [name for name, mark in zip(names, marks, strict=True) if mark]
        unsure = [name for name, mark in zip(names, marks, strict=True) if mark is None]
        rows.append((number, [*(padded[i] for i in rest), present, unsure, *cells[len(table.header) :]]))
    title = names[0] if len(names) == 1 else f"the {len(names):,} columns from {names[0]} to {names[-1]}"
    warnings = [Finding(f"The column '{table.header[i]}' counts each row's classes, and is not used.") for i in counts]
    header = [*(table.header[i] for i in rest), "label", UNSURE]
    of_events = has_marks and bool(candidates("start", table.header, columns))
    return table.changed(header, rows, {"label": title}, warnings=table.warnings + warnings, of_events=of_events)
