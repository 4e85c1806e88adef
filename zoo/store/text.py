"""Reading the text files that people write, and writing tables that spreadsheets open safely."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.store.atomic import write_text

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
# What other alphabets turn into in Windows-1252: whole words of accents, or signs among the letters.
NOT_WESTERN = re.compile(
    r"(?<![A-Za-z\x80-\uffff])(?=[^\0-\x7f]*[À-ÿ])[^\0-\x7f]{3,}(?![A-Za-z])|[¡-ÿ]{4,}|\w*[^\W\d][³¹¿£¥¯¾¼±¶][^\W\d]\w*"
)
# A spreadsheet runs a cell that starts with one of these signs, and readers drop a first space. An apostrophe helps.
RISKY = re.compile(r"'*[\s=+\-@]")


def check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise ZooError(f"{path} is larger than the limit of {limit >> 20} MiB.")


def read_text(path: Path, limit: int) -> str:
    from charset_normalizer import from_bytes

    check_size(path, limit)
    best = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if best is None:
        raise ZooError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    if best.encoding == "cp1252" and (word := NOT_WESTERN.search(str(best))):
        raise ZooError(
            f"{path} is in an encoding that reads as '{word[0]}' here. Save it as UTF-8 (in Excel: CSV UTF-8)."
        )
    return str(best)


def _inert(cell: Any) -> Any:
    is_risky = isinstance(cell, str) and RISKY.match(cell) and not re.fullmatch(r"[+-]?\d+(\.\d+)?", cell)
    return f"'{cell}" if is_risky else cell


def unescaped(cell: str) -> str:
    """The text that `as_csv` wrote as this cell."""
    return cell[1:] if cell.startswith("'") and RISKY.match(cell) else cell


def as_csv(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    write_text(path, as_csv(rows))
