"""A label table's header and rows, from CSV, TSV, xlsx or JSON Lines."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, get_args
from xml.etree.ElementTree import ParseError

from zoo.data.clips import fold_named, split_named
from zoo.data.readers.cells import as_number, is_number, listed, text, unescaped_row, words
from zoo.data.readers.class_columns import with_one_hot_labels
from zoo.data.readers.columns import Columns, Role, Row, Table, candidates
from zoo.data.readers.headerless import of_several_recordings
from zoo.data.readers.label_studio import from_label_studio, is_full_export, shortened
from zoo.errors import Finding, ZooError, finding, suggest
from zoo.store.text import check_size, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl", ".ndjson")
MAX_TABLE_BYTES = 256 << 20
MAX_ROWS = 2_000_000
HEADER_WITHIN_ROWS = 50
Grid = Iterable[tuple[int, Sequence[Any]]]


class NoHeaderError(ZooError):
    pass


@dataclass
class _Reading:
    """A sheet, or a text file under one separator. `at` is the header's place among the first rows, if it has one."""

    rest: Iterator[tuple[int, Sequence[Any]]]
    opening: list[tuple[int, Sequence[Any]]] = field(init=False)
    at: int | None = None

    def find_header(self, columns: Columns, needed: Sequence[Role]) -> int:
        """Returns how many roles the best row names."""
        self.opening, most = list(islice(self.rest, HEADER_WITHIN_ROWS)), 0
        for at, (_, cells) in enumerate(self.opening):
            found = {role: candidates(role, cells, columns) for role in get_args(Role)}
            count = len({places[0] for places in found.values() if places})
            if all(found[role] for role in needed) and count >= len(needed) and count > most:
                self.at, most = at, count
        return most

    def table(self) -> Table:
        assert self.at is not None
        header = self.opening[self.at][1]
        rows: list[Row] = [row for row in chain(self.opening[self.at + 1 :], self.rest) if row[1] != header]
        above = [f"row {n}" for n, cells in self.opening[: self.at] if not text(cells[0]).startswith("sep=")]
        table = Table(
            list(map(text, header)), rows, warnings=finding("Rows above the header, which are not used", above)
        )
        if len(rows) > 2 and _is_of_totals(table):
            table.warnings.append(Finding(f"Row {table.rows.pop()[0]} holds totals, and is not used."))
        return table


def _is_of_totals(table: Table) -> bool:
    """Whether the last row says so, or has no text and sums up the numbers above it."""
    last = {place: text(cell) for place, cell in enumerate(table.rows[-1][1]) if text(cell)}
    numbers = {place: value for place, cell in last.items() if (value := as_number(cell)) is not None}
    worded = [cell for place, cell in last.items() if place not in numbers]
    if worded:
        return len(worded) == 1 and bool(re.fullmatch(r"(grand )?(totals?|sums?)([ :][^.]*)?", worded[0].casefold()))
    sums = {place: sum(as_number(cell) or 0 for cell in table.cells(place)[:-1]) for place in numbers}
    agreeing = [place for place, value in numbers.items() if abs(sums[place] - value) < 1e-6]
    return 0 not in numbers and 2 * len(agreeing) > len(numbers)


def is_table(path: Path) -> bool:
    """A .json file is one if it holds a list, or a line for each object as NeMo's manifests do."""
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in TABLE_SUFFIXES
    with path.open("rb") as file:
        return bool(re.match(rb"\W{0,3}\s*(\[|{.*}\s*\n\s*{)", file.read(1 << 16)))


def read_table(path: Path, columns: Columns, sheet: str | None = None, labelled: bool = True) -> Table:
    """It needs paths, and if `labelled` labels too."""
    failure = None
    needs: list[list[Role]] = [["path", "label"], ["path"]] if labelled else [["path"]]
    for needed in needs:
        try:
            plain = read_columns(path, columns, sheet, needed)
        except NoHeaderError as error:
            failure = failure or error
            continue
        table = with_one_hot_labels(from_label_studio(plain), columns)
        if not labelled or candidates("label", table.header, columns):
            return table
    if path.suffix.lower() in (".csv", ".tsv", ".txt") and (
        events := of_several_recordings(read_text(path, MAX_TABLE_BYTES))
    ):
        return replace(events, name=path.name)
    raise failure or _no_header(path, columns, [])


