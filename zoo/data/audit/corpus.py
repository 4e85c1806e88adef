"""Everything that is wrong with a dataset, found before any training and told at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.audio.sources import Segment, Source
from zoo.data.audit.probe import CHANGED, AudioInfo
from zoo.data.audit.scan import Scan, Scratch
from zoo.data.audit.shortcuts import shortcuts
from zoo.data.clips import Clip, Dataset
from zoo.data.groups.inference import Groups, find_groups
from zoo.data.readers.events import within_length
from zoo.errors import AudioError, ZooError, examples, finding
from zoo.store.digest import digest, file_digest, stamp_of

RARE_BELOW = 5
MAX_CLASSES = 10_000
LISTED_PROBLEMS = 200


@dataclass
class Corpus:
    """A dataset whose every clip is usable, with what the scan learnt of each."""

    dataset: Dataset
    audio_info: Sequence[AudioInfo]
    scratch: Scratch
    groups: Groups

    def source(self, row: int) -> Source:
        return self.scratch.source(self.dataset.segment(self.dataset.clips[row]))

    def rows_within(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Its own rows that come from these of the corpus that it was made of."""
        return rows

    def check_unchanged(self, row: int, source: Source) -> None:
        """After `source` has been read: features and results are stored under what the scan saw of its file."""
        known = self.audio_info[row]
        if (
            isinstance(source, Segment)
            and stamp_of(source.path) != known.stamp
            and file_digest(source.path) != known.file
        ):
            raise AudioError(f"{source}: {CHANGED}.")

    @cached_property
    def seconds(self) -> NDArray[np.float64]:
        return np.array([info.seconds for info in self.audio_info])

    @property
    def group_ids(self) -> NDArray[np.intp]:
        return self.groups.numbers

    @cached_property
    def group_names(self) -> list[str]:
        """Each clip's given group, or else the file of the first clip in its inferred one."""
        firsts: dict[int, str] = {}
        pairs = zip(self.dataset.clips, self.group_ids.tolist(), strict=True)
        return [clip.group or firsts.setdefault(number, clip.path) for clip, number in pairs]

    @cached_property
    def digest(self) -> str:
        clips = [(c.path, c.labels, c.fold, c.split, c.group, c.start, c.end, c.events) for c in self.dataset.clips]
        return digest(
            clips, [info.digest for info in self.audio_info], self.dataset.multi_label, self.group_ids.tolist()
        )


def _repeats(keys: Iterable[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            rows[key].append(row)
    return [same for same in rows.values() if len(same) > 1]


def audit(dataset: Dataset, started: Scan | None = None, training: bool = True) -> Corpus:
    """The usable clips, with warnings added to the dataset. Unusable ones are an error unless it says to skip them."""
    if len(dataset.labels) > MAX_CLASSES:
        raise ZooError(f"{dataset.name} has {len(dataset.labels):,} classes, and the limit is {MAX_CLASSES:,}.")
    scan = started or Scan(dataset)
    seen, cut = list[tuple[Clip, AudioInfo | str]](), []
    for clip, info in zip(dataset.clips, scan.results(), strict=True):
        clip, late, doubt = within_length(clip, info.seconds) if isinstance(info, AudioInfo) else (clip, "", "")
        seen.append((clip, late or info))
        cut += [doubt] * bool(doubt)
    problems = dataset.problems + [f"{clip}: {info}" for clip, info in seen if isinstance(info, str)]
    usable = replace(dataset, clips=[clip for clip, info in seen if isinstance(info, AudioInfo)], problems=[])
    known = [info for _, info in seen if isinstance(info, AudioInfo)]
    usable.warnings = [*dataset.warnings, *_doubts(usable, known)]
    usable.warnings += finding("Events that run past the end of their recording, and are cut there", cut, 3)
    if faults := _faults(dataset, problems):
        raise ZooError("\n".join([*faults, *(f"Also: {warning}" for warning in usable.warnings)]))
    usable.warnings += finding("Unusable clips were skipped", problems)
    if not (training or usable.clips):
        raise ZooError(f"{dataset.name} has no usable audio.")
    if training and usable.task == "detect" and not usable.labels:
        raise ZooError(f"{dataset.name} has no events to learn from.")
    if training and len(usable.labels) < (1 if usable.multi_label else 2):
        raise ZooError(f"Classifying needs two classes or more, and {dataset.name} has {len(usable.labels)}.")
    corpus = Corpus(usable, known, scan.scratch, find_groups(usable, known))
    usable.warnings += corpus.groups.warnings + (shortcuts(usable, known) if training and not dataset.curated else [])
    return corpus


def _faults(dataset: Dataset, problems: list[str]) -> list[str]:
    faults = []
    if problems and not dataset.skip_bad:
        listed = examples(problems, LISTED_PROBLEMS, "\n  ")
        advice = "Mend or remove them. For your own data, data.skip_bad=true runs without them."
        faults.append(f"{dataset.name} has clips that cannot be used ({len(problems):,}):\n  {listed}\n{advice}")
    if dataset.labels == ["0", "1"] and dataset.multi_label and dataset.targets.all(axis=1).mean() > 0.5:
        faults.append("The labels look like lists of 0 and 1, a place for each class. List the classes' names instead.")
    twins = [" and ".join(dataset.labels[i] for i in same) for same in _repeats(map(str.casefold, dataset.labels))]
    if twins and dataset.letter_case == "refuse":
        advice = "Set data.letter_case=merge if they are one class, or keep if they are not."
        faults.append(f"Some labels differ only in letter case: {examples(twins)}. {advice}")
    return faults


def _doubts(dataset: Dataset, known: Sequence[AudioInfo]) -> list[str]:
    audio = [None if info.silent else info.digest for info in known]
    copies = [[dataset.clips[row] for row in rows] for rows in _repeats(audio)]
    counts, unit = dataset.counts, "events" if any(clip.events for clip in dataset.clips) else "clips"
    grouped = any(clip.group for clip in dataset.clips)
    findings: dict[str, Sequence[Any]] = {
        "Clips with no group, where others have one, so that they may leak into those": [
            clip for clip in dataset.clips if clip.group is None and grouped
        ],
        "Classes that every clip has, so that their scores mean nothing": [
            label for label, count in counts.items() if count == len(dataset.clips) and unit == "clips"
        ],
        "Clips that may not be read whole": [
            f"{c}: {f.warning}" for c, f in zip(dataset.clips, known, strict=True) if f.warning
        ],
        "Silent clips": [clip for clip, info in zip(dataset.clips, known, strict=True) if info.silent],
        "Duplicates, with identical audio": [
            examples(same, 3, " = ") for same in copies if len({frozenset(c.labels) for c in same}) == 1
        ],
        "Conflicting labels on identical audio; if both are true, write them as dog|car": [
            examples([f"{c} is {'|'.join(c.labels)}" for c in same], 3, ", ")
            for same in copies
            if len({frozenset(c.labels) for c in same}) > 1
        ],
        f"Rare classes, with under {RARE_BELOW} {unit} and so unreliable scores": [
            f"{label} has {count}" for label, count in counts.items() if count < RARE_BELOW
        ],
    }
    return [warning for kind, found in findings.items() for warning in finding(kind, found)]
