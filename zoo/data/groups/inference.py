"""Which clips are related, and so must stay on one side of a split."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from zoo.audio.copies import find_copies
from zoo.data.audit.probe import AudioInfo
from zoo.data.clips import Dataset
from zoo.data.groups.clustering import Numbers, members, numbered
from zoo.data.groups.similarity import similar
from zoo.errors import Finding, finding
from zoo.store.atomic import DAMAGED_ARRAYS, write_arrays
from zoo.store.digest import digest, package_digest
from zoo.store.places import cache_dir

GroupOrigin = Literal["given", "inferred", "none"]
# A group with over this share of a class, or all but one clip, leaves too little of it to learn from.
WHOLE_CLASS = 0.9


@dataclass
class Groups:
    """Each array has a number for each clip, which is equal for related clips.

    `numbers` serves splits, inner folds and intervals, where joining strangers does little harm. A split is said to
    leak on surer grounds: `proven`, which is a given group, a file or shared audio, and `likely`, which adds clips that
    sound very much alike.
    """

    origin: GroupOrigin
    numbers: Numbers
    proven: Numbers
    likely: Numbers
    warnings: list[Finding] = field(default_factory=list)


def _connected(*ties: Sequence[Hashable] | Numbers) -> Numbers:
    """Numbers, in order of appearance, for the clips that a chain of equal keys joins. None binds nothing."""
    parents = list(range(len(ties[0])))  # SciPy's would cost a short run a twentieth of its time, to import.

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for keys in ties:
        seen: dict[Hashable, int] = {}
        for row, key in enumerate(keys):
            if key is not None:
                low, high = sorted((root(row), root(seen.setdefault(key, row))))
                parents[high] = low
    return numbered(np.array(list(map(root, range(len(parents))))))


def _in_one_group(dataset: Dataset, numbers: Numbers) -> list[int]:
    """The classes that would be all but absent from training when their one large group is tested."""
    rows, classes = np.nonzero(dataset.targets)
    sizes = (np.unique(numbers[rows[own]], return_counts=True)[1] for own in members(classes) if len(own))
    return [i for i, size in enumerate(sizes) if size.max() > max(1, min(WHOLE_CLASS * size.sum(), size.sum() - 2))]


def _remembered(search: Callable[[], Any], *inputs: Any) -> Any:
    """Its array of numbers, which the cache keeps for the next run on the same `inputs`."""
    path = cache_dir() / "groups" / f"{digest(package_digest('audio', 'data/groups'), *inputs)}.npz"
    with suppress(*DAMAGED_ARRAYS), path.open("rb") as file, np.load(file) as stored:
        return stored["numbers"]
    numbers = np.array(search())
    with suppress(OSError):
        write_arrays(path, {"numbers": numbers})
    return numbers


def _similar(dataset: Dataset, info: Sequence[AudioInfo], proven: Numbers) -> tuple[Numbers, Numbers]:
    """Among the clips that have no group."""
    rows = [row for row, clip in enumerate(dataset.clips) if clip.group is None and not info[row].silent]
    if len(rows) < 2:
        return proven, proven
    # Ties and blocks follow the order of the rows, so that is taken from their content.
    rows.sort(key=lambda row: (info[row].digest, sorted(dataset.clips[row].labels)))
    spectra = [one.spectrum for row in rows if (one := info[row].fingerprint)]
    given = _connected(proven[rows]), dataset.targets[rows], dataset.multi_label
    labelled = [(info[row].digest, dataset.clips[row].labels) for row in rows]
    joined = _remembered(
        lambda: similar(np.stack(spectra), *given), labelled, given[0].tolist(), given[2], dataset.task
    )
    found = (dict(zip(rows, own.tolist(), strict=True)) for own in joined)
    likely, possible = (_connected(proven, list(map(own.get, range(len(proven))))) for own in found)
    return likely, possible


def find_groups(dataset: Dataset, info: Sequence[AudioInfo]) -> Groups:
    clips, given = dataset.clips, all(clip.group for clip in dataset.clips)
    cut_files = {one.file for clip, one in zip(clips, info, strict=True) if clip.start or clip.end}
    known = _connected(
        [clip.group for clip in clips],
        [clip.path for clip in clips],
        [one.file if one.file in cut_files else None for one in info],
        # Silence is identical everywhere, and is no evidence of a common source.
        [None if one.silent else one.digest for one in info],
    )
    if not dataset.searched:
        return Groups("given" if any(clip.group for clip in clips) or dataset.curated else "none", known, known, known)
    peaks = [one.fingerprint.peaks for one in info if one.fingerprint]
    copies = _remembered(partial(find_copies, peaks), [one.digest for one in info], dataset.task)
    proven = _connected(known, copies)
    likely, numbers = (proven, proven) if given else _similar(dataset, info, proven)
    groups = Groups("given" if given else "inferred", numbers, proven, likely)
    if given:
        across = [rows for rows in members(numbered(copies)) if len(set(known[rows])) > 1]
        pairs = [f"{clips[rows[0]]} and {clips[rows[known[rows] != known[rows[0]]][0]]}" for rows in across]
        groups.warnings += finding("Clips of different groups that share audio, and so are kept together", pairs)
    # A class that sounds alike throughout is one recording, or else a uniform sound. It can be tested only in parts.
    uniform = sorted(set(_in_one_group(dataset, numbers)) - set(_in_one_group(dataset, known)))
    for surer in (likely, proven, known) if uniform else ():
        still = [i for i in _in_one_group(dataset, groups.numbers) if i in uniform]
        loosened = np.isin(surer, surer[dataset.targets[:, still].any(axis=1)])
        groups.numbers = _connected(np.where(loosened, -1 - surer, groups.numbers))
    kind = "Classes whose clips all seem to come from one source, so that they score too high if they do"
    groups.warnings += finding(kind, [dataset.labels[i] for i in uniform])
    return groups


def found_apart(groups: Groups, dataset: Dataset, info: Sequence[AudioInfo], parts: Numbers) -> Groups:
    """With `numbers` inferred in each of the `parts` alone, so that held-out clips do not shape the inner folds."""
    numbers = np.zeros(len(parts), np.intp)
    for rows in members(parts):
        own = replace(dataset, clips=[dataset.clips[row] for row in rows])
        numbers[rows] = rows[0] * len(parts) + find_groups(own, [info[row] for row in rows]).numbers
    return replace(groups, numbers=_connected(numbers, [clip.group for clip in dataset.clips]))
