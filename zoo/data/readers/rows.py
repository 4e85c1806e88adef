"""From a label table's rows to clips."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from zoo.audio import decode
from zoo.audio.sources import Segment
from zoo.data.clips import Clip, Span, fold_named, split_named
from zoo.data.readers.cells import identifier, listed, number, text, words
from zoo.data.readers.columns import FLAGS, PREDICTED, REVIEWED, UNSURE, ReadOptions, Table, seconds_per_unit
from zoo.data.readers.labels import Written, classes_of
from zoo.data.readers.loaded import Loaded
from zoo.data.readers.locate import Locator
from zoo.data.readers.roles import find_roles
from zoo.data.readers.verdicts import Verdict, accepts_any, verdict_in
from zoo.errors import AudioError, Finding, ZooError, finding

DITTO = re.compile(r'["〃″”“]+|\'\'|-"-')
SAMPLED_ROWS = 20


class LabelRow(NamedTuple):
    """`clip` has the row's file, times and classes. A label cell that `is_blank` has no text, not even a lone |."""

    clip: Clip
    verdict: Verdict
    is_blank: bool
    unsure: tuple[str, ...]  # The classes that it leaves open.
    reviewed: Span | None


def _written(cell: Any) -> Written:
    return tuple(map(text, cell)) if isinstance(cell, list) else text(cell)


def _name(cell: Any) -> str:
    return cell if isinstance(cell, str) else text(cell)


def _split(cell: Any, header: str) -> str | None:
    """A column such as `is_test` holds true and false."""
    value, flagged = text(cell), split_named(words(header).removeprefix("is "))
    if flagged and value.casefold() in FLAGS:
        return flagged if FLAGS[value.casefold()] else "test" if flagged == "train" else "train"
    if value and not split_named(value):
        raise ZooError(
            f"'{value}' in '{header}' is not train, validation or test (data.columns.fold takes the column for folds, "
            "and data.columns.split=null leaves it out)"
        )
    return split_named(value)


def _times(
    cells: Mapping[str, Any], units: Mapping[str, float | None], rate: Callable[[], int], points: bool
) -> tuple[Any, Any]:
    values = {role: number(cells[role], role.replace("file_offset", "start")) for role in units}
    times = {role: value * (units[role] or 1 / rate()) for role, value in values.items() if value is not None}
    start, end = times.get("start"), times.get("end")
    if "duration" in times:
        end = round((start or 0) + times["duration"], 9)
    if end is not None and end <= (start or 0) and not (points and end == start):
        raise ZooError(f"the segment ends at {end:g} s, which is not after its start")
    if "file_offset" in times:
        return times["file_offset"], end and round(times["file_offset"] + (end - (start or 0)), 9)
    return start, end


def _reviewed(cells: Mapping[str, Any]) -> Span | None:
    start, end = (number(cells.get(role), role) for role in REVIEWED)
    if start is None and end is None:
        return None
    if start is None or end is None or end <= start:
        raise ZooError("reviewed_from and reviewed_to go together, and in that order")
    return start, end


