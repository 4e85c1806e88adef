"""What the cells of a label table mean."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from zoo.errors import ZooError
from zoo.store.text import unescaped


def text(cell: Any) -> str:
    if isinstance(cell, float) and (cell.is_integer() or math.isnan(cell)):  # NaN is how pandas writes a gap.
        cell = int(cell) if cell.is_integer() else None
    return "" if cell is None else " ".join(str(cell).replace("\0", "").split())


def unescaped_row(cells: Iterable[Any]) -> list[Any]:
    """Without the apostrophes that keep a spreadsheet from running a cell."""
    return [unescaped(cell) if isinstance(cell, str) else cell for cell in cells]


def listed(cells: Iterable[Any]) -> str:
    return ", ".join(filter(None, map(text, cells)))


def words(name: Any) -> str:
    """A name without its letter case and punctuation: "Begin Time (s)" and "beginTime_s" are "begin time s"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text(name)).casefold()))


def identifier(cell: Any) -> str | None:
    """A fold or group, however it was typed: `3`, `03` and `3.0` are one, as are `S03` and `s3`."""
    return _identifier(text(cell))


@lru_cache(maxsize=1 << 16)
def _identifier(written: str) -> str | None:
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", written.casefold()))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", name) or None


def is_number(cell: Any) -> bool:
    """As it is typed, in any locale, or as m:ss."""
    return bool(re.fullmatch(r"[-+]?(\d+:)*(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", text(cell), re.IGNORECASE))


def as_number(cell: Any) -> float | None:
    written = text(cell).replace(",", ".")
    return float(written) if is_number(written) and ":" not in written else None


def number(cell: Any, role: str) -> float | None:
    """A time, with a decimal point or comma, or as m:ss or h:mm:ss."""
    if isinstance(cell, datetime.time | datetime.timedelta | datetime.date):
        raise ZooError(f"{role} is a clock time, {cell}, as spreadsheets take m:ss for h:mm. Write it in seconds")
    if not (written := text(cell)):
        return None
    try:
        parts = [float(part) for part in written.removesuffix("s").replace(",", ".").split(":", 2)]
    except ValueError:
        parts = [math.nan]
    if not all(0 <= part < math.inf for part in parts):
        raise ZooError(f"{role} '{written}' is not a time in the file (data.columns.{role}=null leaves the column out)")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
