"""Phone recordings from COUGHVID, with the start and end of each cough as R. V. Sharan marked them."""

from dataclasses import replace
from pathlib import Path

from zoo.data.clips import Dataset
from zoo.data.readers.files import files
from zoo.errors import ZooError
from zoo.store.places import provided

LICENCE = "CC BY 4.0 (audio: Orlandic, Teijeiro and Atienza; times: R. V. Sharan)"


def coughs(*, path: str | None = None) -> Dataset:
    folder = Path(path) if path else provided("ZOO_DATA_DIR", "coughs")
    if not folder:
        raise ZooError("The zoo does not download coughs. docs/data.md says how to lay it out in ZOO_DATA_DIR/coughs.")
    return replace(files("detect", path=str(folder / "events.tsv")), name="coughs", licence=LICENCE)
