"""Which clips train and which are held out, and whether that leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from zoo.data.audit.corpus import Corpus
from zoo.data.clips import in_natural_order
from zoo.data.groups.inference import found_apart
from zoo.data.readers.cells import identifier
from zoo.errors import Finding, ZooError, examples
from zoo.registry import Strict

Rows = NDArray[np.intp]
FoldNames = list[int | str]
NO_ROWS = np.zeros(0, np.intp)
GROUPINGS = {"inferred": "inferred groups", "none": "one group to a file"}
SIMILAR_BY_CHANCE = 0.05  # Up to this share of the clips sound very much like one from another recording.


class SplitSettings(Strict):
    """`auto` prefers the data's own split; `groups` ignores it; `random` ignores groups as well."""

    name: Literal["auto", "groups", "random"] = "auto"
    folds: int = Field(default=5, ge=2, le=1000)
    train: FoldNames | None = None
    validation: FoldNames | None = None
    test: Annotated[float, Field(gt=0, lt=1)] | FoldNames | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _lists_go_together(self) -> Self:
        listed = isinstance(self.test, list)
        if (self.train or self.validation) and not listed:
            raise ValueError("lists of train or validation folds need a list of test folds")
        if listed and self.name != "auto":
            raise ValueError(f"lists of folds do not go with '{self.name}'")
        return self


@dataclass(frozen=True)
class Fold:
    name: str
    train: Rows
    test: Rows
    validation: Rows = field(default_factory=lambda: NO_ROWS)


@dataclass
class Protocol:
    """`leak` is the share of held-out clips that have a relative among the clips that their model learnt from."""

    name: str
    folds: list[Fold]
    leak: float = 0.0
    own: bool = True  # The data's own split, not one that the zoo made.
    warnings: list[Finding] = field(default_factory=list)

    @property
    def tested(self) -> Rows:
        return np.sort(np.concatenate([fold.test for fold in self.folds]))


def stratify(targets: NDArray[np.bool_], groups: Rows, shares: Sequence[float], seed: int) -> Rows:
    """A part for each clip, such that groups stay whole and each part gets its share of every class.

    scikit-learn's StratifiedGroupKFold has neither unequal shares nor multi-label targets.
    """
    _, member = np.unique(groups, return_inverse=True)
    present = np.column_stack([targets, ~targets.any(axis=1)])
    held = np.zeros((member.max() + 1, present.shape[1]))  # [groups, classes]: the share of each class in each group.
    np.add.at(held, member, present / np.maximum(present.sum(axis=0), 1))
    wanted = np.asarray(shares) / sum(shares)
    filled, parts = np.zeros((len(wanted), held.shape[1])), np.zeros(len(held), np.intp)
    shuffled = np.random.default_rng(seed).permutation(len(held))
    order = shuffled[np.argsort(-held[shuffled].max(axis=1), kind="stable")]  # The hardest to place go first.
    for placed, group in enumerate(order):
        # The growth of each part's squared error against its share; a tie goes to the emptiest part.
        error = (filled + held[group] / 2) @ held[group] / wanted + 1e-9 * filled.sum(axis=1) / wanted
        empty = ~filled.any(axis=1)
        if empty.sum() >= len(order) - placed:
            error[~empty] = np.inf
        parts[group] = error.argmin()
        filled[parts[group]] += held[group]
    return parts[member]


def sample(rows: Rows, targets: NDArray[np.bool_], count: int, seed: int) -> Rows:
    """Up to `count` of the `rows`, from each class in turn. Folds that share rows share much of the sample."""
    shuffled = rows[np.argsort(np.random.default_rng(seed).random(rows.max() + 1)[rows])]
    own = np.column_stack([targets[shuffled], ~targets[shuffled].any(axis=1)])
    turns = np.where(own, own.cumsum(axis=0, dtype=np.int32), len(rows)).min(axis=1)
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:count]])


def inner_parts(corpus: Corpus, rows: Rows, shares: Sequence[float], seed: int, groups: Rows | None = None) -> Rows:
    """Parts of the training clips, to hold out in turn. -1 marks clips that a model must always learn from: those of
    the groups that would take a whole class away with them."""
    groups, targets = corpus.group_ids[rows] if groups is None else groups, corpus.dataset.targets[rows]
    parts = stratify(targets, groups, shares[: len(np.unique(groups))], seed)
    spread = np.sum([targets[parts == part].any(axis=0) for part in np.unique(parts)], axis=0)
    return np.where(np.isin(groups, groups[targets[:, spread == 1].any(axis=1)]), -1, parts)


