"""Events added to a CSV file as they happen."""

import os
from pathlib import Path
from typing import BinaryIO

from zoo.edge.messages import COLUMNS, Event
from zoo.errors import ZooError
from zoo.store.text import as_csv


class CsvLog:
    """The file is opened for each event, so it may be moved away while the monitor runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("a+b") as file:
            self._columns(file)

    def _columns(self, file: BinaryIO) -> list[str]:
        """A file that was begun without the model's column goes on without it."""
        file.seek(0)
        header = file.readline(1000).decode("utf-8-sig", "replace").strip().split(",")
        if header not in ([""], COLUMNS, COLUMNS[:-1]):
            raise ZooError(f"{self.path} has other columns than a monitor's events. Name a new file.")
        return COLUMNS if header == [""] else header

    def put(self, event: Event) -> None:
        with self.path.open("a+b") as file:
            columns, row = self._columns(file), event.model_dump()
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            # A power cut may have left half a line.
            opening = {b"": as_csv([columns]), b"\n": ""}.get(file.read(1), "\r\n")
            file.write((opening + as_csv([map(row.get, columns)])).encode())
