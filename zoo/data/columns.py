"""What a label table's columns are called, and what their cells mean."""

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


def text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else " ".join(str(cell).replace("\0", "").split())


def _key(name: Any) -> str:
    """A header without its case, spacing or unit: "Start (s)" is "start"."""
    return re.sub(r"\((s|sec|seconds)\)|[\W_]", "", text(name).casefold())


def find_columns(header: Sequence[Any], columns: Columns) -> dict[str, int]:
    """Each role's position in `header`. Empty unless the path and the label are both there."""
    keys = [_key(name) for name in header]
    wanted = {role: _key(columns.get(role, role)) for role in get_args(Role)}
    # A column that the user gave one role does not also keep the role of its own name.
    taken = {wanted[role] for role in columns}
    found = {
        role: keys.index(key) for role, key in wanted.items() if key in keys and (role in columns or key not in taken)
    }
    if not {"path", "label"} <= found.keys():
        return {}
    for role, name in columns.items():
        if name and role not in found:
            raise ZooError(f"data.columns.{role}: there is no column '{name}' in {', '.join(map(text, header))}.")
    found = {role: place for role, place in found.items() if wanted[role]}
    for role in found:
        if keys.count(wanted[role]) > 1:
            raise ZooError(f"The table has more than one '{text(header[found[role]])}' column.")
    return found


def _seconds(cell: Any, role: str) -> float | None:
    """Seconds, with a decimal point or comma, or as m:ss or h:mm:ss."""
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
    path = str(cells["path"] or "").strip().replace("\\", "/")
    if not path:
        raise ZooError("the path is empty")
    # macOS stores accents apart from their letters, and Windows together.
    spellings = [path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))]
    path = path if path.isascii() else next((p for p in spellings if (root / p).exists()), path)
    listed = isinstance(cells["label"], list)
    names = map(text, cells["label"] if listed else text(cells["label"]).split("|"))
    labels = tuple(dict.fromkeys(unicodedata.normalize("NFC", name) for name in names if name))
    if not labels and not listed and "|" not in text(cells["label"]):
        raise ZooError(f"{path} has no label (a lone | marks a clip with none of the sounds)")
    split = text(cells.get("split"))
    if split and split.lower() not in SPLITS:
        raise ZooError(f"split '{split}' is not train, validation or test")
    start, end = _seconds(cells.get("start"), "start"), _seconds(cells.get("end"), "end")
    if end is not None and end <= (start or 0):
        raise ZooError(f"the segment ends at {end:g} s, which is not after its start")
    fold, group = _whole(cells.get("fold")), _whole(cells.get("group"))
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
