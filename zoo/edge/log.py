"""Events added to a CSV file as they happen. Its user may have edited it, or saved it again in a spreadsheet."""

import codecs
import csv
import os
from functools import partial
from pathlib import Path
from typing import BinaryIO

from zoo.edge.messages import COLUMNS, Event
from zoo.errors import ZooError
from zoo.store.text import as_csv

MAX_LINE_BYTES = 1 << 16
REQUIRED = [name for name in COLUMNS if name != "model"]  # Release 0.2.0 wrote no such column.
SAVE_AGAIN = "Save it as UTF-8 with commas (in Excel: CSV UTF-8), or name a new file."


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator))
    except csv.Error:
        return []


def _is_header(names: list[str]) -> bool:
    return set(REQUIRED) <= set(names) and all(names.count(name) <= 1 for name in COLUMNS)


def _line_ending(file: BinaryIO) -> str:
    """What the last line lacks. An editor may leave it without its end, and a power cut within a quoted cell."""
    file.seek(max(file.seek(0, os.SEEK_END) - MAX_LINE_BYTES, 0))
    last = file.read().rpartition(b"\n")[2].decode(errors="replace")
    if not last:
        return ""
    try:
        next(csv.reader([last + "\n"], strict=True))
    except csv.Error:
        if last.count('"') % 2 and not last.startswith('"'):  # That would end a cell of several lines.
            return '"\r\n'
    return "\r\n"


class CsvLog:
    """The file is opened for each event, so it may be moved away while the monitor runs.

    Cells go under their columns' names, in any order. A column of the user's own stays empty.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("a+b") as file:
            self._header(file)
            self._check_encoding(file)

    def _header(self, file: BinaryIO) -> list[str] | None:
        """None for an empty file."""
        file.seek(0)
        opening = file.readline(MAX_LINE_BYTES)
        if not opening:
            return None
        line = opening.decode("utf-8-sig", "replace")
        if _is_header(names := _cells(line, ",")):
            return names
        # Where cells are divided otherwise, the decimal sign may differ too, and our numbers would be misread.
        text = line.replace("\0", "").lstrip("\ufffd").partition("\r")[0]  # Also of UTF-16, or with a Mac's line ends.
        if any(_is_header(_cells(text, separator)) for separator in ",;\t"):
            raise ZooError(f"{self.path} is a monitor's log that was saved again in another form. {SAVE_AGAIN}")
        raise ZooError(f"{self.path} has other columns than a monitor's events. Name a new file.")

    def _check_encoding(self, file: BinaryIO) -> None:
        """The first line that is not ASCII tells. A last one may have been cut within a letter."""
        file.seek(0)
        lines = iter(partial(file.readline, MAX_LINE_BYTES), b"")
        line = next((line for line in lines if not line.isascii()), b"")
        try:
            codecs.getincrementaldecoder("utf-8")().decode(line)
        except UnicodeDecodeError:
            raise ZooError(f"{self.path} is not in UTF-8, so new events would be garbled. {SAVE_AGAIN}") from None

    def put(self, event: Event) -> None:
        cells = event.model_dump(include=set(COLUMNS))
        with self.path.open("a+b") as file:
            header = self._header(file)
            opening = _line_ending(file) if header else as_csv([COLUMNS])
            row = as_csv([map(cells.get, header or COLUMNS)])
            if not row.isascii():
                self._check_encoding(file)
            file.write((opening + row).encode())
