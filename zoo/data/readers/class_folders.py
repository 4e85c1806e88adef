"""A folder of clips to classify, with any metadata and lists of splits that it holds."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zoo.audio.listing import Listing, is_junk, unused
from zoo.data.clips import Clip, split_named
from zoo.data.readers.columns import ReadOptions, candidates
from zoo.data.readers.listed import from_table, unlisted
from zoo.data.readers.loaded import Loaded
from zoo.data.readers.locate import Locator
from zoo.data.readers.table import MAX_TABLE_BYTES, TABLE_SUFFIXES, is_table, joined, read_table
from zoo.errors import ZooError, examples, finding
from zoo.store.text import read_text

MAX_TABLES = 20  # More than this in a folder belong to single recordings.


def _metadata(root: Path, paths: list[Path], options: ReadOptions) -> Loaded:
    """Hugging Face's AudioFolder: a metadata file at the top, or one in each split's folder."""
    tables, columns = {}, options.columns
    for path in paths:
        table = read_table(path, columns, labelled=False)
        place, folder = candidates("path", table.header, columns)[0], path.parent.relative_to(root)
        for index, (number, cells) in enumerate(table.rows if folder.parts else ()):
            if place < len(cells) and cells[place]:
                table.rows[index] = number, [*cells[:place], f"{folder.as_posix()}/{cells[place]}", *cells[place + 1 :]]
        tables[path.relative_to(root).as_posix()] = table
    table = joined(tables, columns, "give one of them as the data")
    loaded = from_table(table, options, Locator(root))
    if not loaded.labelled and "label" not in columns and len(table.header) > len(loaded.roles):
        raise ZooError(
            f"{paths[0]} has no column 'label'. Its header is: {', '.join(table.header)}. Name the right column as "
            "data.columns.label, or set data.labels_from=folders."
        )
    return loaded


def tables_in(listing: Listing) -> list[Path]:
    paths = [path for path in listing.others if path.suffix.lower() in (*TABLE_SUFFIXES, ".json") and path.is_file()]
    return list(filter(is_table, sorted(paths, key=lambda path: len(path.parts))[:MAX_TABLES]))


def _label_tables(listing: Listing, options: ReadOptions) -> dict[Path, Loaded]:
    """The tables in a folder that label its audio."""
    found, columns = {}, options.columns
    for path in tables_in(listing):
        with suppress(ZooError, OSError):
            table = read_table(path, columns)
            found[path] = from_table(table, ReadOptions({"group": None, **columns}), Locator(path.parent, True))
            found[path].roles |= {"group"} if candidates("group", table.header, columns) else set()
    return {path: loaded for path, loaded in found.items() if not (loaded.guesses or "predicted" in loaded.roles)}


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


def from_class_folders(root: Path, listing: Listing, options: ReadOptions) -> Loaded:
    tables = [
        path for path in listing.others if path.stem.lower() == "metadata" and path.suffix.lower() in TABLE_SUFFIXES
    ]
    if tables:
        loaded = _metadata(root, tables, options)
        loaded.unlisted = unlisted(loaded, listing.audio)
    else:
        found = _label_tables(listing, options) if options.columns.get("label", True) else {}
        if rivals := [path for path, table in found.items() if _adds_to_folders(table)]:
            raise ZooError(
                f"{root} holds a table that says more than its folders do: {examples(rivals)}. Give the table as the "
                "data, or set data.labels_from=folders to leave it out."
            )
        loaded = Loaded(root, [Clip(file.relative_to(root).as_posix(), ()) for file in listing.audio])
        tables = [path for path in listing.others if path.parent == root and _apply_split_list(loaded, path)]
        if tables and not any(clip.split == "train" for clip in loaded.clips):
            loaded.clips = [replace(clip, split=clip.split or "train") for clip in loaded.clips]
    filled = {file.relative_to(root).parts[0] for file in (*listing.audio, *tables)} | {"runs"}
    empty = [f.name for f in sorted(root.iterdir()) if f.is_dir() and f.name not in filled and not is_junk(f.name)]
    loaded.warnings += finding("Folders with no audio", empty)
    loaded.warnings += unused([path for path in listing.others if path not in tables], root)
    return loaded
