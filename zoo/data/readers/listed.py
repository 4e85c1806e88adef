"""The audio that a table lists, and the audio beside it that it leaves out."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from zoo.audio.listing import is_audio, is_junk
from zoo.data.clips import Clip
from zoo.data.identity import not_among
from zoo.data.readers.columns import Columns, ReadOptions, Table, candidates
from zoo.data.readers.events import events_from
from zoo.data.readers.folders import with_splits
from zoo.data.readers.loaded import Loaded
from zoo.data.readers.locate import Locator
from zoo.data.readers.rows import clips_from
from zoo.errors import ZooError, examples, finding


def take_splits_from_paths(loaded: Loaded, columns: Columns) -> None:
    roles = [
        role for role in ("split", "fold") if role not in columns and not any(getattr(c, role) for c in loaded.clips)
    ]
    if not roles:
        return
    # From the top, so that a folder is at the same depth however a path is spelt. One clip stands for its folder.
    root, folders = loaded.root.absolute(), [os.path.dirname(clip.path) for clip in loaded.clips]  # noqa: PTH120
    keys = list(dict.fromkeys(zip(folders, (clip.labels for clip in loaded.clips), strict=True)))
    stand_ins = [Clip(Path(os.path.normpath(root / folder), "file").as_posix(), labels) for folder, labels in keys]
    placed = dict(zip(keys, with_splits(stand_ins)[0], strict=True))
    for role in roles:
        if len({getattr(clip, role) for clip in placed.values()} - {None}) > 1:
            pairs = zip(loaded.clips, folders, strict=True)
            loaded.clips = [replace(c, **{role: getattr(placed[folder, c.labels], role)}) for c, folder in pairs]


def from_table(table: Table, options: ReadOptions, locator: Locator, events: bool = False) -> Loaded:
    loaded = events_from(table, options, locator) if events else clips_from(table, options, locator.root, locator)
    paths = (loaded.root / clip.path for clip in loaded.clips)
    if len(loaded.clips) > 5 and not loaded.guesses and not any(map(os.path.exists, paths)):
        column = table.header[candidates("path", table.header, options.columns)[0]]
        raise ZooError(
            f"None of the files in the column '{column}' of {table.name} is in or below {locator.root}: "
            f"{examples(loaded.clips, 2)}. Give their folder as data.audio, or another column as data.columns.path."
        )
    if loaded.labelled and not events:
        take_splits_from_paths(loaded, options.columns)
    if not loaded.guesses:
        loaded.warnings += finding("Files that were found by their names, not at their paths", locator.moved, 1)
    return loaded


def neighbours(loaded: Loaded) -> list[Path]:
    """The audio in the folders that a table draws on."""
    folders = {loaded.root / parent for parent in {PurePosixPath(clip.path).parent for clip in loaded.clips}}
    return sorted(file for folder in folders for file in folder.glob("*") if is_audio(file) and not is_junk(file.name))


def unlisted(loaded: Loaded, audio: list[Path]) -> list[Path]:
    return not_among(audio, loaded.root, (clip for clip in loaded.clips if clip.reviewed != ()))
