"""A user's own audio: a folder for each class, or a table."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import PositiveInt

from zoo.audio.listing import Listing, is_audio, is_litter, list_folder, unused
from zoo.data.clips import Clip, Dataset, LetterCase, Loaded, split_named
from zoo.data.columns import Columns, Table, candidates
from zoo.data.folders import label_by_folder, with_splits
from zoo.data.locate import Locator
from zoo.data.rows import clips_from
from zoo.data.table import MAX_TABLE_BYTES, TABLE_SUFFIXES, joined, read_table
from zoo.errors import ZooError, examples, finding
from zoo.store.text import read_text

MAX_TABLES = 20  # More than this in a folder belong to single recordings.


def files(
    *,
    path: str,
    audio: str | None = None,
    columns: Columns | None = None,
    sheet: str | int | None = None,
    labels_from: Literal["auto", "folders"] = "auto",
    class_level: PositiveInt | None = None,
    label_separator: str | None = None,
    group_from: str | None = None,
    infer_groups: bool = True,
    channel: PositiveInt | None = None,
    multi_label: bool = False,
    skip_bad: bool = False,
    letter_case: LetterCase = "refuse",
) -> Dataset:
    place, columns = Path(path).expanduser(), dict(columns or {})
    if not place.exists():
        raise ZooError(f"There is no folder or table at {place}.")
    if audio and (place.is_dir() or not Path(audio).expanduser().is_dir()):
        raise ZooError(f"data.audio is the folder of a table's files, and {audio} with {place} is not that.")
    if sheet is not None and not place.suffix.lower().startswith(".xls"):
        raise ZooError(f"data.sheet goes with a workbook, and {place} is none.")
    columns |= {"group": None} if group_from else {}
    columns |= {"label": None} if labels_from == "folders" else {}
    if place.is_dir():
        loaded = _from_folder(place, columns, label_separator)
    else:
        table, warnings = read_table(place, columns, None if sheet is None else str(sheet), labels_from != "folders")
        root = Path(audio).expanduser() if audio else place.parent
        loaded = _from_table(table, columns, label_separator, Locator(root, beside=not audio), place)
        loaded.warnings += warnings + _unlisted(loaded, list_folder(root).audio if audio else _neighbours(loaded))
    if group_from:
        loaded.group_by(group_from)
    if not loaded.labelled:
        label_by_folder(loaded, class_level, label_separator)
        if len({clip.labels for clip in loaded.clips}) < 2:
            raise ZooError(
                f"{place} does not have a folder for each of two or more classes (folders such as fold1, train and "
                "test are not class names). Sort the clips into class folders, or give a table of paths and labels."
            )
    options: dict[str, Any] = {"infer_groups": infer_groups, "channel": channel, "letter_case": letter_case}
    return loaded.dataset(place.resolve().name, multi_label=multi_label, skip_bad=skip_bad, **options)


def _from_table(table: Table, columns: Columns, separator: str | None, locator: Locator, place: Path) -> Loaded:
    loaded = clips_from(table, columns, separator, locator.root, locator)
    if len(loaded.clips) > 5 and not any(os.path.exists(loaded.root / clip.path) for clip in loaded.clips):  # noqa: PTH110
        column = table.header[candidates("path", table.header, columns)[0]]
        raise ZooError(
            f"None of the files in the column '{column}' of {place} is in or below {locator.root}: "
            f"{examples(loaded.clips, 2)}. Give their folder as data.audio, or another column as data.columns.path."
        )
    if loaded.labelled:
        for role in {"split", "fold"} - columns.keys():
            if not any(getattr(clip, role) for clip in loaded.clips):
                placed = with_splits(loaded.clips)[0]
                if len({getattr(clip, role) for clip in placed} - {None}) > 1:
                    pairs = zip(loaded.clips, placed, strict=True)
                    loaded.clips = [replace(clip, **{role: getattr(other, role)}) for clip, other in pairs]
    loaded.warnings += finding("Files that were found by their names, not at their paths", locator.moved, 1)
    return loaded


def _neighbours(loaded: Loaded) -> list[Path]:
    """The audio in the folders that a table draws on."""
    folders = {loaded.root / parent for parent in {PurePosixPath(clip.path).parent for clip in loaded.clips}}
    return sorted(
        file for folder in folders for file in folder.glob("*") if is_audio(file) and not is_litter(file.name)
    )


def _unlisted(loaded: Loaded, audio: list[Path]) -> list[str]:
    used = {os.path.normpath(loaded.root / clip.path) for clip in loaded.clips}
    left = [file for file in audio if os.path.normpath(file) not in used]
    return unused(left, loaded.root, "Audio files that no usable row lists")


def _metadata(root: Path, paths: list[Path], columns: Columns, separator: str | None) -> Loaded:
    """Hugging Face's AudioFolder: a metadata file at the top, or one in each split's folder."""
    tables, warnings = {}, list[str]()
    for path in paths:
        table, own = read_table(path, columns, labelled=False)
        place, folder = candidates("path", table.header, columns)[0], path.parent.relative_to(root)
        for index, (number, cells) in enumerate(table.rows if folder.parts else ()):
            if place < len(cells) and cells[place]:
                table.rows[index] = number, [*cells[:place], f"{folder.as_posix()}/{cells[place]}", *cells[place + 1 :]]
        tables[path.relative_to(root).as_posix()], warnings = table, warnings + own
    table = joined(tables, columns, "give one of them as the data")
    loaded = _from_table(table, columns, separator, Locator(root), paths[0])
    if not loaded.labelled and "label" not in columns and len(table.header) > len(loaded.roles):
        raise ZooError(
            f"{paths[0]} has no column 'label'. Its header is: {', '.join(table.header)}. Name the right column as "
            "data.columns.label, or set data.labels_from=folders."
        )
    loaded.warnings += warnings
    return loaded


def _label_tables(listing: Listing, columns: Columns) -> dict[Path, Loaded]:
    """The tables in a folder that label its audio."""
    found, paths = {}, [path for path in listing.others if path.suffix.lower() in TABLE_SUFFIXES]
    for path in sorted(paths, key=lambda path: len(path.parts))[:MAX_TABLES]:
        with suppress(ZooError, OSError):
            table, _ = read_table(path, columns)
            found[path] = _from_table(table, {"group": None, **columns}, None, Locator(path.parent, True), path)
            found[path].roles |= {"group"} if candidates("group", table.header, columns) else set()
    return found


def _adds_to_folders(table: Loaded) -> bool:
    disagrees = any(set(clip.labels) - set((table.root / clip.path).parts) for clip in table.clips)
    return disagrees or bool(table.roles - {"path", "label"})


def _apply_split_list(loaded: Loaded, path: Path) -> bool:
    """Whether this is a list of one split's files, as `testing_list.txt` is in Speech Commands."""
    split = split_named(re.sub(r"[\W_]?(list|files)$", "", path.stem.lower()))
    names = (
        set(read_text(path, MAX_TABLE_BYTES).replace("\\", "/").split("\n"))
        if split and path.suffix.lower() == ".txt"
        else set()
    )
    listed = {name.strip().removeprefix("./") for name in names} & {clip.path for clip in loaded.clips}
    loaded.clips = (
        [replace(clip, split=split) if clip.path in listed else clip for clip in loaded.clips]
        if listed
        else loaded.clips
    )
    return bool(listed)