def _offered(corpus: Corpus) -> tuple[bool, bool]:
    """Whether the data has a split, and whether it has folds."""
    clips = corpus.dataset.clips
    return not {clip.split for clip in clips} <= {"train", None}, len({clip.fold for clip in clips}) > 1


def has_own_split(corpus: Corpus, settings: SplitSettings) -> bool:
    return settings.name == "auto" and not isinstance(settings.test, float) and any(_offered(corpus))


def make_protocol(corpus: Corpus, settings: SplitSettings, grouping: str = "") -> Protocol:
    """`grouping` says in the protocol's name what stands for the groups."""
    has_split, has_folds = _offered(corpus)
    if isinstance(settings.test, list):
        protocol = _listed(corpus, settings, settings.test)
    elif settings.name != "auto" or settings.test:
        protocol = _made(corpus, settings)
    elif (has_split or has_folds) and settings != SplitSettings():
        raise ZooError(
            "This data has its own split, so split.folds and split.seed need split.name=groups to replace it."
        )
    elif has_split:
        protocol = _own_split(corpus)
        advice = "For cross-validation on them, set data.columns.split=null."
        if has_folds:
            protocol.warnings.append(Finding(f"The data has a split, so its folds are not used. {advice}"))
    elif has_folds:
        names = _column(corpus, "fold")
        folds = _each_in_turn(names, in_natural_order(map(str, names)))
        protocol = Protocol(corpus.dataset.protocol.format(len(folds)), folds)
    else:
        protocol = _made(corpus, settings)
    grouped = not protocol.own and settings.name != "random"
    if grouping := grouping or GROUPINGS.get(corpus.groups.origin, ""):
        protocol.name += f", {grouping}"
    elif grouped:
        protocol.name = f"grouped {protocol.name}"
    _inspect(corpus, protocol, grouped)
    return protocol


def split(corpus: Corpus, settings: SplitSettings, grouping: str = "") -> tuple[Corpus, Protocol]:
    """The protocol, and the corpus with the groups that inner folds and intervals use under it."""
    protocol = make_protocol(corpus, settings, grouping)
    if corpus.groups.origin != "inferred" or not protocol.own:
        return corpus, protocol
    parts = np.zeros(len(corpus.audio_info), np.intp)
    for number, fold in enumerate(protocol.folds, start=1):
        parts[fold.test] = number
    return replace(corpus, groups=found_apart(corpus.groups, corpus.dataset, corpus.audio_info, parts)), protocol


def _column(corpus: Corpus, role: str) -> NDArray[np.str_]:
    if lacking := [clip for clip in corpus.dataset.clips if getattr(clip, role) is None]:
        advice = "split=groups does without."
        raise ZooError(f"This split needs a {role} for every clip, and these have none: {examples(lacking)}. {advice}")
    return np.array([getattr(clip, role) for clip in corpus.dataset.clips])


def _each_in_turn(parts: NDArray[np.generic], names: Sequence[object]) -> list[Fold]:
    return [Fold(str(name), np.flatnonzero(parts != name), np.flatnonzero(parts == name)) for name in names]


def _own_split(corpus: Corpus) -> Protocol:
    splits = _column(corpus, "split")
    train, validation, test = (np.flatnonzero(splits == name) for name in ("train", "validation", "test"))
    if not len(test):
        return Protocol("the data's own split, tested on its validation part", [Fold("validation", train, validation)])
    return Protocol("the data's own split", [Fold("test", train, test, validation)])


