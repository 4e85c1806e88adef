"""The errors that a user can cause and mend."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class ZooError(Exception):
    """A problem with the user's input. Its message is complete without a traceback."""


class AudioError(ZooError):
    """One recording cannot be heard. The others in the same call are unaffected."""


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
