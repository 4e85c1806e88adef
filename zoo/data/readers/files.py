"""A user's own audio: a folder for each class, a table, or recordings with label files."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from zoo.audio.listing import Listing, audio_files, list_folder, unused
from zoo.data.clips import Dataset, LetterCase, Loaded, TaskName, split_named
from zoo.data.readers.class_folders import from_class_folders, tables_in
from zoo.data.readers.columns import Columns, Table, candidates
from zoo.data.readers.dataframe import table_of
from zoo.data.readers.events import join_events, lists_events, with_label_column
from zoo.data.readers.folders import label_by_folder
from zoo.data.readers.label_files import SUFFIXES, from_label_files, is_of_one_recording, read_label_file, recordings_of
from zoo.data.readers.listed import from_table, neighbours, take_splits_from_paths, unlisted
from zoo.data.readers.locate import Locator, comparable
from zoo.data.readers.table import NoHeaderError, read_table
from zoo.errors import ZooError, examples
from zoo.progress import say

UNLABELLED = "Recordings without labels, which are not used (an empty label file marks one as all background)"


def files(
    task: TaskName | None = None,
    frame: Any = None,
    alone: bool = True,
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
    unnamed: str | None = None,
    point_s: PositiveFloat = 0.2,
) -> Dataset:
    """Without a `task` it is for detection if it can mean nothing else.

    A pandas `frame` stands for a table at `path`. Data that is to be trained on `alone` needs two classes.
    """
    place, columns = Path(path).expanduser(), dict(columns or {})
    if frame is None and not place.exists():
        raise ZooError(f"There is no folder or table at {place}.")
    if audio and (place.is_dir() or not Path(audio).expanduser().is_dir()):
        raise ZooError(f"data.audio is the folder of a table's files, and {audio} with {place} is not that.")
    if sheet is not None and not place.suffix.lower().startswith(".xls"):
        raise ZooError(f"data.sheet goes with a workbook, and {place} is none.")
    columns |= {"group": None} if group_from else {}
    columns |= {"label": None} if labels_from == "folders" else {}
    reader = _Reader(columns, label_separator, task or ("classify" if labels_from == "folders" else None))
    folder = Path(audio).expanduser() if audio else None
    if frame is not None:
        loaded = reader.table(table_of(frame, columns, reader.needs_labels), place, folder)
    elif place.is_dir():
        loaded = reader.folder(place)
    else:
        loaded = reader.file(place, folder, None if sheet is None else str(sheet))
    if reader.task == "detect":
        join_events(loaded, unnamed, point_s)
        take_splits_from_paths(loaded, columns)
    elif not task and any(clip.end for clip in loaded.clips):
        say("Each row is a clip to classify. To find such sounds in whole recordings instead, add task=detect.")
    if group_from:
        loaded.group_by(group_from)
    if not loaded.labelled and reader.task != "detect":
        label_by_folder(loaded, class_level, label_separator)
        if len({clip.labels for clip in loaded.clips}) < 1 + alone:
            raise ZooError(
                f"{place} does not have a folder for each of two or more classes (folders such as fold1, train and "
                "test are not class names). Sort the clips into class folders, or give a table of paths and labels."
            )
    options: dict[str, Any] = {"infer_groups": infer_groups, "channel": channel, "letter_case": letter_case}
    options |= {"multi_label": True, "task": "detect"} if reader.task == "detect" else {"multi_label": multi_label}
    return loaded.dataset(place.resolve().name, alone, skip_bad=skip_bad, **options)


@dataclass
class _Reader:
    """`task` is settled as the data is read, unless it is given."""

    columns: Columns
    separator: str | None
    task: TaskName | None

    def _events(self, table: Table, locator: Locator, place: Path) -> Loaded:
        if not candidates("start", table.header, self.columns):
            raise ZooError(f"Detection needs each event's times, and {place} has no column 'start'.")
        self.task = "detect"
        return from_table(table, with_label_column(table, self.columns), self.separator, locator, place, events=True)

    @property
    def needs_labels(self) -> bool:
        return self.task != "detect" and self.columns.get("label", True) is not None

    def file(self, place: Path, audio: Path | None, sheet: str | None) -> Loaded:
        try:
            table, warnings = read_table(place, self.columns, sheet, self.needs_labels)
        except NoHeaderError:
            locator = Locator(audio or place.parent, beside=not audio)
            owners = recordings_of([place], audio_files(locator.root)) if self.task != "classify" else {}
            tables = self._label_files([place]) if self.task != "classify" else {}
            if not (tables and (owners or is_of_one_recording(tables[place]))):
                raise
            self.task = "detect"
            return from_label_files(tables, owners, self.columns, self.separator, locator)
        loaded = self.table(table, place, audio)
        loaded.warnings += warnings
        return loaded

    def table(self, table: Table, place: Path, audio: Path | None) -> Loaded:
        locator = Locator(audio or place.parent, beside=not audio)
        if self.task == "detect" or (not self.task and lists_events(table, self.columns)):
            loaded = self._events(table, locator, place)
        else:
            loaded = from_table(table, self.columns, self.separator, locator, place)
        loaded.warnings += unlisted(loaded, audio_files(audio) if audio else neighbours(loaded))
        return loaded

    def _label_files(self, files: Iterable[Path]) -> dict[Path, Table]:
        tables = {file: read_label_file(file, self.columns) for file in files if file.suffix.lower() in SUFFIXES}
        return {file: table for file, table in tables.items() if table}

    def _labelled_recordings(self, root: Path, listing: Listing) -> tuple[Loaded, list[Path]] | None:
        """The events in a folder's label files or in its one table of them, and those files."""
        owners = recordings_of(listing.others, listing.audio)
        ravens = [file for file in listing.others if file.name.lower().endswith(".selections.txt")]
        tables = self._label_files([*owners, *ravens])
        tables = {f: t for f, t in tables.items() if f in owners or candidates("path", t.header, self.columns)}
        if any(table.rows or self.task for table in tables.values()):
            loaded = from_label_files(tables, owners, self.columns, self.separator, Locator(root))
            if self.task or not _sorted_into_classes(loaded, listing):
                return loaded, list(tables)
            say("The folders are taken for classes. To find the events in the label files instead, add task=detect.")
            return None
        found = {}
        for path in tables_in(listing):
            with suppress(ZooError, OSError):
                table, warnings = read_table(path, self.columns, labelled=False)
                if lists_events(table, self.columns) or (self.task and candidates("start", table.header, self.columns)):
                    found[path] = table, warnings
        if len(found) > 1:
            raise ZooError(f"{root} holds several tables of events: {examples(list(found))}. Give one as the data.")
        for path, (table, warnings) in found.items():
            loaded = self._events(table, Locator(path.parent, beside=True), path)
            loaded.warnings += warnings
            return loaded, [path]
        return None

    def folder(self, root: Path) -> Loaded:
        listing = list_folder(root)
        if not listing.audio:
            raise ZooError(f"{root} holds no audio files. {' '.join(unused(listing.others, root))}".strip())
        if self.task != "classify" and (found := self._labelled_recordings(root, listing)):
            (loaded, used), self.task = found, "detect"
            loaded.warnings += unlisted(loaded, listing.audio, UNLABELLED)
            loaded.warnings += unused([path for path in listing.others if path not in used], root)
            return loaded
        if self.task == "detect":
            raise ZooError(
                f"Detection needs each event's times, and {root} has no table of them, nor label files that are named "
                "after its recordings, as rec.txt is after rec.wav."
            )
        return from_class_folders(root, listing, self.columns, self.separator)


def _sorted_into_classes(loaded: Loaded, listing: Listing) -> bool:
    """Whether the folders could be the classes: few recordings have label files, or the labels name the folders."""
    folders = {file.parent for file in listing.audio if not split_named(file.parent.name)}
    labelled = [clip for clip in loaded.clips if clip.labels]
    agreeing = sum({*map(comparable, clip.labels)} <= {*comparable(clip.path).split("/")} for clip in labelled)
    few = 10 * len({clip.path for clip in loaded.clips}) < len(listing.audio) and len(labelled) < len(listing.audio)
    return len(folders) > 1 and (few or 2 * agreeing > len(labelled))
