"""Templates in which every value is escaped, and filters for users' text."""

import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

# Unless it is isolated, a name in Arabic or Hebrew swaps places with the names and numbers beside it.
_LETTERS = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"
RIGHT_TO_LEFT = re.compile(f"{_LETTERS}(?:[ _…-]+{_LETTERS})*")
# A folder's name may hold spaces, but no file's suffix with more words after it.
_FOLDER = r"(?:(?!\.\w{2,4}[ ,)]|, )[^/\\\n:;=])*[^/\\\s:;=][/\\]+"
_PATH = re.compile(rf"(?<![\w.…/\\)\]])(?:[A-Za-z]:[/\\]+|/(?!/)|\\\\|~/|(?:\.\.[/\\])+)(?:{_FOLDER})+")


def templates(package: str) -> Environment:
    """A package's own, which may include the report's style."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("zoo.report")])
    own = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    own.filters["isolated"] = lambda text: RIGHT_TO_LEFT.sub("\u2068\\g<0>\u2069", text)
    return own


def without_places(text: str) -> str:
    """For a page that is sent to others: a path from a disk's root, or above the data's folder, is cut to its end."""
    return _PATH.sub("…/", text)
