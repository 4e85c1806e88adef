"""The errors that a user can cause and mend, and the wording that they share with warnings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True)
class Finding:
    """A warning. Its `examples` name the user's files, so a model's card gets the `summary` alone."""

    summary: str
    examples: str = ""

    def __str__(self) -> str:
        return f"{self.summary} See: {self.examples}." if self.examples else self.summary

    def within(self, source: str) -> "Finding":
        """The same warning, with the table or dataset that it is about named first."""
        return Finding(f"{source}: {self.summary}", self.examples)


class ZooError(Exception):
    """A problem with the user's input. Its message is complete without a traceback."""


class AudioError(ZooError):
    """One recording cannot be read. The others in the same call are unaffected."""


def require(module: str, task: str, remedy: str) -> None:
    """Raises unless an optional package is installed."""
    if find_spec(module) is None:
        raise ZooError(f"{task} needs {module}, which is not installed. {remedy}")


def suggest(name: str, valid: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that points from a wrong name to the nearest right one."""
    choices = sorted(valid)
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return otherwise or (f"Choose from: {', '.join(choices)}." if choices else "It takes none.")


def examples(items: Sequence[Any], most: int = 5, separator: str = "; ") -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*map(str, items[:most]), *more])


def finding(kind: str, items: Sequence[Any], most: int = 5) -> list[Finding]:
    """A warning that counts `items` and names the first few, or none if there are none."""
    return [Finding(f"{kind} ({len(items):,}).", examples(items, most))] if len(items) else []