def read_columns(path: Path, columns: Columns, sheet: str | None, needed: Sequence[Role]) -> Table:
    """From the first row that names the `needed` roles on. Its warnings name what else the file holds."""
    workbook = path.suffix.lower().startswith(".xls")
    try:
        grids, hidden = _sheets(path, sheet) if workbook else (_texts(path), [])
        readings = {name: _Reading(_filled_rows(grid, path)) for name, grid in grids.items()}
        counts = {name: reading.find_header(columns, needed) for name, reading in readings.items()}
        if not any(counts.values()):
            raise _no_header(path, columns, readings.values())
        if not workbook:
            separator = max(counts, key=counts.__getitem__)
            table = readings[separator].table()
            if separator:
                _check_quotes(table, separator, candidates(needed[0], table.header, columns)[0], path)
            return replace(table, name=path.name)
        tables = {name: reading.table() for name, reading in readings.items() if counts[name]}
    except (csv.Error, zipfile.BadZipFile, KeyError, ParseError) as error:
        raise ZooError(f"{path} cannot be read as a table: {error}.") from None
    spare = hidden + [name for name, reading in readings.items() if reading.opening and not counts[name]]
    table = joined(tables, columns, "data.sheet chooses one")
    return replace(table, name=path.name, warnings=finding("Sheets that are not used", spare, 50) + table.warnings)


def joined(tables: dict[str, Table], columns: Columns, advice: str) -> Table:
    """Several tables as one. Names such as train and test, or fold1 and fold2, give their rows a split or a fold."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    keys = {name: [words(cell) or f"column {i + 1}" for i, cell in enumerate(t.header)] for name, t in tables.items()}
    roles = {
        name: [[keys[name][i] for i in candidates(role, table.header, columns)] for role in ("path", "label")]
        for name, table in tables.items()
    }
    first = next(iter(roles.values()))
    if any(own != first for own in roles.values()):
        raise ZooError(f"{listed(tables)} name their columns differently; {advice}.")
    titles = {
        key: title for name in reversed(tables) for key, title in zip(keys[name], tables[name].header, strict=True)
    }
    header = list(dict.fromkeys(chain.from_iterable(keys.values())))
    meanings: dict[Role, Any] = {"split": split_named, "fold": fold_named}
    added = [r for r, named in meanings.items() if all(map(named, tables)) and not candidates(r, header, columns)]
    identity = [i for role in ("path", "start") for i in candidates(role, header, columns)]
    rows: list[Row] = []
    owners: dict[str, str] = {}
    for name, table in tables.items():
        for number, cells in table.rows:
            own = dict(zip(keys[name], cells, strict=False))
            row = [*map(own.get, header), *(meanings[role](name) for role in added), *cells[len(table.header) :]]
            rows.append((f"{number} of {name}", row))
            if (other := owners.setdefault(clip := listed(row[i] for i in identity), name)) != name and not added:
                raise ZooError(f"{other} and {name} both list {clip}; {advice}.")
    warnings = [warning.within(name) for name, table in tables.items() for warning in table.warnings]
    header = [*map(titles.__getitem__, header), *added]
    return Table(header, rows, listed(tables), next(iter(tables.values())).titles, warnings)


def _no_header(path: Path, columns: Columns, readings: Iterable[_Reading]) -> ZooError:
    def likeliest(reading: _Reading) -> Sequence[Any]:
        """The first row that is about as wide as most are."""
        widths = [sum(map(bool, map(text, cells))) for _, cells in reading.opening]
        usual = max(Counter(widths).items(), key=lambda entry: entry[::-1], default=(0, 0))[0]
        return next((cells for (_, cells), width in zip(reading.opening, widths, strict=True) if width >= usual), [])

    header = max(map(likeliest, readings), key=len, default=[])
    lacking = [role for role in ("path", "label") if not candidates(role, header, columns)] or ["label"]
    wanted = " or ".join(f"'{columns.get(role) or role}'" for role in lacking)  # type: ignore[call-overload]
    options = " and ".join(f"data.columns.{role}" for role in lacking)
    return NoHeaderError(
        f"{path} has no column {wanted}. Its header is: {listed(header)[:1000] or 'nothing'}. Name the right "
        f"column{'s' * (len(lacking) > 1)} as {options}, or add a header if that row is none."
    )


def _check_quotes(table: Table, separator: str, place: int, path: Path) -> None:
    """A stray quotation mark, such as a ditto mark, takes all rows up to the next one into its cell."""
    first = text(table.cells(place)[0]) if table.rows else ""
    suffix = "" if is_number(first) else Path(first).suffix
    for number, cells in table.rows:
        for cell in cells:
            if ("\n" in cell or "\r" in cell) and suffix in cell and cell.count(separator) >= len(table.header) - 1:
                raise ZooError(
                    f"{path}, row {number}: a quotation mark opens a cell that takes in the rows below. "
                    'Remove the mark, or write it as """".'
                )


