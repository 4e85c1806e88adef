"""Finding the file that a table names, which may lack its folder or its suffix."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath

from zoo.audio.listing import audio_files, is_audio
from zoo.errors import ZooError, examples

AUDIO_FOLDER = re.compile(r"audio|wav|clips|sounds|recordings", re.IGNORECASE)
TABLE_FOLDER = re.compile(
    r"(.*[\W_])?(meta(data)?|labels?|annotations?|ground.?truth|setup|csvs?|tables?)", re.IGNORECASE
)


def comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _parts(path: str) -> tuple[str, ...]:
    """Without what differs between copies: letter case, the spelling of accents, and the format."""
    name = PurePosixPath(comparable(path))
    return (name.with_suffix("") if is_audio(Path(name)) else name).parts


class Locator:
    """A path that leads to a file from `root` is taken as it is. Any other is looked for at any depth below it.

    With `beside`, a table in a folder such as `meta` may have its audio in a neighbouring folder such as `../audio`.
    """

    def __init__(self, root: Path, beside: bool = False) -> None:
        self.root, self._beside = root, beside
        self._root_name = root.resolve().name
        self.moved: list[str] = []

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files, parent = audio_files(self.root), self.root.resolve().parent
        if self._beside and not files and TABLE_FOLDER.fullmatch(self._root_name):
            neighbours = [entry.name for entry in parent.glob("*/") if AUDIO_FOLDER.search(entry.name)]
            files = [file for name in sorted(neighbours) for file in audio_files(self.root / ".." / name)]
        by_name = defaultdict(list)
        for file in sorted(files, key=lambda file: len(file.parts)):
            by_name[_parts(file.name)[-1]].append(file.relative_to(self.root).as_posix())
        return by_name

    def _matches(self, path: str) -> list[str]:
        """Those that end as `path` does. One from another machine need only share most of its end."""
        wanted, foreign, fitting = _parts(path), PureWindowsPath(path).root, {}
        for file in self._by_name.get(wanted[-1] if wanted else "", ()):
            own = (*_parts(self._root_name), *_parts(file))  # A table may count its paths from just above the root.
            count = sum(takewhile(bool, map(str.__eq__, reversed(own), reversed(wanted))))
            if foreign or count in (len(own), len(wanted)):
                fitting[file] = count
        found = [file for file, count in fitting.items() if count == max(fitting.values())]
        return [file for file in found if file.endswith(PurePosixPath(path).name)] or found

    def __call__(self, written: str) -> str:
        path = written.replace("\\", "/")
        if os.path.isfile(self.root / path) or not (found := self._matches(path)):  # noqa: PTH113 (never raises)
            return path
        if not all(filecmp.cmp(self.root / found[0], self.root / other, shallow=False) for other in found[1:]):
            raise ZooError(f"{written} could be {examples(found, 3, ' or ')}. Write its folder, or set data.audio")
        self.moved.append(f"{written} is {found[0]}")
        return found[0]
