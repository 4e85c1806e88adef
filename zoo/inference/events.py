"""What a detector finds."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from zoo.tabular import Tabular


@dataclass(frozen=True)
class Event:
    """`path` is None for an array. `score` is the mean probability of the sound over the event's frames."""

    path: str | None
    start_s: float
    end_s: float
    label: str
    score: float


class Findings(NamedTuple):
    """One recording's events and length, or why it could not be read."""

    path: str | None
    events: list[Event]
    seconds: float = 0.0
    error: str | None = None


class Detections(list[Event], Tabular):
    """The events of some recordings. `errors` has a message for each recording that could not be read."""

    columns = tuple(own.name for own in fields(Event))

    def __init__(self, findings: Iterable[Findings] = ()) -> None:
        findings = list(findings)
        super().__init__(event for one in findings for event in one.events)
        self.errors = [one.error for one in findings if one.error]

    def records(self) -> list[dict[str, Any]]:
        return list(map(vars, self))
