"""Writing into places that a user names.

The zoo replaces a file only if it wrote that file, nobody has changed it since, and the new one is made from the same
inputs or more. A hidden file in each folder records what was written there.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from zoo.audio.sources import Segment, Source
from zoo.errors import ZooError
from zoo.progress import say
from zoo.store.atomic import replacing
from zoo.store.digest import digest, file_digest, sampled_digest

RECORDS, FORMAT_VERSION = ".zoo-outputs.jsonl", 1
FOR_PEOPLE = ".csv", ".html", ".yaml"  # The zoo reads the others back, so they must be its own.
UNREADABLE = ""  # The key of such an input.
Inputs = Collection[str]


class Record(NamedTuple):
    """The digests of a file as it was written, and of each of its inputs."""

    content: str
    inputs: frozenset[str]


def input_key(*values: object) -> str:
    return digest(*values)[:16]


def model_key(origin: Path | None, name: str) -> str:
    """A model that is trained again in the same place is the same input."""
    return input_key(origin.resolve() if origin else name)


def audio_key(source: Source, model: str) -> str:
    """For one recording under one model. Two recorders' cards may have the same path and the same names."""
    if not isinstance(source, Segment):
        return input_key(model, len(source.wave), source.wave[:: len(source.wave) // 1000 + 1].tolist())
    try:
        return input_key(model, source.path.resolve(), source.channel, sampled_digest(source.path))
    except (OSError, ValueError):  # It will be reported when it is read.
        return UNREADABLE


class Outputs:
    """The files of one command. Each folder's records are read once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Record]]] = {}

    def _in_folder(self, folder: Path) -> dict[str, list[Record]]:
        if folder not in self._folders:
            records = self._folders[folder] = defaultdict[str, list[Record]](list)
            for line in (folder / RECORDS).read_bytes().splitlines() if (folder / RECORDS).is_file() else ():
                with suppress(ValueError, KeyError, TypeError):  # A kill may have cut it short.
                    entry = json.loads(line)
                    records[entry["name"]].append(Record(entry["content"], frozenset(entry["inputs"])))
        return self._folders[folder]

    def _records(self, path: Path) -> list[Record]:
        path = path.resolve()
        return self._in_folder(path.parent)[path.name]

    def _current(self, path: Path) -> list[Record]:
        """The records that the file's content still matches."""
        records = self._records(path)
        content = file_digest(path) if records and path.is_file() else None
        return [record for record in records if record.content == content]

    def is_unchanged(self, path: Path) -> bool:
        """Whether the zoo wrote this file, as it is now."""
        return bool(self._current(path))

    def was_written_from(self, path: Path, inputs: Inputs) -> bool:
        """Whether the file is the zoo's output for these inputs, edited or not."""
        last = self._current(path) or self._records(path)[-1:]
        return any(record.inputs.issubset(inputs) for record in last)

    def obstacle(self, path: Path, inputs: Inputs = ()) -> str | None:
        """Why what is at `path` may not be replaced, if it may not."""
        # An empty text file marks a recording without events. Any other empty file holds nothing.
        if not path.exists() or (path.is_file() and not path.stat().st_size and path.suffix.lower() != ".txt"):
            return None
        if self.is_unchanged(path):
            return None if self.was_written_from(path, inputs) else "holds results for other inputs"
        return "has been edited" if self._records(path) else "may hold your own labels or other data"

    def check(self, path: Path, inputs: Inputs) -> None:
        if reason := self.obstacle(path, inputs):
            if UNREADABLE in inputs:
                raise ZooError(f"Some of the audio is missing or cannot be read, so {path} is left as it is.")
            raise ZooError(f"{path} {reason}, so it is left as it is. Name another file, or remove that one.")

    @contextmanager
    def writing(self, path: Path, inputs: Inputs = (), keep: bool = False) -> Iterator[Path]:
        """Yields a name at which to make the file, which becomes `path` when the block ends without an error.

        A file that may not be replaced is an error. With `keep` it moves to another name instead; and an edited table
        or page stays where it is, until there is something new to write.
        """
        if not keep:
            self.check(path, inputs)
        place = path.resolve()
        with replacing(place) as draft:
            yield draft
            record = Record(file_digest(draft), frozenset(inputs))
            if not keep:
                self.check(path, inputs)  # Making the draft may have taken long.
            elif self.obstacle(path, inputs):
                if path.suffix in FOR_PEOPLE and self._records(path)[-1:] == [record]:
                    draft.unlink()
                    return
                why = "is not as the zoo left it" if self._records(path) else "may have your own changes"
                say(f"{path} {why}, and is kept as {_moved_aside(place).name}.")
            self._note(place, record)

    def _note(self, path: Path, record: Record) -> None:
        """Before the file takes its place, so that after a crash the old and the new one are both known."""
        records = self._records(path)
        if records[-1:] != [record]:
            records.append(record)
            entry = {"name": path.name, "content": record.content, "inputs": sorted(record.inputs)}
            with (path.parent / RECORDS).open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps({"format_version": FORMAT_VERSION, **entry}))


def update(path: Path, write: Callable[[Path], None]) -> None:
    """Writes a file of a run's folder, where `write` makes it at the name that it is given."""
    with Outputs().writing(path, keep=True) as draft:
        write(draft)


def _moved_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
