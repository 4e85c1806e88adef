"""Which column of a label table has which role, and what a user has said of how to read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from zoo.audio.listing import is_audio
from zoo.data.clips import Origin
from zoo.data.readers.cells import text, words
from zoo.errors import Finding, ZooError

Role = Literal["path", "label", "fold", "split", "group", "start", "end", "duration", "verdict", "score"]
Columns = dict[Role, str | None]  # The user's choices. An empty one leaves the role out.
Reviewed = Literal["all", "rows"]
Row = tuple[int | str | Origin, Sequence[Any]]  # Its number as a spreadsheet shows it, and its cells.

_ANY = "(.+ )?"
_ID = "( ?(id|ids|name|no|nr|num|number|code|key|uuid|index|file|file ?name|path))?"
_OF_A_MODEL = "((model|det|detector|detection|class|pred|prediction|predicted|birdnet|max|mean) )?"
_TIME = "( ?(time|offset))?( ?in)?( ?(s|secs?|seconds?|ms|msecs?|milliseconds?|mins?|minutes?|samples?|frames?))?"
# Patterns for a header's `words`, the surest first.
NAMES: dict[Role, list[str]] = {
    "path": [
        "path",
        "file( ?(name|path))?|audio( ?(path|file ?name))?",
        "begin (file|path)",
        f"(?!(src|source|original|parent) ){_ANY}(file|path|fname|wav|audio) ?(name|file|path|id)?",
        f"(clip|recording|sound|utterance|track|sample|item|yt|source){_ID}|name|id|uuid",
    ],
    "label": [
        "label",
        "labels|class|category",
        "(primary|main|true|event|scene) ?labels?",
        f"{_ANY}(labels?|class|classes|category|categories|tags?|annotation|species|emotion)( ?names?)?",
        "(label|class|category|species) ?(id|code)|target|common name|event|scene|genre|word|command|diagnosis",
    ],
    "fold": ["fold", f"{_ANY}k?fold{_ID}"],
    "split": ["split", f"{_ANY}(split|subset|partition)( name)?|set", "is (train|test|val|valid|validation)|test"],
    "start": ["start", f"starts|start{_TIME}", f"{_ANY}(start|begin|onset){_TIME}|from{_TIME}|t ?(min|start|0)"],
    "end": ["end", f"ends|end{_TIME}", f"{_ANY}(end|stop|finish){_TIME}|to{_TIME}|t ?(max|end|1)"],
    "duration": [f"{_ANY}(duration|dur|length){_TIME}|delta time{_TIME}"],
    "verdict": [
        "verdict|valid|validated|validation|(is )?(correct|verified|confirmed)|accept(ed)?|review|checked|reviewed",
        "keep|ok|tp|true positive",
    ],
    "score": [
        f"{_OF_A_MODEL}(score|confidence|probability|prob|conf)( score)?",
        "familiarity",
    ],
    "group": [
        "group( ?id)?|(speaker|subject)( ?id)?|recording ?id|source ?recording",
        f"{_ANY}(speaker|spk|talker|subject|patient|participant|actor|person|individual|client|recording){_ID}"
        f"|(group|src|fs|freesound|yt|youtube|video|parent|original){_ID}|source ?(id|file|file ?name)",
        f"{_ANY}(site|location|station|session|source|origin|author|recordist|uploader|user|animal){_ID}|identifier",
    ],
}
FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)
REVIEWED = "reviewed_from", "reviewed_to"  # The stretch around an event in which all the events are marked.
PREDICTED = "predicted"  # A model's class, beside the label that a person gives.
RECORDING, UNSURE = "recording file", "unsure classes"  # Columns that the readers add.
RAVEN_COLUMNS = {"selection", "view", "channel", "low freq hz", "high freq hz"}
OFFSET = f"{_ANY}offset{_TIME}"  # The start beside a duration, and the end beside a start.
UNITS = {"ms|msecs?|milliseconds?": 0.001, "mins?|minutes?": 60.0, "samples?": None}


@dataclass
class Table:
    """`titles` say where the columns came from that a file does not name so itself."""

    header: list[str]
    rows: list[Row]
    name: str = "the table"
    titles: dict[str, str] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)
    of_events: bool = False  # Whether its format is for detection alone.
    is_detections: bool = False  # Whether its file is known to be a model's output.

    def cells(self, place: int) -> list[Any]:
        return [cells[place] if place < len(cells) else None for _, cells in self.rows]

    def texts(self, place: int) -> list[str]:
        return list(map(text, self.cells(place)))

    def changed(self, header: list[str], rows: list[Row], titles: dict[str, str] | None = None, **rest: Any) -> Self:
        return replace(self, header=header, rows=rows, titles=self.titles | (titles or {}), **rest)


def _squeezed(name: Any) -> str:
    return re.sub(r" (s|sec|seconds)$", "", words(name)).replace(" ", "")


def matching(pattern: str, header: Sequence[Any], taken: Sequence[int] = ()) -> list[int]:
    named = [i for i, name in enumerate(header) if i not in taken and re.fullmatch(pattern, words(name))]
    return [i for i in named if not is_audio(Path(text(header[i])))]  # "a.wav" is data.


def candidates(role: Role, header: Sequence[Any], columns: Columns, taken: Sequence[int] = ()) -> list[int]:
    """The columns that could have a role: the one that the user named, else those with the surest of its names."""
    if role in columns:
        return [i for i, name in enumerate(header) if columns[role] and _squeezed(name) == _squeezed(columns[role])]
    named = {_squeezed(name) for name in columns.values() if name}
    taken = [*taken, *(i for i, name in enumerate(header) if _squeezed(name) in named)]
    return next((found for pattern in NAMES[role] if (found := matching(pattern, header, taken))), [])


def seconds_per_unit(name: str, role: str) -> float | None:
    """None for samples, whose length depends on the file."""
    if re.search(r"frames?$", words(name)):
        raise ZooError(f"The column '{name}' counts frames, of unknown length. Write the {role} in seconds.")
    return next((size for unit, size in UNITS.items() if re.search(f"(?<!^t )\\b({unit})$", words(name))), 1.0)


@dataclass(frozen=True)
class ReadOptions:
    """`reviewed` is how much a person has checked: all of each recording, or only the time of the rows.

    Data that is not `alone` is one of several sources, or is tested on, so a name that it has once may recur elsewhere.
    """

    columns: Columns = field(default_factory=dict)
    separator: str | None = None
    reviewed: Reviewed | None = None
    tiers: tuple[str, ...] = ()
    point_s: float = 0.2
    multi_label: bool = False
    alone: bool = True

    def with_columns(self, columns: Columns) -> Self:
        return replace(self, columns=self.columns | columns)
