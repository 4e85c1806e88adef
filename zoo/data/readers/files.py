"""A user's own audio: a folder for each class, a table, or recordings with label files."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from zoo.audio.listing import Listing, audio_files, list_folder, unused
from zoo.data.clips import Dataset, LetterCase, TaskName, split_named
from zoo.data.readers.class_folders import from_class_folders, tables_in
from zoo.data.readers.columns import Columns, ReadOptions, Reviewed, Table, candidates
from zoo.data.readers.dataframe import table_of
from zoo.data.readers.events import finish_events, lists_events
from zoo.data.readers.folders import label_by_folder
from zoo.data.readers.label_files import from_label_files, is_of_one_recording, read_label_file
from zoo.data.readers.listed import from_table, neighbours, take_splits_from_paths, unlisted
from zoo.data.readers.loaded import Loaded
from zoo.data.readers.locate import Locator, comparable
from zoo.data.readers.pairing import SUFFIXES, recordings_of
from zoo.data.readers.roles import find_roles
from zoo.data.readers.table import NoHeaderError, is_table, read_table
from zoo.errors import ZooError
from zoo.progress import say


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
    reviewed: Reviewed | None = None,
    tier: str | list[str] | None = None,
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
    tiers = (tier,) if isinstance(tier, str) else tuple(tier or ())
    reading = ReadOptions(columns, label_separator, reviewed, tiers, point_s, multi_label, alone)
    reader = _Reader(reading, task or ("classify" if labels_from == "folders" else None))
    folder = Path(audio).expanduser() if audio else None
    if frame is not None:
        loaded = reader.table(table_of(frame, columns, reader.needs_labels), place, folder)
    elif place.is_dir():
        loaded = reader.folder(place)
    else:
        loaded = reader.file(place, folder, None if sheet is None else str(sheet))
    if reader.task == "detect":
        finish_events(loaded, unnamed)
        take_splits_from_paths(loaded, columns)
    elif not task and any(clip.end for clip in loaded.clips):
        say("Each row is a clip to classify. To find such sounds in whole recordings instead, add task=detect.")
    loaded.check_judged()
    if group_from:
        loaded.group_by(group_from)
    if not loaded.labelled and reader.task != "detect":
        label_by_folder(loaded, class_level, label_separator)
        if len({clip.labels for clip in loaded.clips}) < 1 + alone:
            raise ZooError(
                f"{place} does not have a folder for each of two or more classes (folders such as fold1, train and "
                "test are not class names). Sort the clips into class folders, or give a table of paths and labels. "
                "For detection, name each label file after its recording, as rec.txt is after rec.wav."
            )
    options: dict[str, Any] = {"infer_groups": infer_groups, "channel": channel, "letter_case": letter_case}
    options |= {"multi_label": True, "task": "detect"} if reader.task == "detect" else {"multi_label": multi_label}
    return loaded.dataset(place.resolve().name, alone, skip_bad=skip_bad, **options)


@dataclass
class _Reader:
    """`task` is settled as the data is read, unless it is given."""

    options: ReadOptions
    task: TaskName | None

    @property
    def needs_labels(self) -> bool:
        return self.task != "detect" and self.options.columns.get("label", True) is not None

    def _events(self, table: Table, locator: Locator) -> Loaded:
        if "start" not in find_roles(table, self.options.with_columns({"group": None, "label": None})).places:
            raise ZooError(
                f"Detection needs each event's times, and {table.name} has no column 'start'. Name the right one as "
                "data.columns.start."
            )
        return from_table(table, self.options, locator, events=True)

    def file(self, place: Path, audio: Path | None, sheet: str | None) -> Loaded:
        failure = NoHeaderError(f"{place} is not a table that the zoo reads: save it as CSV, TSV, xlsx or JSON Lines.")
        if is_table(place):
            try:
                return self.table(read_table(place, self.options.columns, sheet, self.needs_labels), place, audio)
            except NoHeaderError as error:
                failure = error
        locator = Locator(audio or place.parent, beside=not audio)
        tables = self._label_files([place]) if self.task != "classify" else {}
        if not tables:
            raise failure
        owners = recordings_of([locator.root / place.name], audio_files(locator.root), locator.root)
        if not (owners or is_of_one_recording(tables[place])):
            raise failure
        self.task = "detect"
        return from_label_files(tables, {place: next(iter(owners.values()), [])}, self.options, locator)

    def table(self, table: Table, place: Path, audio: Path | None) -> Loaded:
        locator = Locator(audio or place.parent, beside=not audio)
        if self.task == "detect" or (not self.task and lists_events(table, self.options)):
            loaded, self.task = self._events(table, locator), "detect"
        else:
            loaded = from_table(table, self.options, locator)
        loaded.unlisted = unlisted(loaded, audio_files(audio) if audio else neighbours(loaded))
        return loaded

    def _label_files(self, files: Iterable[Path]) -> dict[Path, Table]:
        tables = {f: read_label_file(f, self.options.columns) for f in files if f.suffix.lower() in SUFFIXES}
        return {file: table for file, table in tables.items() if table}

    def _from_label_files(self, root: Path, listing: Listing) -> tuple[Loaded, list[Path]]:
        owners = recordings_of(listing.others, listing.audio, root)
        ravens = [file for file in listing.others if file.name.lower().endswith(".selections.txt")]
        tables = self._label_files(sorted({*owners, *ravens}))
        columns = self.options.columns
        tables = {f: t for f, t in tables.items() if f in owners or candidates("path", t.header, columns)}
        if not any(table.rows or self.task for table in tables.values()):
            return Loaded(root), []
        return from_label_files(tables, owners, self.options, Locator(root)), list(tables)

    def _from_tables(self, root: Path, paths: list[Path]) -> tuple[Loaded, list[Path]]:
        """The events in a folder's tables, which must not disagree."""
        tables, columns = {}, self.options.columns
        for path in paths:
            with suppress(ZooError, OSError):
                table = read_table(path, columns, labelled=False)
                if lists_events(table, self.options) or (self.task and candidates("start", table.header, columns)):
                    tables[path] = table
        each = {
            path: self._events(table, Locator(path.parent, beside=True)).under(root) for path, table in tables.items()
        }
        marked = {path: loaded.events_by_file() for path, loaded in each.items()}
        for one, other in combinations(marked, 2):
            if any(marked[other].get(file, events) != events for file, events in marked[one].items()):
                raise ZooError(
                    f"{one} and {other} give the same recordings other events. Give one as the data, or for their "
                    "events together a list: data=[first, second]."
                )
        whole = Loaded(root)
        for loaded in each.values():
            whole.extend(loaded)
        return whole, list(each)

    def _labelled_recordings(self, root: Path, listing: Listing) -> tuple[Loaded, list[Path]] | None:
        """The events in a folder's label files or else in its tables, and those files."""
        loaded, used = self._from_label_files(root, listing)
        if not loaded.has_labels:
            listed, tables = self._from_tables(root, [path for path in tables_in(listing) if path not in used])
            loaded.extend(listed)
            used += tables
        if used and not self.task and _sorted_into_classes(loaded, listing):
            if loaded.has_labels:
                say(
                    "The folders are taken for classes. To find the events in the label files instead, add task=detect."
                )
            return None
        return (loaded, used) if used else None

    def folder(self, root: Path) -> Loaded:
        listing = _without_runs(list_folder(root), root)
        if not listing.audio:
            raise ZooError(" ".join([f"{root} holds no audio files.", *map(str, unused(listing.others, root))]))
        if self.task != "classify" and (found := self._labelled_recordings(root, listing)):
            (loaded, used), self.task = found, "detect"
            loaded.unlisted = unlisted(loaded, listing.audio)
            loaded.warnings += unused(sorted({*listing.others} - {*used}), root)
            return loaded
        if self.task == "detect":
            raise ZooError(
                f"Detection needs each event's times, and {root} has no table of them, nor label files that are named "
                "after its recordings, as rec.txt is after rec.wav."
            )
        return from_class_folders(root, listing, self.options)


