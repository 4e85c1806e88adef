"""Everything that is wrong with a dataset, found before any training and told at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.audio.sources import Source
from zoo.data.clips import Dataset
from zoo.data.scan import Facts, Scan, Scratch
from zoo.errors import ZooError
from zoo.store.digest import digest

RARE_BELOW = 5
MAX_CLASSES = 10_000
LISTED_PROBLEMS, LISTED_EXAMPLES = 200, 5
EXAMPLES = " See: "  # Parts a warning's finding from the files that it names.


@dataclass
class Corpus:
    """A dataset whose every clip is usable, with what the scan learnt of each."""

    dataset: Dataset
    facts: Sequence[Facts]
    scratch: Scratch

    def source(self, row: int) -> Source:
        return self.scratch.source(self.dataset.segment(self.dataset.clips[row]))

    @cached_property
    def seconds(self) -> NDArray[np.float64]:
        return np.array([facts.seconds for facts in self.facts])

    @cached_property
    def ties(self) -> dict[str, list[Hashable]]:
        """For each way in which clips belong together, a key a clip; None binds nothing."""
        clips = self.dataset.clips
        return {
            "group": [clip.group for clip in clips],
            "file": [self.dataset.segment(clip).path for clip in clips],
            "copied file": [f.file if c.start or c.end else None for c, f in zip(clips, self.facts, strict=True)],
            # Silence is identical everywhere, and is no evidence of a common source.
            "audio": [None if facts.silent else facts.digest for facts in self.facts],
        }

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """A number a clip, equal for any two that a chain of ties joins."""
        from scipy.cluster.hierarchy import DisjointSet

        joined = DisjointSet(range(len(self.facts)))
        for keys in self.ties.values():
            for first, *others in _repeats(keys):
                for other in others:
                    joined.merge(first, other)
        numbers: dict[int, int] = {}
        return np.array([numbers.setdefault(joined[row], len(numbers)) for row in range(len(self.facts))])

    @cached_property
    def digest(self) -> str:
        clips = [(c.path, c.labels, c.fold, c.split, c.group, c.start, c.end) for c in self.dataset.clips]
        return digest(clips, [facts.digest for facts in self.facts], self.dataset.multi_label)


def _repeats(keys: Iterable[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            rows[key].append(row)
    return [same for same in rows.values() if len(same) > 1]


def examples(items: Sequence[Any], most: int = LISTED_EXAMPLES, separator: str = "; ") -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*map(str, items[:most]), *more])


def audit(dataset: Dataset, started: Scan | None = None) -> Corpus:
    """The usable clips, with warnings added to the dataset. Unusable ones are an error unless it says to skip them."""
    if len(dataset.labels) > MAX_CLASSES:
        raise ZooError(f"{dataset.name} has {len(dataset.labels):,} classes, and the limit is {MAX_CLASSES:,}.")
    scan = started or Scan(dataset)
    seen = list(zip(dataset.clips, scan.results(), strict=True))
    problems = dataset.problems + [f"{clip}: {facts}" for clip, facts in seen if isinstance(facts, str)]
    usable = replace(dataset, clips=[clip for clip, facts in seen if isinstance(facts, Facts)], problems=[])
    corpus = Corpus(usable, [facts for _, facts in seen if isinstance(facts, Facts)], scan.scratch)
    usable.warnings = [*dataset.warnings, *_doubts(corpus)]
    if faults := _faults(dataset, problems):
        raise ZooError("\n".join([*faults, *(f"Also: {warning}" for warning in usable.warnings)]))
    if problems:
        usable.warnings.append(f"Unusable clips were skipped ({len(problems):,}).{EXAMPLES}{examples(problems)}.")
    if len(usable.labels) < (1 if usable.multi_label else 2):
        raise ZooError(f"Classifying needs two classes or more, and {dataset.name} has {len(usable.labels)}.")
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


def _doubts(corpus: Corpus) -> list[str]:
    dataset = corpus.dataset
    copies = [[dataset.clips[row] for row in rows] for rows in _repeats(corpus.ties["audio"])]
    counts = dict(zip(dataset.labels, dataset.targets.sum(axis=0), strict=True))
    grouped = any(clip.group for clip in dataset.clips)
    findings: dict[str, Sequence[Any]] = {
        "Clips with no group, where others have one, so that they may leak": [
            clip for clip in dataset.clips if clip.group is None and grouped
        ],
        "Classes that every clip has, so that their scores mean nothing": [
            label for label, count in counts.items() if count == len(dataset.clips)
        ],
        "Silent clips": [clip for clip, facts in zip(dataset.clips, corpus.facts, strict=True) if facts.silent],
        "Duplicates, with identical audio": [
            examples(same, 3, " = ") for same in copies if len({frozenset(c.labels) for c in same}) == 1
        ],
        "Conflicting labels on identical audio; if both are true, write them as dog|car": [
            examples([f"{c} is {'|'.join(c.labels)}" for c in same], 3, ", ")
            for same in copies
            if len({frozenset(c.labels) for c in same}) > 1
        ],
        f"Rare classes, with under {RARE_BELOW} clips and so unreliable scores": [
            f"{label} has {count}" for label, count in counts.items() if count < RARE_BELOW
        ],
    }
    return [f"{kind} ({len(found):,}).{EXAMPLES}{examples(found)}." for kind, found in findings.items() if found]
