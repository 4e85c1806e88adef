"""A user's own audio: a folder for each class, or a table."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.audio.sources import audio_files, is_litter
from zoo.data.audit import EXAMPLES, examples
from zoo.data.clips import SPLITS, Clip, Dataset, LetterCase
from zoo.data.columns import Columns, clips_from_rows
from zoo.data.table import TABLE_SUFFIXES, read_table
from zoo.errors import ZooError

FOLD_FOLDER = re.compile(r"fold[ _-]?(\d+)", re.IGNORECASE)


def files(
    *,
    path: str,
    columns: Columns | None = None,
    multi_label: bool = False,
    skip_bad: bool = False,
    letter_case: LetterCase = "refuse",
) -> Dataset:
    place = Path(path).expanduser()
    if place.is_dir():
        root, (clips, problems) = place, _from_folders(place)
        used = {Path(clip.path).parts[0] for clip in clips}
        empty = [f.name for f in sorted(place.iterdir()) if f.is_dir() and f.name not in used and not is_litter(f.name)]
        warnings = [f"Folders with no audio ({len(empty)}).{EXAMPLES}{examples(empty)}."] if empty else []
    elif place.is_file():
        root, (rows, warnings) = place.parent, read_table(place, columns or {})
        clips, problems = clips_from_rows(rows, root)
    else:
        raise ZooError(f"There is no folder or table at {place}.")
    options: dict[str, Any] = {"multi_label": multi_label, "skip_bad": skip_bad, "letter_case": letter_case}
    return Dataset(place.resolve().name, root, clips, warnings=warnings, problems=problems, **options)


def _from_folders(root: Path) -> tuple[list[Clip], list[str]]:
    found = [file.relative_to(root) for file in audio_files(root)]
    if not found:
        raise ZooError(f"{root} holds no audio files.")
    # Archives often wrap everything in one more folder, which names no class.
    wrappers = 0
    while all(len(f.parts) > wrappers + 2 and f.parts[wrappers] == found[0].parts[wrappers] for f in found):
        wrappers += 1
    clips, problems = [], []
    for file, (label, fold, split) in zip(found, _meanings([f.parts[wrappers:-1] for f in found]), strict=True):
        if label:
            clips.append(Clip(file.as_posix(), (unicodedata.normalize("NFC", label),), fold, split))
        else:
            problems.append(f"{file.as_posix()}: it is not in a class's folder")
    inside = {
        f.parts[wrappers + 1] for f in found if len(f.parts) > wrappers + 2 and f.parts[wrappers].lower() == "train"
    }
    if len(inside) > 1 and any(clip.labels[0].lower() == "train" and not clip.split for clip in clips):
        raise ZooError(
            f"In {root}, 'train' has folders inside, and no 'test' or 'validation' beside it. If it is a split, "
            "give the others those names. If it is a class, rename it."
        )
    if len({clip.labels for clip in clips}) < 2:
        tables = [t for t in sorted(root.rglob("*")) if t.suffix.lower() in TABLE_SUFFIXES and not is_litter(t.name)]
        raise ZooError(
            f"{root} does not have a folder for each of two or more classes (folders such as fold1, train and test "
            f"are not class names). Sort the clips into class folders, or give a table of paths and labels"
            f"{f', perhaps {tables[0]}' if tables else ''}."
        )
    return clips, problems


def _meanings(places: list[tuple[str, ...]]) -> Iterator[tuple[str | None, str | None, str | None]]:
    """The label, fold and split that each file's folders give it."""
    # A train is also a sound: the word names a split only at a depth that has a test or validation folder too.
    split_depths = {
        depth
        for folders in places
        for depth, name in enumerate(folders)
        if SPLITS.get(name.lower(), "train") != "train"
    }
    for folders in places:
        label = fold = split = None
        for depth, name in enumerate(folders):
            if numbered := FOLD_FOLDER.fullmatch(name):
                fold = str(int(numbered[1]))
            elif depth in split_depths and name.lower() in SPLITS:
                split = SPLITS[name.lower()]
            else:
                label = label or name
        yield label, fold, split