class RowReader:
    """A table's usable rows. What was wrong with the others, and how the table was read, goes to `loaded`.

    A row of `events` may be a point in time, lack its label, or hold no more than a recording's name.
    """

    def __init__(self, table: Table, options: ReadOptions, root: Path, locator: Locator | None, events: bool) -> None:
        self.table, self._options, self._events = table, options, events
        roles = find_roles(table, options, events)
        self._places, self.names = roles.places, {role: table.header[place] for role, place in roles.places.items()}
        timed = [role for role in ("start", "end", "duration", "file_offset") if role in self.names]
        self.units: dict[str, float | None] = {role: seconds_per_unit(self.names[role], role) for role in timed}
        label_columns = [table.cells(self._places[role]) for role in ("label", PREDICTED) if role in self.names]
        self._classes, warnings = classes_of((_written(c) for own in label_columns for c in own), options.separator)
        self._rate_of = cache(lambda path: next(decode.blocks(Segment(root / path, 0, 0.01))).rate)
        self._located = locator.locate(map(_name, table.cells(self._places["path"]))) if locator else {}
        # Beside rows that are marked as right, a blank one has not been judged.
        verdicts = table.cells(self._places["verdict"]) if "verdict" in self.names else []
        self._accepts_blanks = bool(options.reviewed) and not accepts_any(verdicts)
        self.loaded = Loaded(root, roles=set(self.names), notes=[roles.described(table)])
        self.loaded.warnings = table.warnings + roles.warnings + warnings
        self.loaded.untestable = "" if events else roles.untestable

    @property
    def lists_candidates(self) -> bool:
        """Whether a model chose the rows and left their labels to a person, as `zoo suggest` does."""
        return PREDICTED in self.names or REVIEWED[0] in self.names

    @property
    def is_guesswork(self) -> bool:
        """Whether a model wrote the labels."""
        return not self.lists_candidates and ("score" in self.names or self.table.is_detections)

    def _file(self, cell: Any) -> str:
        path = self._located.get(_name(cell), _name(cell).strip())
        if isinstance(path, ZooError):
            raise path
        return path

    def _verdict(self, cells: Mapping[str, Any], is_blank: bool) -> Verdict:
        if text(cells.get("verdict")):
            return verdict_in(cells["verdict"], self.names["verdict"])
        if self.lists_candidates:
            return Verdict.OPEN if is_blank else Verdict.ACCEPTED
        is_added_by_hand = "score" in cells and not text(cells["score"])
        awaits_verdict = self.is_guesswork or "verdict" in cells
        return Verdict.OPEN if awaits_verdict and not (self._accepts_blanks or is_added_by_hand) else Verdict.ACCEPTED

    def _row(self, row: Any, cells: Mapping[str, Any]) -> LabelRow:
        if not text(cells["path"]):
            raise ZooError("the path is empty")
        if ditto := [role for role, cell in cells.items() if isinstance(cell, str) and DITTO.fullmatch(cell.strip())]:
            raise ZooError(f"'{self.names[ditto[0]]}' holds a ditto mark. Write the value out")
        path, written = self._file(cells["path"]), _written(cells.get("label"))
        verdict = self._verdict(cells, is_blank=written == "")
        written = _written(cells.get(PREDICTED)) if written == "" else written
        if written == "" and "label" in cells and verdict is Verdict.ACCEPTED and not self._events:
            raise ZooError(f"{path} has no label (a lone | marks a clip with none of the sounds)")
        labels = self._classes.get(written, ())
        fold = (fold_named(text(cells["fold"])) or identifier(cells["fold"])) if "fold" in cells else None
        split = _split(cells["split"], self.names["split"]) if "split" in cells else None
        group = identifier(cells["group"]) if "group" in cells else None
        start, end = (
            _times(cells, self.units, lambda: self._rate_of(path), self._events) if self.units else (None, None)
        )
        if self._events and start is None and (labels or end):
            raise ZooError(f"the event in {path} has no start")
        clip = Clip(path, labels, fold, split, group, start, end, row)
        reviewed = _reviewed(cells) if REVIEWED[0] in cells else None
        return LabelRow(clip, verdict, written == "", tuple(cells.get(UNSURE) or ()), reviewed)

    def __iter__(self) -> Iterator[LabelRow]:
        for row, cells in self.table.rows:
            by_role = {role: cells[place] if place < len(cells) else None for role, place in self._places.items()}
            try:
                if listed(cells[len(self.table.header) :]):
                    raise ZooError("it has more cells than the header. Put quotes around a cell that holds a separator")
                yield self._row(row, by_role)
            except ZooError as error:
                self.loaded.problems.append(f"row {row}: {error}")
                with suppress(ZooError):
                    self.loaded.faulty.add(self._file(by_role["path"]))


def _already_cut(clips: list[Clip], root: Path) -> bool:
    """Whether start and end are places in a source recording: each file has one row, and is as long as that says."""
    late = [clip for clip in clips if clip.end and (clip.start or 0) > decode.END_SLACK_S]
    if not late or max(Counter((clip.path, clip.labels) for clip in clips).values()) > 1:
        return False
    fitting = []
    for clip in sorted(late, key=lambda clip: clip.path)[:: len(late) // SAMPLED_ROWS + 1]:
        length = (clip.end or 0) - (clip.start or 0)
        with suppress(AudioError):
            seconds = len(decode.opening(Segment(root / clip.path), 1000, round(1000 * length) + 1000)) / 1000
            fitting.append(abs(seconds - length) < 0.25)
    return sum(fitting) > 0.7 * len(fitting)


def _take_judged(reader: RowReader, multi_label: bool) -> None:
    """A rejected clip has none of the sounds, unless each clip has one class of several: then its own is unknown."""
    loaded, rejected, unjudged = reader.loaded, list[Clip](), list[Clip]()
    for row in reader:
        if row.verdict is Verdict.OPEN or row.unsure:
            unjudged.append(row.clip)
        else:
            (loaded.clips if row.verdict is Verdict.ACCEPTED else rejected).append(row.clip)
    labels = {clip.labels for clip in loaded.clips + rejected} if rejected else set()
    if multi_label or len(labels) == 1 or any(len(own) != 1 for own in labels):
        loaded.clips += [replace(clip, labels=()) for clip in rejected]
    else:
        loaded.warnings += finding("Rejected rows, which are left out since their true class is not known", rejected, 3)
    if reader.is_guesswork and not (loaded.clips or rejected):
        loaded.note_guesses(reader.table.name)
    else:
        loaded.note_unjudged(unjudged)


def clips_from(table: Table, options: ReadOptions, root: Path, locator: Locator | None = None) -> Loaded:
    """The clips to classify. Without a label column they have no labels."""
    reader = RowReader(table, options, root, locator, events=False)
    loaded, names = reader.loaded, reader.names
    _take_judged(reader, options.multi_label)
    if "view" in map(words, table.header):  # Raven lists a selection once for each view.
        loaded.clips = list({replace(clip, row=None): clip for clip in loaded.clips}.values())
    if "start" in names and not names.keys() & {"end", "duration"}:
        loaded.warnings.append(Finding("The table has starts and no ends, so each clip runs to the end of its file."))
    if not options.columns.keys() & {"start", "end"} and _already_cut(loaded.clips, root):
        loaded.clips = [replace(clip, start=None, end=None) for clip in loaded.clips]
        times = listed(names[role] for role in reader.units)
        loaded.warnings.append(Finding(f"The files are already cut to the times in {times}, so each is used whole."))
    return loaded
