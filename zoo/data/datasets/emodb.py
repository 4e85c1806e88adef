"""The Berlin Database of Emotional Speech (Burkhardt et al., 2005)."""

import re
from collections.abc import Iterator
from pathlib import Path

from zoo.audio.listing import audio_files
from zoo.data.clips import Clip, Dataset
from zoo.data.datasets.official import Official
from zoo.store.download import Remote

ARCHIVE = Remote(
    "emodb.zip", ["https://zenodo.org/records/7447302/files/emodb.zip"], "md5:9d21362dbc5676ef3ab4745d83ced0db"
)
EMOTIONS = {"W": "anger", "L": "boredom", "E": "disgust", "A": "fear", "F": "happiness", "T": "sadness", "N": "neutral"}


def _clips(root: Path) -> Iterator[Clip]:
    for file in audio_files(root / "wav"):
        if name := re.fullmatch(r"(\d\d)[ab]\d\d([WLEAFTN])[a-z]", file.stem):  # Speaker, text, emotion, take.
            yield Clip(file.name, (EMOTIONS[name[2]],), fold=name[1], group=name[1])


def emodb(may_download: bool = True, *, path: str | None = None) -> Dataset:
    protocol = "each of {} speakers left out"
    return Official("emodb", ARCHIVE, "wav", _clips, 535, 10, "CC BY 4.0 (Burkhardt et al.)", protocol).load(
        path, may_download
    )
