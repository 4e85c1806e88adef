"""Choosing the backbone, or several to join, from a fold's training clips alone."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.arrays import Array, columns, sigmoid
from zoo.data.splits import Rows, sample
from zoo.evaluation.uncertainty import standard_error
from zoo.models.backbones.several import Candidates
from zoo.models.loading import tagging_head
from zoo.training.features import FeatureStore
from zoo.training.probe import Trial, search, standardise
from zoo.training.probe_rows import ProbeRows

FIRST_CLIPS, FIRST_PER_CLASS, MAX_FIRST_CLIPS = 120, 8, 1500
SAMPLE_CLIPS, SAMPLE_PER_CLASS, MAX_SAMPLE_CLIPS = 1000, 10, 3000
# Two candidates tie if their losses are within a standard error, or within this many nats. A clear loser is not within
# two standard errors, nor five times that.
NEGLIGIBLE_LOSS = 0.01
TAGGER, FOR_SPEECH = "mn04", "whisper-tiny"
SPEECH, LEAST_SPEECH = 0, 0.2  # AudioSet's class, and the mean score that makes one of the data's classes spoken.
POOR_ACCURACY = 0.75  # Below this there is enough to gain to try every candidate.
Parts = tuple[int, ...]


@dataclass
class Comparison:
    """`losses` are of each candidate and join that was tried. `contenders` may yet be chosen on more clips."""

    chosen: list[str]
    contenders: list[str]
    why: str
    losses: dict[str, float] = field(default_factory=dict)
    accuracy: float = 0.0  # The chosen one's, on inner folds.
    has_speech: bool = True


class Round(NamedTuple):
    """A comparison that is still to be made."""

    names: list[str]
    clips: Rows


class Choice(NamedTuple):
    names: list[str]
    reason: str
    warnings: list[str]


def _within(trial: Trial, best: Trial, groups: Rows, errors: float, nats: float) -> bool:
    gaps = trial.losses - best.losses
    return bool(gaps.mean() <= max(errors * standard_error(gaps, groups[trial.clips]), nats))


def _trials(rows: ProbeRows, widths: list[int], may_join: bool) -> dict[Parts, Trial]:
    """Each candidate gets a linear head on inner folds, and then the best is joined with others while that helps."""
    standardise(rows, rows.clips, widths)
    grams = [len(widths) * (x @ x.T) for x in np.split(rows.x[:], np.cumsum(widths[:-1], dtype=int), axis=1)]
    trials: dict[Parts, Trial] = {}
    best: Parts = ()
    while untried := [(*sorted({*best, part}),) for part in range(len(widths)) if part not in best]:
        for parts in untried:
            trials[parts] = search(rows, rows.ridge(np.mean([grams[part] for part in parts], axis=0)))
        before, best = best, min(trials, key=lambda parts: trials[parts].loss)
        if best == before or not may_join:
            break
    return trials


def compare(rows: ProbeRows, widths: dict[str, int], groups: Rows, may_join: bool) -> Comparison:
    """Of those that tie with the best, the cheapest wins: the fewest backbones, and then the earliest."""
    names = list(widths)
    if not (rows.parts >= 0).any():
        return Comparison(names[:1], names, "there are too few groups to compare on, and it is the cheapest")
    trials = _trials(rows, list(widths.values()), may_join)
    best = min(trials, key=lambda parts: trials[parts].loss)
    margin = NEGLIGIBLE_LOSS * len(best)  # A join costs more, so it must gain more.
    ties = [parts for parts, trial in trials.items() if _within(trial, trials[best], groups, 1, margin)]
    chosen = min(ties, key=lambda parts: (len(parts), parts))
    alone = min((trials[(part,)] for part in range(len(names))), key=lambda trial: trial.loss)
    close = [part for part in range(len(names)) if _within(trials[(part,)], alone, groups, 2, 5 * NEGLIGIBLE_LOSS)]
    close += best if trials[best].loss < alone.loss - NEGLIGIBLE_LOSS else ()  # A weak one may still help in a join.
    titles = {parts: " + ".join(names[part] for part in parts) for parts in trials}
    return Comparison(
        chosen=[names[part] for part in chosen],
        contenders=[names[part] for part in sorted({*close, *chosen})],
        why="it did best" if chosen == best else f"it ties with {titles[best]} and is cheaper",
        losses={titles[parts]: trial.loss for parts, trial in trials.items()},
        accuracy=trials[chosen].accuracy,
    )


def has_speech(store: FeatureStore, pooled: Array, targets: NDArray[np.bool_]) -> bool:
    """Whether the first backbone's own tags say that a tenth of the classes are spoken, or a quarter of the clips."""
    published = store.specs[0].tagging_layers()
    assert published
    embeddings = columns(pooled, store.extractors[0].shape.last)
    speech = sigmoid(tagging_head(published).array_logits(list(embeddings[:, None])))[:, SPEECH]
    by_class = speech @ targets / np.maximum(targets.sum(axis=0), 1)
    return bool((by_class > LEAST_SPEECH).sum() >= max(2, len(by_class) / 10) or (speech > LEAST_SPEECH).mean() >= 0.25)


def _reason(last: Comparison, candidates: Candidates, untried: list[str]) -> str:
    name = " + ".join(last.chosen)
    others = [f"{one} {loss:.2f}" for one, loss in last.losses.items() if one != name and one in candidates]
    lost = [one for one in candidates.names if one not in last.losses and one not in untried]
    reason = f"Chose {name}, as {last.why}"
    if others:
        reason += f": its loss on inner folds is {last.losses[name]:.2f}, against {', '.join(others)}"
    if others and lost:
        reason += f"; {' and '.join(lost)} lost earlier"
    if untried:
        reason += f"; {' and '.join(untried)} was not tried, since there is little speech"
    return f"{reason}."


def choosing(
    candidates: Candidates, train: Rows, targets: NDArray[np.bool_], seed: int
) -> Generator[Round | Choice, Comparison, None]:
    """Yields each round, and is sent its comparison. At last it yields the choice.

    A first, small sample drops the clear losers, so that they process no more. A second decides.
    """
    names, classes = candidates.names, targets.shape[1]
    if len(names) == 1:
        yield Choice(names, f"Chose {names[0]}, as it is the only candidate.", [])
        return
    first_count = min(max(FIRST_CLIPS, FIRST_PER_CLASS * classes), MAX_FIRST_CLIPS)
    small = train if len(train) < 2 * first_count else sample(train, targets, first_count, seed)
    large = sample(train, targets, min(max(SAMPLE_CLIPS, SAMPLE_PER_CLASS * classes), MAX_SAMPLE_CLIPS), seed)
    untried = [FOR_SPEECH] if candidates.are_default and {TAGGER, FOR_SPEECH} <= set(names) else []
    last = yield Round([name for name in names if name not in untried], small)
    if untried and (last.has_speech or last.accuracy < POOR_ACCURACY):
        untried = []
        last = yield Round(names, small)
    if len(small) < len(large) and len(last.contenders) > 1:
        last = yield Round(last.contenders, large)
    larger, warnings = candidates.larger_than(last.chosen)
    if larger:
        last = yield Round(last.chosen + larger, large)
    yield Choice(last.chosen, _reason(last, candidates, untried), warnings)