def _from_folder(root: Path, columns: Columns, separator: str | None) -> Loaded:
    listing = list_folder(root)
    if not listing.audio:
        raise ZooError(f"{root} holds no audio files. {' '.join(unused(listing.others, root))}".strip())
    tables = [
        path for path in listing.others if path.stem.lower() == "metadata" and path.suffix.lower() in TABLE_SUFFIXES
    ]
    if tables:
        loaded = _metadata(root, tables, columns, separator)
        loaded.warnings += _unlisted(loaded, listing.audio)
    else:
        found = _label_tables(listing, columns) if "label" not in columns or columns["label"] else {}
        if rivals := [path for path, table in found.items() if _adds_to_folders(table)]:
            raise ZooError(
                f"{root} holds a table that says more than its folders do: {examples(rivals)}. Give the table as the "
                "data, or set data.labels_from=folders to leave it out."
            )
        loaded = Loaded(root, [Clip(file.relative_to(root).as_posix(), ()) for file in listing.audio])
        tables = [path for path in listing.others if path.parent == root and _apply_split_list(loaded, path)]
        if tables and not any(clip.split == "train" for clip in loaded.clips):
            loaded.clips = [replace(clip, split=clip.split or "train") for clip in loaded.clips]
    filled = {file.relative_to(root).parts[0] for file in (*listing.audio, *tables)}
    empty = [f.name for f in sorted(root.iterdir()) if f.is_dir() and f.name not in filled and not is_litter(f.name)]
    loaded.warnings += finding("Folders with no audio", empty)
    loaded.warnings += unused([path for path in listing.others if path not in tables], root)
    return loaded
