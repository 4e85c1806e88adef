"""A pandas DataFrame as a label table."""

import datetime
import os
from typing import Any

import numpy as np

from zoo.data.readers.cells import listed, text, unescaped_row
from zoo.data.readers.class_columns import with_one_hot_labels
from zoo.data.readers.columns import Columns, Row, Table, candidates
from zoo.data.readers.label_studio import from_label_studio
from zoo.errors import ZooError


def is_dataframe(value: Any) -> bool:
    return hasattr(value, "itertuples") and hasattr(value, "columns")


def _cell(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, list | tuple | set | np.ndarray):
        return list(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def table_of(frame: Any, columns: Columns, labelled: bool) -> Table:
    """A named index counts as a column. A row goes by its label in any other index."""
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    header = list(map(text, frame.columns))
    cells = frame.astype(object).where(frame.notna(), None).itertuples(name=None)
    rows: list[Row] = [
        (text(name), unescaped_row(map(_cell, own))) for name, *own in cells if any(c is not None for c in own)
    ]
    table = with_one_hot_labels(from_label_studio(Table(header, rows, "the DataFrame")), columns)
    for role in ("path", "label")[: 1 + labelled]:
        if not candidates(role, table.header, columns):  # type: ignore[arg-type]
            raise ZooError(
                f"The DataFrame has no column '{role}'. It has: {listed(header)}. Name one as data.columns.{role}."
            )
    if any(isinstance(cell, list | dict | bytes) for cell in table.cells(candidates("path", table.header, columns)[0])):
        raise ZooError("A DataFrame names audio files by their paths. For samples in memory, pass a datasets.Dataset.")
    return table
