"""Choosing each class's smoothing, thresholds and minimum length, on recordings that a detector did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.audio.postprocessing import Postprocessing
from zoo.evaluation.matching import Times, in_judged_time, match, overlapping

CHOICES: dict[str, Sequence[Any]] = {
    "smoothing": (1, 3, 7, 15, 31, 63, 125),
    "edge": (0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8),
    "onset": (0.1, 0.2, 0.3, 0.5, 0.7, 2.0),  # The last never splits.
    "min_frames": (1, 3, 5, 10, 25, 50),
}
OWN_SETTINGS_FROM, OWN_THRESHOLD_FROM = 50, 20  # A class with fewer events takes what suits all the classes.
THRESHOLDS = np.linspace(0, 1, 201)
NEIGHBOURS = 10  # A threshold is judged with this many to either side, since the very best one is partly luck.
LEAST_ALARMS = 3  # Audio in which fewer would be allowed cannot show that a rate is met.
LEAST_EXCESS = 3  # A class is usually wrong if its wrong detections outnumber its right ones by this many.
LEAST_EVENTS = 5  # Finding none of fewer may be bad luck.
LEAST_GAIN = 1.0  # A change must be worth about this many events.


@dataclass
class Validation:
    """`scores` are [frames, classes, 2], and `judged` [frames, classes]. `truth` has each class's events."""

    scores: NDArray[np.floating]
    truth: Sequence[Times]
    judged: NDArray[np.bool_]
    frame_s: float
    tolerance_s: float = 0

    def _found(self, label: int, settings: Postprocessing) -> Times:
        """Each candidate's start and end in seconds, and its score. The surest come first."""
        found = settings.candidates(self.scores[:, label])
        found = found[in_judged_time(found, self.judged[:, label])]
        return found[np.argsort(-found[:, 2], kind="stable")] * [self.frame_s, self.frame_s, 1]

    def counts(self, label: int, settings: Postprocessing, timed: bool = True) -> NDArray[np.intp]:
        """[2, thresholds]: the events that are found at each threshold, and those of them that are right.

        Unless they must be well `timed`, any overlap with an event of the class will do.
        """
        found, true = self._found(label, settings), self.truth[label]
        right = match(true, found, self.tolerance_s) >= 0 if timed else overlapping(found, true)
        calls = np.searchsorted(-found[:, 2], -THRESHOLDS, "right")
        return np.stack([calls, np.concatenate([[0], np.cumsum(right)])[calls]])

    def mostly_right(self, label: int, settings: Postprocessing) -> Postprocessing:
        """With the threshold raised as far as it takes for the class not to be usually wrong."""
        calls, hits = self.counts(label, settings, timed=False)
        first = int(np.searchsorted(THRESHOLDS, settings.threshold - 1e-9))
        if calls[first] - 2 * hits[first] < LEAST_EXCESS:
            return settings
        sound = THRESHOLDS[first:][(2 * hits >= calls)[first:]]
        return settings.model_copy(update={"threshold": round(float(sound.min(initial=1)), 4)})

    def is_learnt(self, label: int, settings: Postprocessing) -> bool:
        """False if there were enough events to tell, and none was found."""
        found = self._found(label, settings)
        has_hits = overlapping(found[found[:, 2] >= settings.threshold], self.truth[label]).any()
        return bool(has_hits) or len(self.truth[label]) < LEAST_EVENTS

    def with_threshold(self, labels: Sequence[int], settings: Postprocessing) -> tuple[Postprocessing, float]:
        """At the threshold of best F1, and about how many events that gets right."""
        calls, hits = sum(self.counts(label, settings) for label in labels)  # type: ignore[misc]
        true = sum(len(self.truth[label]) for label in labels)
        f1 = np.pad(2 * hits / np.maximum(calls + true, 1), NEIGHBOURS, "edge")
        steady = np.convolve(f1, np.hanning(2 * NEIGHBOURS + 1) / NEIGHBOURS, "valid")
        best = np.flatnonzero(steady >= steady.max() - 1e-9)
        threshold = float(THRESHOLDS[best[len(best) // 2]]) if steady.any() else settings.threshold
        return settings.model_copy(update={"threshold": round(threshold, 4)}), float(steady.max()) * true

    def improved(self, labels: Sequence[int], start: Postprocessing) -> Postprocessing:
        """Tries one setting at a time, twice over."""
        best, merit = self.with_threshold(labels, start)
        for name in [*CHOICES] * 2:
            trials = (self.with_threshold(labels, best.model_copy(update={name: value})) for value in CHOICES[name])
            other, gained = max(trials, key=lambda trial: trial[1])
            best, merit = (other, gained) if gained > merit + LEAST_GAIN else (best, merit)
        return best


def choose_postprocessing(search: Validation, false_alarms: float | None = None) -> list[Postprocessing]:
    """For the best event F1; or with one threshold for all classes, the lowest that gives at most `false_alarms`."""
    truth, labels = search.truth, range(len(search.truth))
    shared, chosen = search.improved(labels, Postprocessing()), []
    for label, events in enumerate(truth):
        own = search.with_threshold([label], shared)[0] if len(events) >= OWN_THRESHOLD_FROM else shared
        chosen.append(search.improved([label], own) if len(truth) > 1 and len(events) >= OWN_SETTINGS_FROM else own)
    if false_alarms is None:
        return list(map(search.mostly_right, labels, chosen))
    calls, hits = sum(map(search.counts, labels, chosen))  # type: ignore[misc]
    threshold = round(float(THRESHOLDS[np.count_nonzero((calls - hits)[:-1] > false_alarms)]), 4)
    shown = false_alarms >= LEAST_ALARMS  # Otherwise a lack of them is no ground for a lower threshold.
    return [one.model_copy(update={"threshold": max(threshold, 0 if shown else one.threshold)}) for one in chosen]
