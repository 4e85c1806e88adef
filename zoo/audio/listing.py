"""What a folder holds: its audio, and all the rest."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zoo.errors import Finding, ZooError, finding

_SUFFIXES = """wav wave bwf rf64 w64 flac ogg oga opus spx mp3 mp2 mpga m4a m4b m4r aac aif aiff aifc au snd caf sph
nist mka weba wma amr awb 3ga 3gp 3gpp 3g2 wv ape tta ac3 eac3 dts voc mp4 m4v mov mkv webm avi wmv asf ogv mpg mpeg
mts m2ts flv"""
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
JUNK_FILES = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "system volume information"}


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def is_junk(name: str) -> bool:
    """What operating systems, archivers and other programs leave among a user's files."""
    return name.startswith((".", "~$")) or name.lower() in JUNK_FILES


@dataclass
class Listing:
    """Each is sorted. `others` also has hidden audio, and folders that cannot be read."""

    audio: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def list_folder(folder: Path) -> Listing:
    """Every file below `folder`, apart from junk files. Linked folders are followed, unless they lead back up."""
    found = Listing()
    walk = os.walk(folder, onerror=lambda error: found.others.append(Path(error.filename)), followlinks=True)
    for parent, folders, files in walk:
        here = Path(parent)
        above = {place.resolve() for place in (here, *here.parents)} if folders else set()
        hidden = [here / name for name in folders if name.startswith(".") and name != ".git"]
        found.others += [place for place in hidden if any(map(is_audio, place.glob("[!.]*")))]
        folders[:] = [name for name in folders if not is_junk(name) and (here / name).resolve() not in above]
        for path in (here / name for name in files):
            if not is_junk(path.name):
                (found.audio if is_audio(path) else found.others).append(path)
            elif is_audio(path) and not path.name.startswith("._"):
                found.others.append(path)
    return Listing(sorted(found.audio), sorted(found.others))


def audio_files(folder: Path) -> list[Path]:
    return list_folder(folder).audio


def unused(files: Sequence[Path], root: Path, kind: str = "Files that are not used") -> list[Finding]:
    """A warning that counts `files` by suffix and names some of each, or none."""
    suffixes = Counter(file.suffix.lower() for file in files)
    counts = ", ".join(f"{count:,} {suffix or 'with no suffix'}" for suffix, count in suffixes.most_common(10))
    varied = dict.fromkeys([*{file.suffix.lower(): file for file in reversed(files)}.values(), *files])
    return finding(f"{kind}: {counts}", [Path(os.path.relpath(file, root)).as_posix() for file in varied])


def expanded(audio: Sequence[str], warn: Callable[[Finding], None]) -> list[str]:
    """The paths as given, with each folder replaced by the audio files below it."""
    paths: list[str] = []
    for name in audio:
        inside = list_folder(Path(name)) if Path(name).is_dir() else Listing()
        for warning in unused(inside.others, Path()):
            warn(warning)
        if Path(name).is_dir() and not inside.audio:
            raise ZooError(f"{name} holds no audio files.")
        paths += list(map(str, inside.audio)) or [name]
    return paths
