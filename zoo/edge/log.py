"""Events added to a CSV file as they happen."""

from pathlib import Path

from zoo.edge.messages import COLUMNS, Event
from zoo.errors import ZooError
from zoo.store.text import as_csv

HEADER = as_csv([COLUMNS]).encode()


class CsvLog:
    """The file is opened for each event, so it may be moved away while the monitor runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("a+b") as file:
            file.seek(0)
            if file.readline(len(HEADER)).strip() not in (b"", HEADER.strip()):
                raise ZooError(f"{path} has other columns than a monitor's events. Name a new file.")

    def put(self, event: Event) -> None:
        with self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            # A power cut may have left half a line.
            opening = {b"": HEADER, b"\n": b""}.get(file.read(1), b"\r\n")
            file.write(opening + as_csv([event.model_dump(include=set(COLUMNS)).values()]).encode())
