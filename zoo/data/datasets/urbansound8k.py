"""UrbanSound8K (Salamon, Jacoby and Bello, 2014)."""

from collections.abc import Iterator
from pathlib import Path

from zoo.data.clips import Clip, Dataset
from zoo.data.datasets.official import Official, source_group, table_rows
from zoo.store.download import Remote

ARCHIVE = Remote(
    "UrbanSound8K.tgz",
    ["https://zenodo.org/records/1203745/files/UrbanSound8K.tar.gz"],
    "md5:9aa69802bbf37fb986f71ec1483a196e",
)
TABLE = "metadata/UrbanSound8K.csv"
SHARED_SOURCES = frozenset({"77751", "106905", "132016", "176638", "180937"})
LICENCE = "CC BY-NC 3.0, non-commercial (Salamon, Jacoby and Bello)"


def _clips(root: Path) -> Iterator[Clip]:
    # The table's start and end are places in the source recording: the files are already cut.
    for number, row in table_rows(root / TABLE):
        group = source_group(row["fsID"], row["class"], SHARED_SOURCES)
        yield Clip(row["slice_file_name"], (row["class"],), fold=row["fold"], group=group, row=number)


def urbansound8k(may_download: bool = True, *, path: str | None = None) -> Dataset:
    return Official("urbansound8k", ARCHIVE, TABLE, _clips, 8732, 10, LICENCE).load(path, may_download)
