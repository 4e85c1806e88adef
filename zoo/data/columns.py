"""What a label table's columns are called, and what their cells mean."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from zoo.data.clips import SPLITS, Clip
from zoo.errors import ZooError

Role = Literal["path", "label", "fold", "split", "group", "start", "end"]
Columns = dict[Role, str]
Row = tuple[int, dict[str, Any]]  # Its number as a spreadsheet shows it, and its cells by role.
ALSO_CALLED = {
    "path": "file filename filepath audio audiopath",
    "label": "labels class category",
    "group": "groupid speaker speakerid subject subjectid recordingid sourcerecording",
    "start": "starts starttime startseconds",
    "end": "ends endtime endseconds",
}


def text(cell: Any) -> str:
    if isinstance(cell, float) and (cell.is_integer() or math.isnan(cell)):  # NaN is how pandas writes a gap.
        cell = int(cell) if cell.is_integer() else None
    return "" if cell is None else " ".join(str(cell).replace("\0", "").split())


def _key(name: Any) -> str:
    """A header without its case, spacing or unit: "Start (s)" is "start"."""
    return re.sub(r"\((s|sec|seconds)\)|[\W_]", "", text(name).casefold())


def _column(role: Role, header: Sequence[Any], columns: Columns) -> list[int]:
    """The columns that could have a role: the one that the user named, else by the role's own name, else by another."""
    keys, taken = [_key(name) for name in header], {_key(name) for name in columns.values()}
    choices: list[list[str]] = [[role], ALSO_CALLED.get(role, "").split()]
    for names in [[_key(columns[role])]] if role in columns else choices:
        if found := [i for i, key in enumerate(keys) if key and key in names and (role in columns or key not in taken)]:
            return found
    return []


def find_columns(header: Sequence[Any], columns: Columns) -> dict[str, int]:
    """Each role's position in `header`. Empty unless the path and the label are both there."""
    found = {role: _column(role, header, columns) for role in get_args(Role)}
    if not (found["path"] and found["label"]):
        return {}
    for role, places in found.items():
        if columns.get(role) and not places:
            raise ZooError(f"data.columns.{role}: there is no column '{columns[role]}' in {listed(header)}.")
        if len(places) > 1:
            rivals = listed(header[place] for place in places)
            raise ZooError(f"More than one column could be the {role}: {rivals}. Name one as data.columns.{role}.")
    return {role: places[0] for role, places in found.items() if places}


def listed(cells: Iterable[Any]) -> str:
    return ", ".join(filter(None, map(text, cells)))


def _seconds(cell: Any, role: str) -> float | None:
    """Seconds, with a decimal point or comma, or as m:ss or h:mm:ss."""
    if isinstance(cell, datetime.time | datetime.timedelta | datetime.date):
        raise ZooError(f"{role} is a clock time, {cell}, as spreadsheets take m:ss for h:mm. Write it in seconds")
    if not (written := text(cell)):
        return None
    try:
        parts = [float(part) for part in written.removesuffix("s").replace(",", ".").split(":", 2)]
    except ValueError:
        parts = [math.nan]
    if not all(0 <= part < math.inf for part in parts):
        raise ZooError(f"{role} '{written}' is not a time in seconds")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def _whole(cell: Any) -> str | None:
    """A fold or group, in any letter case. Some programs write whole numbers as 3.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text(cell).casefold())) or None


def _clip(number: int, cells: Mapping[str, Any], root: Path) -> Clip:
    if cells.get("surplus"):
        raise ZooError("it has more cells than the header. Put quotes around a cell that holds a separator")
    path = str(cells["path"] if text(cells["path"]) else "").strip().replace("\\", "/")
    if not path:
        raise ZooError("the path is empty")
    # macOS stores accents apart from their letters, and Windows together.
    spellings = [path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))]
    path = path if path.isascii() else next((p for p in spellings if (root / p).exists()), path)
    several = isinstance(cells["label"], list)
    names = map(text, cells["label"] if several else text(cells["label"]).split("|"))
    labels = tuple(dict.fromkeys(unicodedata.normalize("NFC", name) for name in names if name))
    if not labels and not several and "|" not in text(cells["label"]):
        raise ZooError(f"{path} has no label (a lone | marks a clip with none of the sounds)")
    split = text(cells.get("split"))
    if split and split.lower() not in SPLITS:
        raise ZooError(f"split '{split}' is not train, validation or test")
    start, end = _seconds(cells.get("start"), "start"), _seconds(cells.get("end"), "end")
    if end is not None and end <= (start or 0):
        raise ZooError(f"the segment ends at {end:g} s, which is not after its start")
    fold, group = _whole(cells.get("fold")), _whole(cells.get("group"))
    fold = fold and re.sub(r"^0+(?=\d+$)", "", fold)
    return Clip(path, labels, fold, SPLITS.get(split.lower()), group, start, end, number)


def clips_from_rows(rows: Iterable[Row], root: Path) -> tuple[list[Clip], list[str]]:
    """The clips, and what is wrong with the rows that gave none."""
    clips, problems = [], []
    for number, cells in rows:
        try:
            clips.append(_clip(number, cells, root))
        except ZooError as error:
            problems.append(f"row {number}: {error}")
    return clips, problems
