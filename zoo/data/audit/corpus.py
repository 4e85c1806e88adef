"""Everything that is wrong with a dataset, found before any training and told at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.audio.frames import FRAME_S
from zoo.audio.sources import Segment, Source
from zoo.data.audit.probe import CHANGED, AudioInfo
from zoo.data.audit.scan import Scan, Scratch
from zoo.data.audit.shortcuts import shortcuts
from zoo.data.clips import Clip, Dataset
from zoo.data.groups.inference import Groups, find_groups
from zoo.data.identity import joined_spans, merged
from zoo.errors import AudioError, Finding, ZooError, examples, finding
from zoo.store.digest import digest, file_digest, stamp_of

RARE_BELOW = 5
MAX_CLASSES = 2_000
LISTED_PROBLEMS = 200
OVERRUN_S = 0.05  # Times are rounded, and codecs trim a little.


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

    @cached_property
    def judged_s(self) -> float:
        """The time that the labels speak for."""
        total = 0.0
        for clip, seconds in zip(self.dataset.clips, self.seconds.tolist(), strict=True):
            if not clip.is_fully_judged:
                seconds = min(seconds, clip.judged(self.dataset.labels, seconds, FRAME_S).any(axis=1).sum() * FRAME_S)
            total += seconds
        return total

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
        clips = [
            (c.path, c.labels, c.fold, c.split, c.group, c.start, c.end, c.events, c.reviewed, c.unsure)
            for c in self.dataset.clips
        ]
        return digest(
            clips,
            [info.digest for info in self.audio_info],
            self.dataset.multi_label,
            self.group_ids.tolist(),
            self.dataset.tolerance_s,
        )


def _repeats(keys: Iterable[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            rows[key].append(row)
    return [same for same in rows.values() if len(same) > 1]


def _within_length(clip: Clip, seconds: float) -> tuple[Clip, str, str]:
    """The recording with its events cut at its end; a problem if any starts after that; and a doubt if any was cut."""
    seconds += clip.start or 0
    if late := [event for event in clip.events if event.start >= seconds]:
        advice = "Are the times in seconds, and counted from this file's start?"
        return clip, f"it ends at {seconds:.2f} s, before its {late[0].label} at {late[0].start:g} s. {advice}", ""
    if clip.reviewed and clip.reviewed[0][0] >= seconds:
        return clip, f"it ends at {seconds:.2f} s, before its first row at {clip.reviewed[0][0]:g} s", ""
    if (last := max((event.end for event in clip.events), default=0)) <= seconds:
        return clip, "", ""
    doubt = f"{clip} ends at {seconds:.2f} s, not {last:g} s" if last > seconds + OVERRUN_S else ""
    return replace(clip, events=clip.between(0, seconds)), "", doubt


def _has_background(clip: Clip) -> bool:
    return clip.reviewed is None or clip.reviewed != joined_spans(event[:2] for event in clip.events)


def _copies_joined(dataset: Dataset, known: list[AudioInfo]) -> tuple[Dataset, list[AudioInfo]]:
    """Copies of a recording are that recording, or what one of them marks would be background in the other."""
    places = [(clip.fold, clip.split, clip.group) for clip in dataset.clips]  # Where these differ, it is a leak.
    keys = [
        clip.path if info.silent else (info.digest, own)
        for clip, info, own in zip(dataset.clips, known, places, strict=True)
    ]
    if not (copies := _repeats(keys)):
        return dataset, known
    info_of, joined = {clip.path: info for clip, info in zip(dataset.clips, known, strict=True)}, merged(dataset, keys)
    names = [examples([dataset.clips[row].path for row in rows], 3, " = ") for rows in copies]
    joined.warnings += finding("Copies of a recording, which count once with all their labels", names)
    return joined, [info_of[clip.path] for clip in joined.clips]


def audit(dataset: Dataset, started: Scan | None = None, training: bool = True) -> Corpus:
    """The usable clips, with warnings added to the dataset. Unusable ones are an error unless it says to skip them."""
    if len(dataset.labels) > MAX_CLASSES:
        raise ZooError(f"{dataset.name} has {len(dataset.labels):,} classes, and the limit is {MAX_CLASSES:,}.")
    scan = started or Scan(dataset)
    seen, cut = list[tuple[Clip, AudioInfo | str]](), []
    for clip, info in zip(dataset.clips, scan.results(), strict=True):
        clip, late, doubt = _within_length(clip, info.seconds) if isinstance(info, AudioInfo) else (clip, "", "")
        seen.append((clip, late or info))
        if doubt:
            cut.append(doubt)
    problems = dataset.problems + [f"{clip}: {info}" for clip, info in seen if isinstance(info, str)]
    usable = replace(dataset, clips=[clip for clip, info in seen if isinstance(info, AudioInfo)], problems=[])
    known = [info for _, info in seen if isinstance(info, AudioInfo)]
    if usable.task == "detect":
        usable, known = _copies_joined(usable, known)
    usable.warnings = [*usable.warnings, *_doubts(usable, known)]
    usable.warnings += finding("Events that run past the end of their recording, and are cut there", cut, 3)
    if faults := _faults(dataset, problems):
        raise ZooError("\n".join([*faults, *(f"Also: {warning}" for warning in usable.warnings)]))
    usable.warnings += finding("Unusable clips were skipped", problems)
    if not (training or usable.clips):
        raise ZooError(f"{dataset.name} has no usable audio.")
    if training and usable.task == "detect" and not usable.labels:
        raise ZooError(f"{dataset.name} has no events to learn from.")
    if training and usable.task == "detect" and not any(map(_has_background, usable.clips)):
        raise ZooError(
            f"All the judged time of {dataset.name} is events, so a detector cannot learn what is none. Reject some "
            "rows too, or add recordings that are labelled whole."
        )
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


def _doubts(dataset: Dataset, known: Sequence[AudioInfo]) -> list[Finding]:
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
