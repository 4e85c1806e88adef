"""Results that turn into a DataFrame, and show themselves as a table in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from zoo.errors import require

SHOWN_ROWS, SHOWN_COLUMNS = 30, 20


def as_rows(records: Iterable[Mapping[str, Any]]) -> list[list[Any]]:
    """A header with every key, then a row for each record."""
    records = list(records)
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([record.get(key) for key in header] for record in records)]


def dataframe(rows: Sequence[Sequence[Any]], header: Sequence[str]) -> Any:
    require("pandas", "A DataFrame", "Run: pip install pandas")
    import pandas

    return pandas.DataFrame(rows, columns=header)


def _html_row(tag: str, cells: Sequence[Any]) -> str:
    texts = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"


class Tabular:
    columns: Sequence[str] = ()  # Those of an empty table.

    def records(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def _shown(self) -> list[dict[str, Any]]:
        return self.records()

    def to_dataframe(self) -> Any:
        header, *rows = as_rows(self.records())
        return dataframe(rows, header or self.columns)

    def _repr_html_(self) -> str:
        header, *rows = as_rows((records := self._shown())[:SHOWN_ROWS])
        head = _html_row("th", (header or self.columns)[:SHOWN_COLUMNS])
        body = "".join(_html_row("td", row[:SHOWN_COLUMNS]) for row in rows)
        cut = len(records) > SHOWN_ROWS or len(header) > SHOWN_COLUMNS
        rest = f"<p>Part of {len(records):,} rows and {len(header):,} columns. to_dataframe() has all.</p>" * cut
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{rest}"