def _filled_rows(grid: Grid, path: Path) -> Iterator[tuple[int, Sequence[Any]]]:
    is_json = "json" in path.suffix.lower()
    for number, cells in grid:
        if number > MAX_ROWS:
            raise ZooError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
        if any(map(text, cells)):
            yield number, cells if is_json else unescaped_row(cells)


def _sheets(path: Path, chosen: str | None) -> tuple[dict[str, Grid], list[str]]:
    """The visible sheets or the chosen one, and the names of the others."""
    import openpyxl

    check_size(path, MAX_TABLE_BYTES)
    sheets = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets
    used = [s for s in sheets if (s.title.casefold() == chosen.casefold() if chosen else s.sheet_state == "visible")]
    if chosen and not used:
        raise ZooError(f"data.sheet: {path} has no sheet '{chosen}'. {suggest(chosen, [s.title for s in sheets])}")
    for sheet in used:
        sheet.reset_dimensions()  # Some programs declare fewer rows than they write.
    grids: dict[str, Grid] = {s.title: enumerate(s.iter_rows(min_row=1, values_only=True), start=1) for s in used}
    return grids, [sheet.title for sheet in sheets if sheet not in used]


def _texts(path: Path) -> dict[str, Grid]:
    """By separator."""
    content = read_text(path, MAX_TABLE_BYTES)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return {"": _json_lines(content, path)}
    return {sign: enumerate(_cells(content, sign), 1) for sign in ",;\t|" if sign == "," or sign in content}


def _cells(content: str, separator: str) -> Iterator[list[str]]:
    """Where every line has as many separators, none is inside quotes, and a stray quotation mark is mere text."""
    lines = list(io.StringIO(content, newline=""))
    counts = {line.count(separator) for line in lines if line.strip()}
    if '"' not in content or len(counts) > 1:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return
    for line in lines:
        plain = line.rstrip("\r\n").split(separator)
        quoted = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        yield plain if line.count('"') % 2 else quoted


def _json_lines(content: str, path: Path) -> Grid:
    records, lines = {}, list(io.StringIO(content, newline=None))
    with suppress(ValueError, RecursionError):
        lines = list(map(json.dumps, json.loads(content))) if content.lstrip().startswith("[") else lines
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (ValueError, TypeError, RecursionError):
                raise ZooError(f"Line {number} of {path} is not a JSON object.") from None
    numbered = list(records.items())
    if is_full_export(list(records.values())):
        numbered = [(number, record) for number, task in numbered for record in shortened(task)]
    header = list(dict.fromkeys(key for _, record in numbered for key in record))
    return [(0, header), *((number, [record.get(key) for key in header]) for number, record in numbered)]
