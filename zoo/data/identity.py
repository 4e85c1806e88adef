"""One clip for each recording, and one set of labels, however its path is spelt and whichever source names it."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from zoo.data.clips import Clip, Dataset, Event, Origin, Span
from zoo.errors import Finding, ZooError, examples, finding

PLACES = "fold", "split", "group"
# Two marks of a class are of one event if they share half of the time they cover, or their edges are this near.
SAME_SHARE, SAME_WITHIN_S = 0.5, 0.06


def file_id(root: Path, path: str) -> Hashable:
    """Equal for all the paths that lead to one file."""
    whole = os.path.join(root, path)  # noqa: PTH118 (pathlib takes longer than the system call)
    try:
        status = os.stat(whole)  # noqa: PTH116
    except (OSError, ValueError):  # The audit reports it.
        return os.path.normpath(whole)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(whole)


def file_ids(root: Path, clips: Iterable[Clip]) -> list[Hashable]:
    of_path = cache(lambda path: file_id(root, path))
    return [of_path(clip.path) for clip in clips]


def not_among(files: Iterable[Path], root: Path, clips: Iterable[Clip]) -> list[Path]:
    used = set(file_ids(root, clips))
    return [file for file in files if file_id(Path(), str(file)) not in used]


def joined_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return tuple(joined)


def _is_same(one: Event, other: Event) -> bool:
    shared = min(one.end, other.end) - max(one.start, other.start)
    gaps = abs(one.start - other.start), abs(one.end - other.end)
    return shared > 0 and (shared >= SAME_SHARE * (shared + sum(gaps)) or max(gaps) <= SAME_WITHIN_S)


def _marks_by_event(marks: Iterable[Event]) -> list[list[Event]]:
    events: list[list[Event]] = []
    ongoing: dict[str, list[list[Event]]] = defaultdict(list)
    for mark in sorted(set(marks)):
        near = ongoing[mark.label] = [event for event in ongoing[mark.label] if event[0].end > mark.start]
        if same := next((event for event in near if _is_same(event[0], mark)), None):
            same.append(mark)
        else:
            events.append([mark])
            near.append(events[-1])
    return events


def _mean_of(marks: Sequence[Event]) -> Event:
    if len(marks) == 1:
        return marks[0]
    starts, ends, labels = zip(*marks, strict=True)
    return Event(round(fmean(starts), 6), round(fmean(ends), 6), labels[0])


def _disputed(events: Sequence[Event], rejected: Sequence[Event]) -> list[Event]:
    if not rejected:
        return []
    marked, refused = set(events), set(rejected)
    contested = (own for own in _marks_by_event(marked | refused) if not refused.isdisjoint(own))
    return [mark for own in contested for mark in own if mark in marked]


def _shortest(clips: Iterable[Clip]) -> Clip:
    return min(clips, key=lambda clip: (len(clip.path), clip.path))


def _known(clips: Sequence[Clip], role: str) -> list[str]:
    return sorted({getattr(clip, role) for clip in clips} - {None})


def _recording(rows: Sequence[Clip]) -> tuple[Clip, int, list[Event]]:
    """The one recording that the rows describe, how many events they mark twice, and those that one also rejects."""
    path, places = _shortest(rows).path, {role: _known(rows, role) for role in PLACES}
    for role, values in places.items():
        if len(values) > 1:
            raise ZooError(
                f"The rows of {path} differ in their {role} ({examples(values, 3, ', ')}), and a recording has one. "
                f"data.columns.{role}=null leaves the column out."
            )
    # Labels of the whole recording settle what a review of some stretches leaves open.
    whole = [row for row in rows if row.reviewed is None]
    reviewed = None if whole else joined_spans(span for row in rows for span in row.reviewed or ())
    marks = _marks_by_event(event for row in rows for event in row.events)
    events, rejected = list(map(_mean_of, marks)), tuple(sorted({event for row in rows for event in row.rejected}))
    disputed = _disputed(events, rejected)
    unsure = tuple(sorted({event for row in whole or rows for event in row.unsure}.union(disputed)))
    fold, split, group = (min(values, default=None) for values in places.values())
    recording = Clip(path, (), fold, split, group, rows[0].start, rows[0].end, None, (), reviewed, unsure, rejected)
    return recording.holding(set(events) - set(disputed)), sum(len(event) > 1 for event in marks), disputed


def _recordings(rows_of: Iterable[list[Clip]]) -> tuple[list[Clip], list[Finding]]:
    recordings, repeated, joined, conflicts = [], [], [], []
    for rows in rows_of:
        recording, twice, disputed = _recording(rows)
        recordings.append(recording)
        conflicts += [f"{event.label} at {event.start:g} s of {recording.path}" for event in disputed]
        if twice:
            repeated.append(f"{recording.path} has {twice:,}")
        sources = sorted({row.row.source for row in rows if isinstance(row.row, Origin)})
        if len(sources) > 1:
            joined.append(f"{recording.path} has {examples(sources, 3, ' and ')}")
    warnings = finding("Recordings with labels from several places, which are joined", joined, 3)
    warnings += finding("Recordings with events that are marked twice, and count once", repeated, 3)
    warnings += finding("Events that are both marked and rejected, and so neither learnt from nor scored", conflicts, 3)
    return recordings, warnings


def _clips(rows_of: Iterable[list[Clip]], multi_label: bool) -> tuple[list[Clip], list[Finding], list[str]]:
    """The clips, warnings and problems. A clip that is listed in two folds stays in both, as a leak."""
    clips, repeated, problems = [], [], []
    for rows in rows_of:
        if len(rows) == 1:
            clips += rows
            continue
        only = {role: values[0] for role in PLACES if len(values := _known(rows, role)) == 1}
        path, same = _shortest(rows).path, defaultdict(list)
        for row in rows:
            placed = replace(row, path=path, **only)  # type: ignore[arg-type]
            same[row.start or 0, row.end, placed.fold, placed.split, placed.group].append(placed)
        for own in same.values():
            labels = tuple(dict.fromkeys(label for row in own for label in row.labels))
            if len(labels) > 1 and not multi_label:
                said = examples([f"{row} is {row.labels[0]}" for row in own], 3, ", and ")
                problems.append(f"{said}. Correct one, or set data.multi_label=true if both are true")
                continue
            clips.append(replace(own[0], labels=labels))
            if len({row.labels for row in own}) < len(own):
                repeated.append(examples(own, 3, " = "))
    return clips, finding("Clips that are listed more than once, and count once", repeated, 3), problems


def in_order(dataset: Dataset) -> Dataset:
    """By the file's real place, so that neither the order of the rows nor a path's spelling changes a result."""
    parts_of = cache(lambda folder: (dataset.root / folder).resolve().parts if "\0" not in folder else ())

    def key(clip: Clip) -> tuple[object, ...]:
        folder, name = os.path.split(clip.path)
        return (*parts_of(folder), name), clip.start or 0, clip.end or 0, *(getattr(clip, r) or "" for r in PLACES)

    return replace(dataset, clips=sorted(dataset.clips, key=key))


def merged(dataset: Dataset, recordings: Sequence[Hashable] | None = None) -> Dataset:
    """`recordings` has a key for each clip, which is equal for those of one recording. By default it is their file."""
    rows_of = defaultdict(list)
    for clip, key in zip(dataset.clips, recordings or file_ids(dataset.root, dataset.clips), strict=True):
        rows_of[(key, clip.start, clip.end) if dataset.task == "detect" else key].append(clip)
    if dataset.task == "detect":
        (clips, warnings), problems = _recordings(rows_of.values()), list[str]()
    else:
        clips, warnings, problems = _clips(rows_of.values(), dataset.multi_label)
    return replace(dataset, clips=clips, warnings=dataset.warnings + warnings, problems=dataset.problems + problems)
