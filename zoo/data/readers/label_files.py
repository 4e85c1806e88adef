"""Files of labels that each belong to one recording, as Audacity and Raven write them."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zoo.audio.listing import AUDIO_SUFFIXES
from zoo.data.clips import Clip, Loaded
from zoo.data.readers.cells import is_number
from zoo.data.readers.columns import Columns, Row, Table, candidates
from zoo.data.readers.events import with_label_column
from zoo.data.readers.locate import Locator, comparable
from zoo.data.readers.rows import clips_from
from zoo.data.readers.table import MAX_TABLE_BYTES, NoHeaderError, read_columns
from zoo.errors import ZooError, examples
from zoo.store.text import read_text

SUFFIXES = (".txt", ".tsv", ".csv")
AUDACITY = ["start", "end", "label"]
# What may follow the recording's name, as in "rec.Table.1.selections.txt" and "rec.wav_labels.txt".
ENDING = re.compile(
    r"[\W_]+(table\W?\d*|selections?|labels?( ?track)?|annotations?|events?|audacity|raven)$"
    rf"|({'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})$"
)


def recordings_of(files: list[Path], audio: list[Path]) -> dict[Path, list[Path]]:
    """For each file that is named after any, the recordings of that name: those beside it, or else those nearest."""
    by_stem, found = defaultdict(list), {}
    for recording in audio:
        by_stem[comparable(recording.stem)].append(recording)
    for file in (file for file in files if file.suffix.lower() in SUFFIXES):
        stem = comparable(file.stem)
        while stem not in by_stem and ENDING.search(stem):
            stem = ENDING.sub("", stem)
        shared = {
            own: (own.parent == file.parent, len({*own.parent.parts} & {*file.parent.parts}))
            for own in by_stem.get(stem, ())
        }
        if nearest := [own for own, closeness in shared.items() if closeness == max(shared.values())]:
            found[file] = [own for own in nearest if file.name.startswith(own.name)] or nearest
    return found


def _cells(line: str) -> list[str]:
    """A start, an end and a label, if the line begins with two times. Parted by spaces, they must have decimals."""
    for sign in ("\t", ";", ",", None):
        cells = [re.sub(r'^"(.*)"$', r"\1", cell) for cell in line.split(sign, 2)]
        if len(cells) > 1 and all(is_number(cell) and (sign or "." in cell) for cell in cells[:2]):
            return cells
    return []


def read_label_file(path: Path, columns: Columns) -> Table | None:
    """None for a file that holds something else, such as notes."""
    with suppress(NoHeaderError):
        table = read_columns(path, columns, None, ["start"])[0]
        if not any(map(is_number, table.header)):  # Audacity has no header, and a label may read "start".
            return table
    # A line that starts with a backslash holds the frequencies of the label above it.
    lines = enumerate(read_text(path, MAX_TABLE_BYTES).splitlines(), start=1)
    rows: list[Row] = [(n, _cells(line) or [line]) for n, line in lines if line.strip(" \t,;") and line[0] != "\\"]
    return None if rows and all(len(cells) == 1 for _, cells in rows) else Table(AUDACITY, rows)


def is_of_one_recording(table: Table) -> bool:
    """Whether it is Audacity's, or Raven's without a column of files."""
    return table.header == AUDACITY or (table.header[0] == "Selection" and not candidates("path", table.header, {}))


def _rows_of(table: Table, recordings: list[Path], columns: Columns, separator: str | None, locator: Locator) -> Loaded:
    """A table over several files names them itself. Any other is of the recording that it is named after."""
    own = [Path(os.path.relpath(recording, locator.root)).as_posix() for recording in recordings]
    if table.header == AUDACITY:
        columns = {}
    places = candidates("path", table.header, columns)
    names = set(table.texts(places[0])) if places else set()
    if not (names and (len(names) > 1 or not own or (locator.root / locator(min(names))).is_file())):
        if len(own) != 1:
            raise ZooError(f"it could belong to {examples(own, 3, ' or ')}" if own else "no recording has its name")
        table = Table(["recording file", *table.header], [(number, [own[0], *cells]) for number, cells in table.rows])
        columns = columns | {"path": "recording file"}
    loaded = clips_from(table, with_label_column(table, columns), separator or "|", locator.root, locator, events=True)
    loaded.clips += [Clip(path, ()) for path in own[:1]]
    return loaded


def from_label_files(
    tables: dict[Path, Table], owners: dict[Path, list[Path]], columns: Columns, separator: str | None, locator: Locator
) -> Loaded:
    """A row for each event of all the `tables`, and one for each recording that has a table."""
    whole = Loaded(locator.root, roles={"label"})
    for file, table in tables.items():
        name = Path(os.path.relpath(file, locator.root)).as_posix()
        try:
            loaded = _rows_of(table, owners.get(file, []), columns, separator, locator)
        except ZooError as error:
            raise ZooError(f"{file}: {str(error).rstrip('.')}.") from None
        whole.clips += [replace(clip, row=clip.row and f"{clip.row} of {name}") for clip in loaded.clips]
        whole.problems += [f"{name}, {problem}" for problem in loaded.problems]
        whole.warnings += [warning for warning in loaded.warnings if warning not in whole.warnings]
        whole.faulty |= loaded.faulty
    return whole
