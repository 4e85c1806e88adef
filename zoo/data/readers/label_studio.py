"""Label Studio's exports: its full JSON, its short JSON and its CSV."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from zoo.audio.listing import is_audio
from zoo.data.readers.cells import text
from zoo.data.readers.columns import Row, Table
from zoo.errors import Finding, ZooError, finding

Record = dict[str, Any]
# What it notes of each annotation, which says nothing of the sound.
BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}
UPLOAD_PREFIX = re.compile(r"(^|/)[0-9a-f]{8}-(?=[^/]+$)")


def is_full_export(records: list[Record]) -> bool:
    return all(isinstance(one.get("data"), dict) and isinstance(one.get("annotations"), list) for one in records)


def shortened(task: Record) -> Iterator[Record]:
    """A task of the full export as records of the short one, without a model's predictions and skipped annotations."""
    annotations = [one for one in task["annotations"] if not one.get("was_cancelled")]
    for annotation in annotations:
        values: dict[str, list[Any]] = {}
        for result in annotation.get("result") or ():
            if isinstance(result.get("value"), dict):
                values.setdefault(result.get("from_name", "label"), []).append(result["value"])
        yield task["data"] | values | {"annotator": "anyone", "annotation_id": None}
    if not annotations:
        yield task["data"] | {"annotator": None, "annotation_id": None}


def _values(cell: Any) -> list[Record]:
    """The regions or choices in a cell. The CSV has them as JSON."""
    if isinstance(cell, str) and cell.startswith(("[{", '{"')):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return [one for one in (cell if isinstance(cell, list) else [cell]) if isinstance(one, dict)]


def _is_region(value: Record) -> bool:
    return {"start", "end", "labels"} <= value.keys()


def file_named(address: str) -> str:
    """From an address such as /data/upload/1/a.wav, /data/local-files/?d=site/a.wav or s3://bucket/site/a.wav."""
    if "?d=" in address:
        return unquote(address.partition("?d=")[2])
    if address.startswith("/data/upload/"):
        return unquote(address.rpartition("/")[2])
    return unquote(urlsplit(address).path) if "://" in address else address


def before_upload(path: str) -> str:
    """An uploaded file is stored under eight random characters and its own name."""
    return UPLOAD_PREFIX.sub(r"\1", path)


def _choices(cell: Any) -> Any:
    chosen = [name for value in _values(cell) for name in value.get("choices", ())]
    return chosen or cell


def from_label_studio(table: Table) -> Table:
    """An export as a plain table, with a row for each region if it has any. Any other table is returned as it is."""
    places = range(len(table.header))
    if "annotator" not in table.header and not any(map(_values, table.rows[0][1] if table.rows else ())):
        return table
    timed = [p for p in places if any(_is_region(value) for cell in table.cells(p) for value in _values(cell))]
    audio = [p for p in places if any(is_audio(Path(file_named(cell))) for cell in table.texts(p)[:20])]
    is_export = timed or {"annotator", "annotation_id"} <= {*table.header}
    if not (is_export and audio):
        return table
    if len(timed) > 1:
        names = " and ".join(table.header[place] for place in timed)
        table.warnings.append(
            Finding(f"The regions of {names} are all taken for events. data.classes keeps some classes.")
        )
    others = [p for p in places if p not in (audio[0], *timed) and table.header[p] not in BOOKKEEPING]
    others = [p for p in others if not (timed and table.header[p].casefold() in ("label", "labels"))]
    annotators = table.cells(table.header.index("annotator")) if "annotator" in table.header else [1] * len(table.rows)
    rows, unannotated = list[Row](), []
    for (number, cells), annotator in zip(table.rows, annotators, strict=True):
        padded = [*cells, *[None] * len(table.header)]
        shared = [file_named(text(padded[audio[0]])), *(_choices(padded[place]) for place in others)]
        if any(text(padded[p]).strip("[]") and not _values(padded[p]) for p in timed):
            raise ZooError(f"row {number}: its regions are not whole JSON. A spreadsheet may have cut the cell short.")
        regions = [value for place in timed for value in _values(padded[place]) if _is_region(value)]
        if not (regions or text(annotator)):
            unannotated.append(shared[0])
        elif timed:
            times = [(one["start"], one["end"], one["labels"] or "") for one in regions] or [(None, None, None)]
            rows += [(number, [*shared, *own]) for own in times]
        else:
            rows.append((number, shared))
    header = ["path", *(table.header[place] for place in others), *(("start", "end", "label") if timed else ())]
    titles = {"path": table.header[audio[0]]}
    if timed:
        titles |= dict.fromkeys(("start", "end", "label"), f"the regions in {table.header[timed[0]]}")
    warnings = table.warnings + finding("Tasks that nobody has annotated, which are not used", unannotated)
    return table.changed(header, rows, titles=titles, warnings=warnings, of_events=bool(timed))
