"""Files of labels that each belong to one recording, as Audacity, Raven, Praat and Sonic Visualiser write them."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zoo.data.clips import Clip, Origin
from zoo.data.readers import headerless, textgrid
from zoo.data.readers.cells import is_number, text, words
from zoo.data.readers.class_columns import with_one_hot_labels
from zoo.data.readers.columns import RECORDING, Columns, ReadOptions, Row, Table, candidates
from zoo.data.readers.events import events_from
from zoo.data.readers.loaded import Loaded
from zoo.data.readers.locate import Locator, comparable
from zoo.data.readers.table import MAX_TABLE_BYTES, NoHeaderError, is_table, read_columns
from zoo.errors import Finding, ZooError, examples, finding
from zoo.store.outputs import Outputs
from zoo.store.text import read_text

DETECTIONS = re.compile(r"\.(detections|birdnet)\.", re.IGNORECASE)  # In the names of the zoo's and BirdNET's files.
REGION_LAYER = ["time", "value", "duration", "label"]


def read_label_file(path: Path, columns: Columns) -> Table | None:
    """None for a file that holds something else, such as notes."""
    if path.suffix.lower() == ".textgrid":
        return textgrid.read_textgrid(path)
    content = read_text(path, MAX_TABLE_BYTES)
    if re.split(r"\W+", content[:100].partition("\n")[0].strip().casefold()) == REGION_LAYER:
        columns = {"start": "time"}
    with suppress(NoHeaderError):
        table = read_columns(path, columns, None, ["start"]) if is_table(path) else None
        if table and not all(map(is_number, table.header[:2])):  # Audacity has no header, and a label may read "start".
            return replace(table, header=["start", *table.header[1:]]) if columns == {"start": "time"} else table
    try:
        return headerless.of_one_recording(content)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None


def is_of_one_recording(table: Table) -> bool:
    """Whether it has no header of its own, or is Raven's without a column of files."""
    return bool(table.titles) or (table.header[0] == "Selection" and not candidates("path", table.header, {}))


def _from_root(file: Path, locator: Locator) -> str:
    return Path(os.path.relpath(file, locator.root)).as_posix()


def _recording_of_each(
    file: Path, table: Table, owners: list[str], columns: Columns, locator: Locator
) -> tuple[list[str], list[str]]:
    """Each row's recording, and any that the file labels without a row. A table may name its recordings itself."""
    places = candidates("path", table.header, columns)
    names = [text(cell).replace("\\", "/") for cell in table.cells(places[0])] if places else []
    distinct = set(names) - {""}
    is_own = {comparable(Path(name).name) for name in distinct} <= {comparable(Path(own).name) for own in owners}
    if distinct and (not owners or not is_own):
        beside = {name: _from_root(file.parent / name, locator) for name in distinct if (file.parent / name).is_file()}
        if len(distinct) > 1 or not owners or beside:
            return [beside.get(name, name) for name in names], owners[:1] if len(distinct) > 1 else []
    if len(owners) != 1:
        cause = f"it could belong to {examples(owners, 3, ' or ')}" if owners else "no recording has its name"
        raise ZooError(f"{file}: {cause}.")
    return owners * len(table.rows), owners


def from_label_files(
    tables: dict[Path, Table], owners: dict[Path, list[Path]], options: ReadOptions, locator: Locator
) -> Loaded:
    """Files of one layout are read as one table, so that what a column is does not depend on which rows a file has."""
    layouts, outputs = defaultdict(list), Outputs()
    for file, table in tables.items():
        is_detections = bool(DETECTIONS.search(file.name)) or outputs.is_unchanged(file)
        layouts[tuple(map(words, table.header)), bool(table.titles), is_detections].append(file)
    parts = []
    for (_, is_fixed, is_detections), files in layouts.items():
        own = replace(options, columns={} if is_fixed else options.columns, separator=options.separator or "|")
        rows, recordings, warnings = list[Row](), list[Clip](), list[Finding]()
        for file in files:
            name, table = _from_root(file, locator), tables[file]
            named = [_from_root(recording, locator) for recording in owners.get(file, [])[:4]]
            paths, labelled = _recording_of_each(file, table, named, own.columns, locator)
            rows += [(Origin(name, n), [path, *cells]) for (n, cells), path in zip(table.rows, paths, strict=True)]
            recordings += [Clip(path, (), row=Origin(name)) for path in labelled]
            warnings += [warning.within(name) for warning in table.warnings]
        first = tables[files[0]]
        table = first.changed([RECORDING, *first.header], rows, warnings=warnings[:3], is_detections=is_detections)
        table.name = examples([_from_root(file, locator) for file in files], 1, " ")
        if first.header == textgrid.HEADER:
            table = textgrid.of_tiers(table, options.tiers)
        table = with_one_hot_labels(table, own.columns | {"path": RECORDING})
        parts.append(events_from(table, own.with_columns({"path": RECORDING}), locator, recordings))
    # Beside the file in which a person has corrected them, a model's guesses add nothing.
    corrected = {clip.path for part in parts if not part.is_assumed for clip in part.clips if clip.reviewed != ()}
    whole = Loaded(locator.root, roles={"label"})
    for part in parts:
        if part.is_assumed:
            passed_over = sorted({clip.path for clip in part.clips} & corrected)
            part.clips = [clip for clip in part.clips if clip.path not in corrected]
            part.warnings += finding("Recordings whose own labels count in place of a model's", passed_over, 3)
        whole.extend(part)
    return whole
