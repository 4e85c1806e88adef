"""A label table's rows, from CSV, TSV, xlsx or JSON Lines."""

import csv
import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from zoo.data.columns import Columns, Row, find_columns, listed, text
from zoo.errors import ZooError
from zoo.store.text import check_size, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl", ".ndjson")
MAX_TABLE_BYTES = 256 << 20
MAX_ROWS = 2_000_000
HEADER_WITHIN_ROWS = 50
Grid = Iterable[tuple[int, Sequence[Any]]]


def read_table(path: Path, columns: Columns) -> tuple[list[Row], list[str]]:
    """The rows below the header, which is the first row that names a path and a label, and any warning."""
    openings = []
    try:
        for grid in _readings(path):
            rows = (row for row in _bounded(grid, path) if any(map(text, row[1])))
            opening = list(islice(rows, HEADER_WITHIN_ROWS))
            for at, (_, header) in enumerate(opening):
                if places := find_columns(header, columns):
                    body = (row for row in chain(opening[at + 1 :], rows) if row[1] != header)
                    return [(n, _by_role(cells, header, places)) for n, cells in body], _unused(header, places)
            openings += [cells for _, cells in opening[:5]]
    except (csv.Error, zipfile.BadZipFile, KeyError, ParseError) as error:
        raise ZooError(f"{path} cannot be read as a table: {error}.") from None
    widest = max(map(listed, openings), key=lambda row: row.count(", "), default="nothing")[:200]
    raise ZooError(
        f"{path} needs the columns '{columns.get('path', 'path')}' and '{columns.get('label', 'label')}', and starts "
        f"with: {widest}. Name your own columns with data.columns, as in {{path: clip, label: species}}."
    )


def _unused(header: Sequence[Any], places: dict[str, int]) -> list[str]:
    unused = listed(name for place, name in enumerate(header) if place not in places.values())
    advice = "If one names the speaker or source recording, set it as data.columns.group, or the split may leak."
    return [f"These columns are not used: {unused}. {advice}"] if unused and "group" not in places else []


def _by_role(cells: Sequence[Any], header: Sequence[Any], places: dict[str, int]) -> dict[str, Any]:
    found = {role: cells[place] if place < len(cells) else None for role, place in places.items()}
    return found | {"surplus": listed(cells[len(header) :])}


def _bounded(grid: Grid, path: Path) -> Grid:
    for number, cells in grid:
        if number > MAX_ROWS:
            raise ZooError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
        yield number, cells


def _readings(path: Path) -> Iterator[Grid]:
    """Each way in which the file may hold a table: one for each sheet, or for each separator."""
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise ZooError(f"{path} is not a table that the zoo reads: save it as CSV, TSV, xlsx or JSON Lines.")
    if suffix.startswith(".xls"):
        import openpyxl

        check_size(path, MAX_TABLE_BYTES)
        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
            yield enumerate(sheet.iter_rows(min_row=1, values_only=True), start=1)
        return
    content = read_text(path, MAX_TABLE_BYTES)
    if suffix in (".jsonl", ".ndjson"):
        yield _json_lines(content, path)
        return
    for separator in ",;\t|":
        lines = io.StringIO(content, newline="")
        yield enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), start=1)


def _json_lines(content: str, path: Path) -> Grid:
    records = {}
    for number, line in enumerate(io.StringIO(content, newline=None), start=1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (ValueError, TypeError, RecursionError):
                raise ZooError(f"Line {number} of {path} is not a JSON object.") from None
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    return [(0, header), *((number, [record.get(key) for key in header]) for number, record in records.items())]