def _without_runs(listing: Listing, root: Path) -> Listing:
    """A run's folder may lie among the data, and its tables are no labels."""
    names = {file for file in listing.others if file.name in ("results.json", "results.csv")}
    runs = {file.parent for file in names if {file.with_suffix(".json"), file.with_suffix(".csv")} <= names}
    own = [place for run in runs for place in (run.glob("*/held_out.npz") if run == root else [run / "results.json"])]
    folders = {place.parent for place in own}
    others = [file for file in listing.others if folders.isdisjoint(file.parents)] if folders else listing.others
    return Listing(listing.audio, others)


def _sorted_into_classes(loaded: Loaded, listing: Listing) -> bool:
    """Whether the folders could be the classes: few recordings have labels, or the labels name the folders."""
    folders = {file.parent for file in listing.audio if not split_named(file.parent.name)}
    labelled = [clip for clip in loaded.clips if clip.labels]
    agreeing = sum({*map(comparable, clip.labels)} <= {*comparable(clip.path).split("/")} for clip in labelled)
    judged = {clip.path for clip in loaded.clips if clip.reviewed != ()}
    few = 10 * len(judged) < len(listing.audio) and len(labelled) < len(listing.audio)
    return len(folders) > 1 and (few or 2 * agreeing > len(labelled))
