"""A user's clips while they are being read."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from zoo.data.clips import Clip, Dataset, Event
from zoo.data.identity import file_ids, merged
from zoo.data.readers.cells import identifier
from zoo.data.readers.verdicts import HOW_TO_JUDGE
from zoo.errors import Finding, ZooError, finding


@dataclass
class Loaded:
    """`roles` are those that a table's columns have filled."""

    root: Path
    clips: list[Clip] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    roles: set[str] = field(default_factory=set)
    faulty: set[str] = field(default_factory=set)  # The files of the rows that were unusable.
    notes: list[str] = field(default_factory=list)
    unlisted: list[Path] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)  # The tables of a model's output of which nobody has judged a row.
    is_assumed: bool = False  # Whether its rows are labels only because `data.reviewed` says so.
    unjudged: int = 0  # The other tables' rows without a verdict.
    untestable: str = ""

    def extend(self, other: "Loaded") -> None:
        """With the rows of another table under the same root."""
        self.clips += other.clips
        self.problems += other.problems
        self.unjudged += other.unjudged
        self.guesses += other.guesses
        self.warnings = list(dict.fromkeys(self.warnings + other.warnings))
        self.notes += other.notes
        self.roles |= other.roles
        self.faulty |= other.faulty

    def under(self, root: Path) -> "Loaded":
        """With paths that start at a folder above its own."""
        inside = self.root.relative_to(root)
        clips = [replace(clip, path=(inside / clip.path).as_posix()) for clip in self.clips]
        return replace(self, root=root, clips=clips, faulty={(inside / path).as_posix() for path in self.faulty})

    def note_guesses(self, table: str) -> None:
        self.guesses.append(table)
        self.clips, self.notes = [], []
        if "verdict" not in self.roles:  # Otherwise a faulty row may be a judged one.
            self.problems, self.faulty = [], set()
        self.warnings = [Finding("A model's output is not used as labels, since nobody has judged it.", table)]

    def note_unjudged(self, rows: list[Clip]) -> None:
        self.unjudged += len(rows)
        self.warnings += finding("Rows that nobody has judged, which are neither learnt from nor scored", rows, 3)

    @property
    def has_labels(self) -> bool:
        return bool(self.problems) or any(clip.reviewed != () for clip in self.clips)

    def check_judged(self) -> None:
        if self.guesses and not self.has_labels:
            raise ZooError(f"{self.guesses[0]}: this is a model's output. {HOW_TO_JUDGE}")
        if self.unjudged and not self.has_labels:
            raise ZooError(f"Each of the {self.unjudged:,} rows has no label or no verdict yet. Fill some of them in.")

    def events_by_file(self) -> dict[Hashable, set[Event]]:
        """Of the recordings that it labels whole."""
        events: dict[Hashable, set[Event]] = {}
        for file, clip in zip(file_ids(self.root, self.clips), self.clips, strict=True):
            if clip.reviewed is None:
                events.setdefault(file, set()).update(clip.events)
        return events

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
            path = PurePosixPath(clip.path)
            found = expression.search(str(path) if "/" in pattern else path.name)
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
            self.warnings.append(Finding("The data has no training part, so its development part is trained on."))
        told: dict[str, Any] = {"warnings": self.warnings, "problems": self.problems, "notes": self.notes}
        told["unlisted"] = self.unlisted
        return merged(Dataset(name, self.root, self.clips, **told, **options))
