"""The audio that a table lists, and the audio beside it that it leaves out."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from zoo.audio.listing import is_audio, is_junk, unused
from zoo.data.clips import Loaded
from zoo.data.readers.columns import Columns, Table, candidates
from zoo.data.readers.folders import with_splits
from zoo.data.readers.locate import Locator
from zoo.data.readers.rows import clips_from
from zoo.errors import ZooError, examples, finding


def take_splits_from_paths(loaded: Loaded, columns: Columns) -> None:
    for role in {"split", "fold"} - columns.keys():
        if not any(getattr(clip, role) for clip in loaded.clips):
            placed = with_splits(loaded.clips)[0]
            if len({getattr(clip, role) for clip in placed} - {None}) > 1:
                pairs = zip(loaded.clips, placed, strict=True)
                loaded.clips = [replace(clip, **{role: getattr(other, role)}) for clip, other in pairs]


def from_table(
    table: Table, columns: Columns, separator: str | None, locator: Locator, place: Path, events: bool = False
) -> Loaded:
    loaded = clips_from(table, columns, separator, locator.root, locator, events)
    if len(loaded.clips) > 5 and not any(os.path.exists(loaded.root / clip.path) for clip in loaded.clips):  # noqa: PTH110
        column = table.header[candidates("path", table.header, columns)[0]]
        raise ZooError(
            f"None of the files in the column '{column}' of {place} is in or below {locator.root}: "
            f"{examples(loaded.clips, 2)}. Give their folder as data.audio, or another column as data.columns.path."
        )
    if loaded.labelled:
        take_splits_from_paths(loaded, columns)
    loaded.warnings += finding("Files that were found by their names, not at their paths", locator.moved, 1)
    return loaded


def neighbours(loaded: Loaded) -> list[Path]:
    """The audio in the folders that a table draws on."""
    folders = {loaded.root / parent for parent in {PurePosixPath(clip.path).parent for clip in loaded.clips}}
    return sorted(file for folder in folders for file in folder.glob("*") if is_audio(file) and not is_junk(file.name))


def unlisted(loaded: Loaded, audio: list[Path], kind: str = "Audio files that no usable row lists") -> list[str]:
    used = {os.path.normpath(loaded.root / clip.path) for clip in loaded.clips}
    left = [file for file in audio if os.path.normpath(file) not in used]
    return unused(left, loaded.root, kind)
