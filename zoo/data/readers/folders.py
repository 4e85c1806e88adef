"""What the folders above a file say of it: its class, its split and its fold."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from zoo.data.clips import SPLITS, Clip, fold_named
from zoo.data.readers.cells import words
from zoo.data.readers.labels import classes_of
from zoo.data.readers.loaded import Loaded
from zoo.errors import ZooError, examples, finding

Folders = tuple[str, ...]
SPLIT_WORD = re.compile(rf"(?:^| )({'|'.join(sorted(SPLITS, key=len, reverse=True))})(?=$| |set|data|\d)")


def _splits_among(names: set[str], parents: set[str]) -> dict[str, str]:
    """Names that differ in nothing but a split's word, such as `train_set` and `test_set`.

    Such a word may also be a class, as in `train` or `valid`. Alone it names a split only among the `parents`, which
    hold further folders.
    """
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if word := SPLIT_WORD.search(words(name)):
            alike[SPLIT_WORD.sub("", words(name), count=1).strip()][name] = SPLITS[word[1]]
    found = {name: split for splits in alike.values() for name, split in splits.items()}
    if any(len(set(splits.values())) > 1 for splits in alike.values()):
        return found  # Such as `test-other` beside `train-clean` and `test-clean`.
    return {name: split for name, split in alike[""].items() if split != "train" and name in parents}


def with_splits(clips: Sequence[Clip]) -> tuple[list[Clip], list[Folders]]:
    """The clips with any split and fold that they lack and their paths give, and each one's other folders."""
    places = [PurePosixPath(clip.path).parts[:-1] for clip in clips]
    at_depth = defaultdict(set)
    for folders, clip in zip(places, clips, strict=True):
        for depth, name in enumerate(folders):
            if name not in clip.labels:
                at_depth[depth].add(name)
    parents = {name for folders in places for name in folders[:-1]}
    # A folder that every file is in, such as an archive's, tells nothing.
    splits = {depth: _splits_among(names, parents) if len(names) > 1 else {} for depth, names in at_depth.items()}
    placed, others = [], []
    for folders, clip in zip(places, clips, strict=True):
        fold, split, rest = None, None, []
        for depth, name in enumerate(folders):
            fold, split = fold_named(name) or fold, splits.get(depth, {}).get(name, split)
            rest += [name] * (not fold_named(name) and name not in splits.get(depth, {}))
        placed.append(replace(clip, fold=clip.fold or fold, split=clip.split or split))
        others.append(tuple(rest))
    return placed, others


def _check_level(places: list[Folders]) -> None:
    """With `site_a/dog` and `site_b/dog`, the classes could be on either level."""
    inside: dict[str, set[str]] = defaultdict(set)
    for folders in places:
        inside[folders[0]].update(folders[1:2])
    shared = set.intersection(*inside.values()) if len(inside) > 1 else set()
    if len({re.sub(r"\d+", "", name) for name in shared}) > 1:
        raise ZooError(
            f"The folders {examples(sorted(inside), 3, ', ')} each hold {examples(sorted(shared), 3, ', ')}, so either "
            "could be the classes. Set data.class_level to 1 for the outer ones, or 2 for the inner. If the outer "
            "ones are a split, name them train and test."
        )


def label_by_folder(loaded: Loaded, level: int | None, separator: str | None) -> None:
    """`level` counts the folders that are neither splits, folds nor common to all files."""
    clips, places = with_splits(loaded.clips)
    while all(len(folders) > 1 for folders in places if folders) and len({f[0] for f in places if f}) == 1:
        places = [folders[1:] for folders in places]
    if level is None:
        _check_level([folders for folders in places if folders])
    index = (level or 1) - 1
    classes, warnings = classes_of((folders[index] for folders in places if len(folders) > index), separator)
    present = {name for names in classes.values() for name in names}
    negatives = sorted(
        name for name in present if name.startswith("-") and name[1:] in present and not name[1:].isdigit()
    )
    loaded.clips = []
    for clip, folders in zip(clips, places, strict=True):
        if len(folders) > index:
            loaded.clips.append(replace(clip, labels=tuple(c for c in classes[folders[index]] if c not in negatives)))
        else:
            loaded.problems.append(f"{clip}: it is not in a class's folder")
    spare = sorted({"/".join(folders) for folders in places if len(folders) > 1})
    loaded.warnings += warnings + finding("Folders that hold clips without a sound, and are no class", negatives)
    if not any(clip.group for clip in clips):
        kind = 'Folders within or above the classes, which data.group_from="([^/]+)/[^/]+$" or the like makes groups'
        loaded.warnings += finding(kind, spare, 3)
