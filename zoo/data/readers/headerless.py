"""Events in files without a header: Audacity's labels, Sonic Visualiser's layers, and DCASE's lists."""

import re
from itertools import takewhile
from pathlib import Path
from statistics import median

from zoo.audio.listing import is_audio
from zoo.data.readers.cells import as_number, is_number, text
from zoo.data.readers.columns import Row, Table
from zoo.errors import ZooError

AUDACITY = ["start", "end", "label"]
LONG_EVENT_S = 30
EXPECTED = (
    "Without a header a row is 'start, end, label' as in Audacity, or as in Sonic Visualiser 'time, value, duration, "
    "label' or 'start, end, low Hz, high Hz, label'. For any other columns, add a header with start, end and label."
)


def _starts_event(cells: list[str], sign: str | None) -> bool:
    """Parted by spaces, times must have decimals."""
    return len(cells) > 1 and all(is_number(cell) and (sign or "." in cell) for cell in cells[:2])


def _unquoted(cell: str) -> str:
    return re.sub(r'^"(.*)"$', r"\1", cell.strip())


def _cells(line: str) -> list[str]:
    """The numbers that a line starts with, then its label, and any cells that tabs part from that."""
    for sign in ("\t", ";", ",", None):
        cells = list(map(_unquoted, line.split(sign)))
        if _starts_event(cells, sign):
            count = min(len(list(takewhile(is_number, cells))), max(len(cells) - 1, 2)) if sign else 2
            rest = (_unquoted(one.rstrip(f"{sign or ''} ")) for one in line.split(sign, count)[count:])
            return cells if sign == "\t" else [*cells[:count], *rest]
    return [line]


def _lines(content: str) -> list[tuple[int, str]]:
    """One that starts with a backslash holds the frequencies of the label above it."""
    lines = enumerate(content.splitlines(), start=1)
    return [(number, line) for number, line in lines if line.strip(" \t,;") and not line.startswith(("\\", "sep="))]


def _looks_like_ends(starts: list[float], values: list[float]) -> bool:
    """Whether the second column could be each event's end: after its start, and not far beyond the last start."""
    is_later = all(value >= start for start, value in zip(starts, values, strict=True))
    return is_later and median(values) <= 2 * max(starts) + LONG_EVENT_S


def _header(rows: list[list[str]]) -> list[str]:
    width = max(place + 1 for row in rows for place, cell in enumerate(row) if cell)
    if width == 3 and all(len(row) > 3 and "." in row[2] and is_number(row[2]) for row in rows):
        width = 4  # Regions without labels.
    if width <= len(AUDACITY):
        return AUDACITY
    columns = [[as_number(row[i]) if i < len(row) else None for row in rows] for i in range(width)]
    numbers: list[list[float]] = list(takewhile(lambda column: None not in column, columns))  # type: ignore[arg-type]
    if width == 4 and len(numbers) == 2 and any(score is not None for score in columns[3]):
        return [*AUDACITY, "score"]  # As BirdNET writes it.
    if width == 4 and len(numbers) >= 3:
        if all(abs(start + length - end) < 0.002 for start, end, length in zip(*numbers[:3], strict=True)):
            return ["start", "end", "duration", "label"]
        if not _looks_like_ends(*numbers[:2]):
            return ["start", "value", "duration", "label"]
    boxes = zip(*numbers[:4], strict=True) if width in (4, 5) and len(numbers) >= 4 else None
    if boxes and all(start <= end and low < high for start, end, low, high in boxes):
        return ["start", "end", "Low Freq (Hz)", "High Freq (Hz)", "label"]
    raise ZooError(f"Its rows have {width} cells, such as: {', '.join(rows[0])[:100]}. {EXPECTED}")


def of_one_recording(content: str) -> Table | None:
    """None for a text that holds something else, such as notes."""
    rows: list[Row] = [(number, _cells(line)) for number, line in _lines(content)]
    events = [list(cells) for _, cells in rows if len(cells) > 1]
    if rows and not events:
        return None
    header = _header(events) if events else AUDACITY
    titles = {name: f"column {place + 1}" for place, name in enumerate(header)}
    return Table(header, rows, titles=titles)


def of_several_recordings(content: str) -> Table | None:
    """Each row has a file's name, perhaps a scene, and for an event its start, end and label."""
    lines = _lines(content)
    sign = next((sign for sign in "\t;," if any(sign in line for _, line in lines[:20])), "\t")
    rows: list[Row] = [(number, list(map(_unquoted, line.split(sign)))) for number, line in lines]
    if not rows or not all(is_audio(Path(text(cells[0]))) for _, cells in rows[:20]):
        return None
    longest = max((list(cells) for _, cells in rows), key=lambda cells: sum(map(bool, cells)))
    first = next((i for i in (1, 2) if _starts_event(longest[i:], sign)), None)
    if first is None or len(longest) < first + 3:
        return None
    header = [f"column {place + 1}" for place in range(max(len(cells) for _, cells in rows))]
    places = {"path": 0} | {name: first + offset for offset, name in enumerate(AUDACITY)}
    titles = {name: header[place] for name, place in places.items()}
    for name, place in places.items():
        header[place] = name
    return Table(header, rows, titles=titles, of_events=True)
