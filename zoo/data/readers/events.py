"""From a table's rows to events, and to the time that they speak for."""

from collections.abc import Sequence
from dataclasses import replace

from zoo.data.clips import UNNAMED, Clip, Event
from zoo.data.identity import file_id, file_ids
from zoo.data.readers.columns import REVIEWED, ReadOptions, Table
from zoo.data.readers.loaded import Loaded
from zoo.data.readers.locate import Locator
from zoo.data.readers.roles import find_roles
from zoo.data.readers.rows import LabelRow, RowReader
from zoo.data.readers.verdicts import Verdict
from zoo.errors import Finding, ZooError, examples, finding

DEFAULT_CLASS = "event"
NO_CALL = "nocall"  # BirdNET's row for a recording in which it found nothing.
ONLY_FOUND = Finding(
    "Some labels are verdicts on a model's detections. What that model missed is not marked, so recall on those "
    "recordings is too high."
)


def lists_events(table: Table, options: ReadOptions) -> bool:
    """Whether it can mean nothing but detection: it is a detector's, or as in DCASE some row is a bare file's name."""
    places = find_roles(table, options.with_columns({"group": None, "label": options.columns.get("label")})).places
    if table.of_events or REVIEWED[0] in places:
        return True
    if "start" not in places or not places.keys() & {"end", "duration"}:
        return False
    if "score" in places and "predicted" not in places and any(table.texts(places["start"])):
        return True
    places = find_roles(table, options.with_columns({"group": None})).places
    roles = [places[role] for role in ("start", "end", "duration", "label") if role in places]
    rows = list(zip(table.texts(places["path"]), *map(table.texts, roles), strict=True))
    timed, empty = {row[0] for row in rows if row[1]}, {row[0] for row in rows if not any(row[1:])}
    return bool(timed and empty - timed - {""})


def _as_recording(row: LabelRow, is_whole: bool, point_s: float) -> Clip:
    """A row as all that it says of its recording. Unless the table `is_whole`, it speaks for its own time alone."""
    clip = replace(row.clip, labels=(), start=None, end=None, reviewed=None if is_whole else ())
    if (start := row.clip.start) is None:
        return clip
    end = row.clip.end if row.clip.end and row.clip.end > start else round(start + point_s, 9)
    labels = (UNNAMED,) if row.is_blank else row.clip.labels
    if row.verdict is Verdict.OPEN:
        return replace(clip, unsure=(Event(start, end, UNNAMED if is_whole else (*labels, UNNAMED)[0]),))
    if not is_whole:
        clip = replace(clip, reviewed=(row.reviewed or (start, end),))
    unsure = tuple(Event(start, end, label) for label in row.unsure)
    events = tuple(Event(start, end, label) for label in labels)
    if row.verdict is Verdict.REJECTED:
        return replace(clip, unsure=unsure, rejected=events)
    return replace(clip, unsure=unsure).holding(events)


def events_from(table: Table, options: ReadOptions, locator: Locator, recordings: Sequence[Clip] = ()) -> Loaded:
    """A clip for each row. The table also labels the `recordings`, whether or not it has rows for them.

    A person's table speaks for all the time of its recordings. A model's speaks for the rows that were judged.
    """
    reader = RowReader(table, options, locator.root, locator, events=True)
    loaded, rows = reader.loaded, list(reader)
    if reader.is_guesswork:
        placeholders = [row for row in rows if [label.casefold() for label in row.clip.labels] == [NO_CALL]]
        recordings = [*recordings, *(replace(row.clip, labels=(), start=None, end=None) for row in placeholders)]
        rows = [row for row in rows if [label.casefold() for label in row.clip.labels] != [NO_CALL]]
    is_a_models = reader.is_guesswork or reader.lists_candidates
    reviewed = options.reviewed if is_a_models or "verdict" in reader.names else None
    is_whole = reviewed == "all" or not (reviewed or is_a_models)
    loaded.clips = [_as_recording(row, is_whole, options.point_s) for row in rows]
    loaded.clips += recordings if is_whole else ()
    judged = [row.clip for row in rows if row.verdict is not Verdict.OPEN]
    if reader.is_guesswork and not (is_whole or judged):
        loaded.note_guesses(table.name)
    else:
        loaded.note_unjudged([row.clip for row in rows if row.verdict is Verdict.OPEN])
    if reader.is_guesswork and judged and not is_whole:
        loaded.warnings.append(ONLY_FOUND)
    loaded.is_assumed = reader.is_guesswork and "verdict" not in reader.names
    points = [clip for clip in judged if clip.start is not None and clip.end in (None, clip.start)]
    kind = f"Point labels, each taken to start an event of {options.point_s:g} s (data.point_s)"
    loaded.warnings += finding(kind, points, 3)
    return loaded


def _named(rows: list[Clip], given: str | None) -> list[Clip]:
    unnamed = [row for row in rows if UNNAMED in row.labels]
    if unnamed and not given and any(set(row.labels) - {UNNAMED} for row in rows):
        raise ZooError(
            f"Some events have no label text ({len(unnamed):,}), and others do: {examples(unnamed, 3)}. Write their "
            "class, or give one for them all, as in data.unnamed=dog."
        )
    name = given or DEFAULT_CLASS
    return [
        row.holding(event._replace(label=event.label or name) for event in row.events) if UNNAMED in row.labels else row
        for row in rows
    ]


def finish_events(loaded: Loaded, unnamed: str | None) -> None:
    """A recording with a faulty row is left out whole, since the lost event would be learnt as background."""
    faulty, files = {file_id(loaded.root, path) for path in loaded.faulty}, file_ids(loaded.root, loaded.clips)
    judged = {file for file, row in zip(files, loaded.clips, strict=True) if row.reviewed != ()}
    usable = [row for file, row in zip(files, loaded.clips, strict=True) if file in judged and file not in faulty]
    loaded.clips = _named(usable, unnamed)
