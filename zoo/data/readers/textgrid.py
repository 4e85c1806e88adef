"""Praat's TextGrids."""

from pathlib import Path

from zoo.data.readers.cells import text
from zoo.data.readers.columns import Row, Table
from zoo.data.readers.table import MAX_TABLE_BYTES
from zoo.errors import ZooError, examples
from zoo.store.text import read_text

HEADER = ["start", "end", "label", "tier"]


def read_textgrid(path: Path) -> Table:
    """A row for each interval and point that has a text, and one without times for each tier."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    content, rows = read_text(path, MAX_TABLE_BYTES), list[Row]()
    try:
        tiers = parseTextgridStr("\n".join([*content.splitlines(), ""]))["tiers"]
    except Exception:  # The parser raises whatever its own steps do.
        tiers = []
    if not tiers:
        raise ZooError(f"{path} is not a TextGrid with tiers. In Praat, choose Save as text file.")
    for tier in tiers:
        rows.append((0, [None, None, None, tier["name"]]))
        for *times, label in tier["entries"]:
            if label.strip():
                rows.append((len(rows), [times[0], times[-1], label, tier["name"]]))
    return Table(HEADER, rows, titles=dict.fromkeys(HEADER[:3], "the intervals"))


def of_tiers(table: Table, wanted: tuple[str, ...]) -> Table:
    """The rows of the `wanted` tiers, or else of the only one that has any."""
    tiers = table.texts(-1)
    labelled = {tier for tier, label in zip(tiers, table.texts(-2), strict=True) if label}
    present = {name.casefold(): name for name in sorted(labelled or tiers)}
    if not wanted and labelled and len(present) > 1:
        raise ZooError(
            f"The TextGrids have labels in the tiers {', '.join(present.values())}. Name the one with the events as "
            "data.tier, or give a list of them."
        )
    if absent := [name for name in wanted if name.casefold() not in present]:
        raise ZooError(f"data.tier: no TextGrid has labels in '{absent[0]}'. They have: {', '.join(present.values())}.")
    chosen = {name.casefold() for name in wanted} or present.keys()
    rows: list[Row] = [
        (n, cells[:-1]) for (n, cells), tier in zip(table.rows, tiers, strict=True) if tier.casefold() in chosen
    ]
    if lacking := sorted({*table.texts(0)} - {text(cells[0]) for _, cells in rows}):
        raise ZooError(f"The TextGrids of {examples(lacking, 3, ', ')} have no tier {' or '.join(sorted(chosen))}.")
    title = f"the tier {' and '.join(present[name] for name in sorted(chosen))}"
    return table.changed(table.header[:-1], rows, titles=dict.fromkeys(HEADER[:3], title))
