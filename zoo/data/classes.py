"""Which labels are classes: those that a user keeps or merges, and those that mean nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from zoo.data.clips import Clip, Dataset
from zoo.data.identity import merged
from zoo.data.readers.cells import identifier, text, words
from zoo.errors import Finding, ZooError, examples, finding, suggest

Name = str | int | float  # YAML reads the class 7 as a number.
Names = Name | list[Name]
Classes = Names | dict[Name, Names | None]
NOTHING = {"sil", "silence", "silent", "pause", "nocall", "no call", "background", "bg", "none", "nothing", "gap"}
TOUCHING_S, FILLING_SHARE, LEAST_EDGES = 0.02, 0.8, 10


def _as_list(names: Names) -> list[Name]:
    return names if isinstance(names, list) else [names]


def _labels_named(name: Name, labels: Collection[str]) -> list[str]:
    """The label that is spelt so, or else those that differ in letter case or leading zeros."""
    return [text(name)] if text(name) in labels else [one for one in labels if identifier(one) == identifier(name)]


def _class_of_each(classes: Classes, labels: Collection[str]) -> dict[str, str]:
    members: Iterable[tuple[Name | None, Names]] = [(None, _as_list(classes))]  # type: ignore[arg-type]
    if isinstance(classes, Mapping):
        members = [(new, new if names is None else names) for new, names in classes.items()]
    class_of: dict[str, str] = {}
    for new, names in members:
        for name in _as_list(names):
            if not (found := _labels_named(name, labels)):
                hint = suggest(text(name), labels, f"It has: {examples(list(labels), 20, ', ')}.")
                raise ZooError(f"data.classes: the data has no label '{name}'. {hint}")
            for label in found:
                chosen = label if new is None else text(new)
                if class_of.setdefault(label, chosen) != chosen:
                    raise ZooError(f"data.classes: '{label}' is in both {class_of[label]} and {chosen}.")
    return class_of


def with_classes(dataset: Dataset, classes: Classes | None, background: Names | None) -> Dataset:
    """A clip whose one label is not kept is left out. Elsewhere such a label becomes background."""
    labels, named = dataset.labels, _as_list([] if background is None else background)
    nothing = {label for name in named for label in _labels_named(name, labels)}
    class_of = (
        {one: one for one in labels if one not in nothing} if classes is None else _class_of_each(classes, labels)
    )
    if both := sorted(nothing & class_of.keys()):
        raise ZooError(f"'{both[0]}' is in both data.classes and data.background.")
    dropped = [label for label in labels if label not in class_of and label not in nothing]
    clips = dataset.clips if dataset.multi_label else [c for c in dataset.clips if c.labels[0] not in dropped]
    effect = "count as background" if dataset.multi_label else "are left out"
    warnings = finding(f"Labels that are not in data.classes, and {effect}", dropped)
    absent = [name for name in named if not _labels_named(name, labels)]
    warnings += finding("Names in data.background that no label has", absent)
    # A class may be nowhere marked, and still be unsure somewhere.
    class_of |= {event.label: event.label for clip in clips for event in clip.unsure if event.label not in labels}
    renamed = replace(dataset, clips=[clip.renamed(class_of.get) for clip in clips])
    renamed.warnings = dataset.warnings + warnings
    return merged(renamed) if dataset.task == "detect" else renamed


def _touching(clips: Sequence[Clip]) -> Counter[str]:
    """For each label, how many edges of other labels' events it touches."""
    counts = Counter[str]()
    for clip in clips:
        for before, after in zip(clip.events, clip.events[1:], strict=False):
            if before.label != after.label and abs(after.start - before.end) <= TOUCHING_S:
                counts.update([before.label, after.label])
    return counts


def check_for_background(dataset: Dataset) -> list[Finding]:
    """Raises if a label fills the time between the others' events. Warns of one whose name alone means nothing."""
    counts, seconds = dataset.counts, defaultdict[str, float](float)
    for event in (event for clip in dataset.clips for event in clip.events):
        seconds[event.label] += event.end - event.start
    filling = [
        label
        for label, edges in _touching(dataset.clips).items()
        if edges >= max(LEAST_EDGES, FILLING_SHARE * 2 * (sum(counts.values()) - counts[label]))
    ]
    if filling:
        label = max(filling, key=lambda label: (words(label) in NOTHING, seconds[label]))
        raise ZooError(
            f"The label '{label}' fills the time between the other events of {dataset.name}. If it means nothing, set "
            f'"data.background=[{label}]". If it is a class, set "data.background=[]".'
        )
    empty = [label for label in seconds if words(label) in NOTHING]
    return finding("Classes whose names mean nothing, and which data.background makes background", empty)
