"""The one table that every dataset becomes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.audio.sources import Segment
from zoo.data.readers.cells import identifier
from zoo.errors import ZooError

LetterCase = Literal["refuse", "merge", "keep"]
TaskName = Literal["classify", "detect"]
UNNAMED = ""  # The label of an event that has no text.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
}


def split_named(name: str) -> str | None:
    return SPLITS.get(re.sub(r"[\W_]|(set|data|split)$", "", name.lower()))


def fold_named(name: str) -> str | None:
    numbered = re.fullmatch(r"fold[ _-]?([0-9]+)", name, re.IGNORECASE)
    return str(int(numbered[1])) if numbered else None


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Distinct names, with 2 before 10."""

    def key(name: str) -> tuple[list[int | str], str]:
        return [int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"([0-9]+)", name))], name

    return sorted(set(names), key=key)


class Event(NamedTuple):
    """In seconds from the start of its file."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Clip:
    """`path` starts at the dataset's root. `group` is the speaker or source recording; `row` the place in a table.

    For detection it is a recording or a stretch of one, with its `events`' labels, and the rest is background.
    """

    path: str
    labels: tuple[str, ...]
    fold: str | None = None
    split: str | None = None
    group: str | None = None
    start: float | None = None
    end: float | None = None
    row: int | str | None = None
    events: tuple[Event, ...] = ()
    reviewed: tuple[float, float] | None = None  # For a table's row of one event: the stretch that is labelled.

    def holding(self, events: Iterable[Event]) -> Self:
        ordered = tuple(sorted(events))
        return replace(self, events=ordered, labels=tuple(dict.fromkeys(event.label for event in ordered)))

    def between(self, start: float, end: float) -> tuple[Event, ...]:
        """What lies there of its events."""
        inside = (event for event in self.events if start < event.end and event.start < end)
        return tuple(Event(max(event.start, start), min(event.end, end), event.label) for event in inside)

    def renamed(self, name: Callable[[str], str]) -> Self:
        events = tuple(dict.fromkeys(event._replace(label=name(event.label)) for event in self.events))
        return replace(self, labels=tuple(dict.fromkeys(map(name, self.labels))), events=events)

    def __str__(self) -> str:
        return self.path if self.row is None else f"{self.path} (row {self.row})"


@dataclass
class Dataset:
    """`protocol` describes the data's own folds, with `{}` for their number. `problems` are rows that were unusable."""

    name: str
    root: Path
    clips: list[Clip]
    licence: str | None = None
    protocol: str = "the data's own {}-fold"
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    multi_label: bool = False
    task: TaskName = "classify"
    synthetic: bool = False
    partial: bool = False
    skip_bad: bool = False
    curated: bool = False  # A benchmark whose groups are known, so that its audio need not be searched for relatives.
    infer_groups: bool = True
    channel: int | None = None
    letter_case: LetterCase = "refuse"  # What to do with labels that differ in nothing else.

    def __post_init__(self) -> None:
        if self.letter_case == "merge":
            counts = Counter(label for clip in self.clips for label in clip.labels)
            usual = {label.casefold(): label for label, _ in reversed(counts.most_common())}
            self.clips = [clip.renamed(lambda label: usual[label.casefold()]) for clip in self.clips]
        self.multi_label |= any(len(clip.labels) != 1 for clip in self.clips)
        if self.multi_label:  # Some tables give a clip one row for each of its labels.
            joined: dict[Clip, Clip] = {}
            for clip in self.clips:
                first = joined.get(key := replace(clip, labels=(), row=None), clip)
                joined[key] = replace(first, labels=tuple(dict.fromkeys(first.labels + clip.labels)))
            self.clips = list(joined.values())

    @cached_property
    def labels(self) -> list[str]:
        return in_natural_order(label for clip in self.clips for label in clip.labels)

    @cached_property
    def targets(self) -> NDArray[np.bool_]:
        """[clips, classes]: true where a clip has a label."""
        column = {label: i for i, label in enumerate(self.labels)}
        targets = np.zeros((len(self.clips), len(column)), bool)
        for row, clip in enumerate(self.clips):
            targets[row, [column[label] for label in clip.labels]] = True
        return targets

    @cached_property
    def counts(self) -> dict[str, int]:
        """Each class's events, or its clips where there are none."""
        found = Counter(one for clip in self.clips for one in [event.label for event in clip.events] or clip.labels)
        return {label: found[label] for label in self.labels}

    @property
    def searched(self) -> bool:
        """Whether the audit looks for related clips in the audio."""
        return self.infer_groups and not self.curated

    def segment(self, clip: Clip) -> Segment:
        return Segment(self.root / clip.path, clip.start, clip.end, self.channel)


@dataclass
class Loaded:
    """A user's clips while they are being read. `roles` are those that a table's columns have filled."""

    root: Path
    clips: list[Clip] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    roles: set[str] = field(default_factory=set)
    faulty: set[str] = field(default_factory=set)  # The files of the rows that were unusable.
    untestable: str = ""

    @property
    def labelled(self) -> bool:
        return "label" in self.roles

    def group_by(self, pattern: str) -> None:
        """The group is the first capture in the file's name or, if the pattern has a slash, in its path."""
        try:
            expression = re.compile(pattern)
        except re.error as error:
            raise ZooError(f"data.group_from: {pattern} is not a regular expression ({error}).") from None
        if not expression.groups:
            raise ZooError(f"data.group_from: put brackets around the part of {pattern} that is the group.")
        clips, self.clips = self.clips, []
        for clip in clips:
            found = expression.search(clip.path if "/" in pattern else PurePosixPath(clip.path).name)
            if found and found[1]:
                self.clips.append(replace(clip, group=identifier(found[1])))
            else:
                self.problems.append(f"{clip}: its name does not match data.group_from")
        if clips and not self.clips:
            raise ZooError(f"data.group_from: {pattern} matches no file's name, such as {clips[0].path}.")

    def dataset(self, name: str, alone: bool = True, **options: Any) -> Dataset:
        if self.untestable and alone:
            raise ZooError(self.untestable)
        if {clip.split for clip in self.clips} == {"validation", "test"}:  # The "dev" and "eval" of DCASE and FSD50K.
            self.clips = [replace(clip, split="test" if clip.split == "test" else "train") for clip in self.clips]
            self.warnings.append("The data has no training part, so its development part is trained on.")
        return Dataset(name, self.root, self.clips, warnings=self.warnings, problems=self.problems, **options)
