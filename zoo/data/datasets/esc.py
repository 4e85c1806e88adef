"""ESC-50 and its subset ESC-10 (K. J. Piczak, 2015)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from zoo.data.clips import Clip, Dataset
from zoo.data.datasets.official import Official, source_group, table_rows
from zoo.store.download import Remote

# GitHub packs this commit anew on request, with varying checksums, so its content is checked instead.
ARCHIVE = Remote(
    "ESC-50.zip", ["https://github.com/karolpiczak/ESC-50/archive/33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6.zip"]
)
TABLE = "meta/esc50.csv"
SHARED_SOURCES = frozenset({"131943", "134049", "209698", "234879"})


def _clips(root: Path, ten: bool = False) -> Iterator[Clip]:
    for number, row in table_rows(root / TABLE):
        if not ten or row["esc10"].lower() == "true":
            group = source_group(row["src_file"], row["category"], SHARED_SOURCES)
            yield Clip(row["filename"], (row["category"],), fold=row["fold"], group=group, row=number)


def esc50(may_download: bool = True, *, path: str | None = None) -> Dataset:
    return Official("esc50", ARCHIVE, TABLE, _clips, 2000, 5, "CC BY-NC 3.0 (K. J. Piczak)").load(path, may_download)


def esc10(may_download: bool = True, *, path: str | None = None) -> Dataset:
    licence = "CC BY 3.0 (K. J. Piczak)"
    return Official("esc10", ARCHIVE, TABLE, partial(_clips, ten=True), 400, 5, licence, also_in="esc50").load(
        path, may_download
    )
