"""Finding the file that a table names, which may lack its folder or its suffix."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from zoo.audio.listing import AUDIO_SUFFIXES, audio_files
from zoo.data.readers.label_studio import before_upload
from zoo.errors import ZooError, examples

AUDIO_FOLDER = re.compile(r"audio|wav|clips|sounds|recordings", re.IGNORECASE)
TABLE_FOLDER = re.compile(
    r"(.*[\W_])?(meta(data)?|labels?|annotations?|ground.?truth|setup|csvs?|tables?|selections?|textgrids?)",
    re.IGNORECASE,
)
Parts = tuple[str, ...]


def comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _parts(path: str) -> Parts:
    """Without what differs between copies: letter case, the spelling of accents and spaces, and the format."""
    name = comparable(path)
    stem, dot, suffix = name.rpartition(".")
    parts = (stem if dot + suffix.strip() in AUDIO_SUFFIXES else name).split("/")
    return tuple(part.strip().replace(" ", "_") for part in parts if part not in ("", "."))


class Locator:
    """A path that leads to a file from `root` is taken as it is. Any other is looked for at any depth below it.

    With `beside`, a table in a folder such as `meta` may have its audio in a neighbouring folder such as `../audio`,
    and a table that a command wrote may have paths from the working folder.
    """

    def __init__(self, root: Path, beside: bool = False) -> None:
        self.root, self._beside = root, beside
        self._root_name = root.resolve().name
        self.moved: list[str] = []

    @cached_property
    def _by_ending(self) -> dict[Parts, list[str]]:
        """Each file under its name, its name and folder, and so on. A table may count from just above the root."""
        files, parent = audio_files(self.root), self.root.resolve().parent
        if self._beside and not files and TABLE_FOLDER.fullmatch(self._root_name):
            neighbours = [entry.name for entry in parent.glob("*/") if AUDIO_FOLDER.search(entry.name)]
            files = [file for name in sorted(neighbours) for file in audio_files(self.root / ".." / name)]
        by_ending = defaultdict(list)
        for file in sorted(files, key=lambda file: len(file.parts)):
            path = file.relative_to(self.root).as_posix()
            parts = "", *_parts(self._root_name), *_parts(path)  # The first marks an ending that is the whole path.
            for first in range(len(parts)):
                by_ending[parts[first:]].append(path)
        return by_ending

    @cached_property
    def _folders(self) -> set[str]:
        return {ending[0] for ending in self._by_ending if len(ending) > 1 and not AUDIO_FOLDER.search(ending[0])}

    def _matches(self, path: str) -> list[str]:
        """Those that end as `path` does. One from another machine need only share some of its end."""
        wanted = _parts(path)
        first = next((first for first in range(len(wanted)) if wanted[first:] in self._by_ending), None)
        if first is None:
            return []
        found = self._by_ending[wanted[first:]] if first == 0 else self._by_ending.get(("", *wanted[first:]), [])
        # A folder that is here, and lacks the file, is another site than the one that has it.
        if not found and PureWindowsPath(path).root and wanted[first - 1] not in self._folders:
            found = self._by_ending[wanted[first:]]
        return [file for file in found if file.endswith(PurePosixPath(path).name)] or found

    def _find(self, written: str) -> str:
        path = written.replace("\\", "/")
        for spelling in (path, path.strip()):
            if os.path.isfile(os.path.join(self.root, spelling)):  # noqa: PTH113, PTH118 (quick, and never raises)
                return spelling
        if found := self._matches(path) or self._matches(before_upload(path)):
            if not all(filecmp.cmp(self.root / found[0], self.root / other, shallow=False) for other in found[1:]):
                raise ZooError(f"{written} could be {examples(found, 3, ' or ')}. Write its folder, or set data.audio")
        elif self._beside and os.path.isfile(path):  # noqa: PTH113
            found = [Path(path).absolute().as_posix()]
        else:
            return path.strip()
        self.moved.append(f"{written} is {found[0]}")
        return found[0]

    def locate(self, names: Iterable[str]) -> dict[str, str | ZooError]:
        """For each name, its path from the root, or why that is in doubt. Files of two folders are never one file."""
        located, named = dict[str, str | ZooError](), defaultdict[str, list[str]](list)
        for name in dict.fromkeys(names):
            try:
                located[name] = path = self._find(name)
                if path != name:
                    named[path].append(name)
            except ZooError as error:
                located[name] = error
        for path, own in named.items():
            folders = {name: parts[-2] for name in own if len(parts := _parts(name.replace("\\", "/"))) > 1}
            if len(set(folders.values())) > 1:
                here = (*_parts(self._root_name), *_parts(path))[-2:-1]
                doubt = ZooError(f"{examples(list(folders), 3, ' and ')} cannot all be {path}")
                located |= {name: doubt for name, folder in folders.items() if (folder,) != here}
        return located
