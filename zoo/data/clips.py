"""The one table that every dataset becomes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.audio.sources import Segment
from zoo.errors import Finding

LetterCase = Literal["refuse", "merge", "keep"]
TaskName = Literal["classify", "detect"]
Span = tuple[float, float]
UNNAMED = ""  # The label of an event that has no text. Of an unsure stretch, it stands for every class.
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


class Origin(NamedTuple):
    """The file or source that a label came from, and its row there."""

    source: str
    row: "int | str | Origin | None" = None

    def __str__(self) -> str:
        return self.source if self.row is None else f"{self.row} of {self.source}"


@dataclass(frozen=True, slots=True)
class Clip:
    """`path` starts at the dataset's root. `group` is the speaker or source recording; `row` the place in a table.

    For detection it is a recording or a block of one, with its `events`' labels. Its labels speak for the `reviewed`
    stretches, or with None for all of it, less the time in which a class is `unsure`. What they speak for and do not
    mark is background.
    """

    path: str
    labels: tuple[str, ...]
    fold: str | None = None
    split: str | None = None
    group: str | None = None
    start: float | None = None
    end: float | None = None
    row: int | str | Origin | None = None
    events: tuple[Event, ...] = ()
    reviewed: tuple[Span, ...] | None = None
    unsure: tuple[Event, ...] = ()
    rejected: tuple[Event, ...] = ()  # Guesses that a person has called wrong.

    def holding(self, events: Iterable[Event]) -> Self:
        ordered = tuple(sorted(events))
        return replace(self, events=ordered, labels=tuple(dict.fromkeys(event.label for event in ordered)))

    def between(self, start: float, end: float) -> tuple[Event, ...]:
        """What lies there of its events."""
        inside = (event for event in self.events if start < event.end and event.start < end)
        return tuple(Event(max(event.start, start), min(event.end, end), event.label) for event in inside)

    def renamed(self, name: Callable[[str], str | None]) -> Self:
        """A label that is given no name is dropped."""

        def each(events: Iterable[Event]) -> tuple[Event, ...]:
            named = ((event, name(event.label) if event.label else UNNAMED) for event in events)
            return tuple(dict.fromkeys(event._replace(label=new) for event, new in named if new is not None))

        labels = tuple(dict.fromkeys(filter(None, map(name, self.labels))))
        return replace(
            self, labels=labels, events=each(self.events), unsure=each(self.unsure), rejected=each(self.rejected)
        )

    @property
    def is_fully_judged(self) -> bool:
        return self.reviewed is None and not self.unsure

    def judged(self, labels: Sequence[str], seconds: float, frame_s: float) -> NDArray[np.bool_]:
        """[frames, classes]: true where a person has said whether the sound is there."""
        origin, column = self.start or 0, {label: i for i, label in enumerate(labels)}

        def frames(start: float, end: float) -> slice:
            first, last = (max(time - origin, 0) / frame_s for time in (start, min(end, origin + seconds)))
            return slice(math.floor(first + 1e-6), math.ceil(last - 1e-6))

        mask = np.full((math.ceil(seconds / frame_s) + 1, len(labels)), self.reviewed is None)
        for start, end in self.reviewed or ():
            mask[frames(start, end)] = True
        for events, is_known in ((self.unsure, False), (self.events, True)):
            for start, end, label in events:
                if label in column or label == UNNAMED:
                    mask[frames(start, end), column.get(label, slice(None))] = is_known
        return mask

    def __str__(self) -> str:
        if isinstance(self.row, Origin) and self.row.row is None:
            return f"{self.path} (in {self.row})"
        return self.path if self.row is None else f"{self.path} (row {self.row})"


@dataclass
class Dataset:
    """`protocol` describes the data's own folds, with `{}` for their number. `problems` are rows that were unusable."""

    name: str
    root: Path
    clips: list[Clip]
    licence: str | None = None
    protocol: str = "the data's own {}-fold"
    warnings: list[Finding] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # How its tables were read.
    unlisted: list[Path] = field(default_factory=list)  # Audio beside its own, which may have been meant to be in it.
    multi_label: bool = False
    task: TaskName = "classify"
    synthetic: bool = False
    partial: bool = False
    skip_bad: bool = False
    curated: bool = False  # A benchmark whose groups are known, so that its audio need not be searched for relatives.
    infer_groups: bool = True
    channel: int | None = None
    letter_case: LetterCase = "refuse"  # What to do with labels that differ in nothing else.
    separate_groups: bool = False  # Whether a group here is another than one of its name in other data.
    tolerance_s: float | None = None  # How far a detection's edges may be from an event's, in place of the default.

    def __post_init__(self) -> None:
        if self.letter_case == "merge":
            counts = Counter(label for clip in self.clips for label in clip.labels)
            usual = {label.casefold(): label for label, _ in reversed(counts.most_common())}
            self.clips = [clip.renamed(lambda label: usual[label.casefold()]) for clip in self.clips]
        self.multi_label |= any(len(clip.labels) != 1 for clip in self.clips)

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
