"""A page is sent to others, so it does not show where its files lay."""

import re

# A folder's name may hold spaces, but no file's suffix with more words after it.
_FOLDER = r"(?:(?!\.\w{2,4}[ ,)]|, )[^/\\\n:;=])*[^/\\\s:;=][/\\]+"
_PATH = re.compile(rf"(?<![\w.…/\\)\]])(?:[A-Za-z]:[/\\]+|/(?!/)|\\\\|~/|(?:\.\.[/\\])+)(?:{_FOLDER})+")


def without_places(text: str) -> str:
    """Each path that starts at a disk's root, or above the data's folder, is cut to its last name."""
    return _PATH.sub("…/", text)