def _listed(corpus: Corpus, settings: SplitSettings, test_names: FoldNames) -> Protocol:
    folds = _column(corpus, "fold")
    present = in_natural_order(map(str, folds))
    spelling = {identifier(name): name for name in present}  # YAML reads the speaker 03 as 3.
    test, validation, train = (
        [spelling.get(identifier(name), str(name)) for name in names or []]
        for names in (test_names, settings.validation, settings.train)
    )
    train = train or [name for name in present if name not in test + validation]
    named = train + validation + test
    if len(set(named)) < len(named):
        raise ZooError("split: a fold is listed more than once.")
    absent = [name for name in named if name not in present]
    if absent and not corpus.dataset.partial:
        raise ZooError(f"split: there is no fold {', '.join(absent)}. The data has {', '.join(present)}.")
    parts = {"train": train, "validate": validation, "test": test}
    used = {use: [name for name in names if name in present] for use, names in parts.items()}
    name = "; ".join(f"{use} on fold{'s' * (len(f) > 1)} {', '.join(f)}" for use, f in used.items() if f)
    rows = {use: np.flatnonzero(np.isin(folds, names)) for use, names in used.items()}
    warnings = [Finding(f"This copy lacks the listed folds {', '.join(absent)}.")] if absent else []
    if spare := [name for name in present if name not in named]:
        warnings.append(Finding(f"The split does not use the folds {', '.join(spare)}."))
    return Protocol(name, [Fold("test", rows["train"], rows["test"], rows["validate"])], warnings=warnings)


def _made(corpus: Corpus, settings: SplitSettings) -> Protocol:
    random = settings.name == "random"
    groups = np.arange(len(corpus.group_ids)) if random else corpus.group_ids
    count, kind = min(settings.folds, len(set(groups))), "random " if random else ""
    if count < 2:
        raise ZooError(
            "All the clips come from one group or recording, so none can be held out honestly. "
            "Add another, or give the table a fold column."
        )
    if isinstance(share := settings.test, float):
        held_out = stratify(corpus.dataset.targets, groups, [1 - share, share], settings.seed) == 1
        fold = Fold("test", np.flatnonzero(~held_out), np.flatnonzero(held_out))
        return Protocol(f"{kind}{100 - 100 * share:.0f}/{100 * share:.0f}", [fold], own=False)
    parts = stratify(corpus.dataset.targets, groups, [1] * count, settings.seed) + 1
    return Protocol(f"{kind}{count}-fold", _each_in_turn(parts, range(1, count + 1)), own=False)


def _inspect(corpus: Corpus, protocol: Protocol, grouped: bool) -> None:
    """Adds what the split does to the scores: leaks, and classes that a model never saw."""
    dataset, relatives, unseen = corpus.dataset, corpus.groups, []
    proven, likely = list[int](), list[int]()
    for fold in protocol.folds:
        if len(fold.train) < (1 if dataset.task == "detect" else 2) or not len(fold.test):
            raise ZooError(
                f"The split leaves too few clips: {len(fold.train)} to train on and {len(fold.test)} to test."
            )
        learnt = np.concatenate([fold.train, fold.validation])
        for found, numbers in ((proven, relatives.proven), (likely, relatives.likely)):
            found += fold.test[np.isin(numbers[fold.test], numbers[learnt])].tolist()
        missing = dataset.targets[fold.test].any(axis=0) & ~dataset.targets[fold.train].any(axis=0)
        if (
            len(protocol.folds) == 1
            and not dataset.multi_label
            and dataset.targets[fold.test][:, missing].any(axis=1).all()
        ):
            names = examples([dataset.labels[i] for i in np.flatnonzero(missing)], separator=", ")
            raise ZooError(f"The test clips are of classes that no training clip has: {names}. Are they unlabelled?")
        unseen += [f"{dataset.labels[i]} in fold {fold.name}" for i in np.flatnonzero(missing)]
    # A split made from the groups parts similar clips only within a uniform class, which has its own warning.
    by_sound = len(likely) - len(proven) > max(1, SIMILAR_BY_CHANCE * len(protocol.tested)) and not grouped
    if leaked := likely if by_sound else proven:
        protocol.leak = len(leaked) / len(protocol.tested)
        advice = "" if grouped else " split=groups keeps them together."
        evidence = "seem to have their recording" if by_sound else "have their recording, group or audio"
        summary = (
            f"This split leaks, so its scores are too high: {protocol.leak:.1%} of the test clips ({len(leaked):,} of "
            f"{len(protocol.tested):,}) {evidence} in training too.{advice}"
        )
        protocol.warnings.append(Finding(summary, examples([dataset.clips[row] for row in sorted(leaked)], 3)))
    if unseen:
        summary = f"Some classes are tested where no clip of them was trained on: {examples(unseen)}."
        protocol.warnings.append(Finding(summary))
