"""A detector's held-out events, and their scores as sed_eval defines them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from zoo.audio.postprocessing import EventFinder, FrameScores, Postprocessing
from zoo.evaluation.calibration import Floats
from zoo.evaluation.held_out import CsvRows, HeldOut, Predictions, Suspect, averaged
from zoo.evaluation.matching import TOLERANCE_S, Times, in_judged_time, match, overlapping, tolerances
from zoo.evaluation.uncertainty import intervals, wilson

Events = NDArray[Any]
# Times count from the start of the file. A candidate that is under its class's threshold is not `kept`.
EVENT = np.dtype(
    [("seed", "i4"), ("clip", "i4"), ("label", "i4"), ("start", "f8"), ("end", "f8"), ("score", "f8"), ("kept", "?")]
)
COUNTS = "true", "calls", "hits", "stray", "true_segments", "called_segments", "hit_segments"
SEGMENT_S = 1.0
# Frames' scores are counted in bins that are even in the logit, so that AUC takes the same memory at any length.
BIN_EDGES = 1 / (1 + np.exp(-np.linspace(-16, 12, 255)))
BINS = len(BIN_EDGES) + 1


def times(events: Events) -> Times:
    return np.column_stack([events["start"], events["end"]])


def judge_recording(
    pieces: Iterable[FrameScores],
    truth: Sequence[tuple[float, float, int]],
    span: tuple[float, float],
    frame_s: float,
    classes: Sequence[Postprocessing],
    judged: NDArray[np.bool_] | None = None,
) -> Predictions:
    """From a recording's scores as they come, and its true events. `span` is its start and length.

    Only the frames and classes that are `judged` count, which by default is all.
    """
    (origin, seconds), finder, found, done = span, EventFinder(classes), [], 0
    active = np.zeros((round(seconds / frame_s) + 1, len(classes)), bool)
    judged = np.ones_like(active) if judged is None else judged
    for start, end, label in truth:
        active[round((start - origin) / frame_s) : round((end - origin) / frame_s), label] = True
    counts = np.zeros(len(classes) * 2 * BINS, np.uint32)
    for scores in pieces:
        frames, done = slice(done, done + len(scores)), done + len(scores)
        bins = (2 * np.arange(len(classes)) + active[frames]) * BINS + np.searchsorted(BIN_EDGES, scores[..., 0])
        np.add.at(counts, bins[judged[frames]], np.uint32(1))
        found += finder.add(scores)
    found = sorted(found + finder.finish())
    candidates, counted = np.array(found).reshape(-1, 4), np.ones(len(found), bool)
    for label in range(len(classes)):
        own = candidates[:, 2] == label
        counted[own] = in_judged_time(candidates[own], judged[:, label])
    heard = judged.any(axis=1)
    events = [
        (0, 0, label, *(round(origin + frame * frame_s, 6) for frame in ends), score, score >= classes[label].threshold)
        for *ends, label, score in compress(found, counted)
    ]
    return {
        "truth": np.array([(0, 0, label, start, end, 1, True) for start, end, label in truth], EVENT),
        "found": np.array(events, EVENT),
        "histograms": counts.reshape(1, len(classes), 2, BINS),
        "seconds": np.array([seconds]),
        "unjudged_s": np.array([0.0 if heard.all() else max(seconds - heard.sum() * frame_s, 0)]),
    }


def concatenated(parts: Sequence[Predictions]) -> Predictions:
    """The predictions for several lots of recordings, as one lot."""
    whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    before = np.cumsum([0, *(len(part["seconds"]) for part in parts)])[:-1]
    for name in ("truth", "found"):
        whole[name]["clip"] += np.repeat(before, [len(part[name]) for part in parts])
    return whole


def _segments(events: Events) -> set[int]:
    edges = zip(np.floor(events["start"] / SEGMENT_S), np.ceil(events["end"] / SEGMENT_S), strict=True)
    return {segment for first, last in edges for segment in range(int(first), int(last))}


def _places(events: Events, *keys: str) -> dict[tuple[int, ...], list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(events[list(keys)].tolist()):
        places[key].append(place)
    return places


@dataclass(frozen=True, kw_only=True)
class HeldOutEvents(HeldOut):
    truth: Events
    found: Events
    histograms: NDArray[np.uint32]  # [seeds, clips, classes, 2, bins]: of the frames without a sound, and with it.
    seconds: NDArray[np.float64]  # [clips]
    unjudged_s: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))  # Empty in a run of release 0.3.0.
    tolerance_s: float = field(default_factory=lambda: TOLERANCE_S)  # That release had no other.

    with_intervals = (
        "event_f1",
        "event_precision",
        "event_recall",
        "segment_f1",
        "segment_precision",
        "segment_recall",
        "auc",
        "false_alarms_per_hour",
        "background_alarms_per_hour",
    )

    @classmethod
    def joined(cls, predictions: Sequence[Sequence[Predictions]], **shared: Any) -> Self:
        each = list(map(concatenated, predictions))
        for seed, own in enumerate(each):
            own["found"]["seed"] = seed
        found, histograms = (
            np.concatenate([own["found"] for own in each]),
            np.array([own["histograms"] for own in each]),
        )
        labelled: dict[str, Any] = {name: each[0][name] for name in ("truth", "seconds", "unjudged_s")}
        return cls(**shared, **labelled, found=found, histograms=histograms)

    @property
    def hours(self) -> NDArray[np.float64]:
        """Each clip's time that its labels speak for."""
        return (self.seconds - self.unjudged_s if len(self.unjudged_s) else self.seconds) / 3600

    def _own_where(self, rows: NDArray[np.intp]) -> dict[str, Any]:
        number = np.full(len(self.paths), -1)
        number[rows] = np.arange(len(rows))
        own = {"truth": self.truth.copy(), "found": self.found.copy()}
        for name, events in own.items():
            events["clip"] = number[events["clip"]]
            own[name] = np.sort(events[events["clip"] >= 0], order=["seed", "clip", "start"])
        own["unjudged_s"] = self.unjudged_s[rows] if len(self.unjudged_s) else self.unjudged_s
        return own | {"histograms": self.histograms[:, rows], "seconds": self.seconds[rows]}

    @property
    def ranked_by(self) -> str:
        return "event_f1"

    @property
    def baseline(self) -> float:
        return 0.0

    def _pairs(self) -> Iterator[tuple[tuple[int, ...], NDArray[np.intp], NDArray[np.intp]]]:
        """For each seed, clip and class with candidates: the places of those, the surest first, and of its truth."""
        true = _places(self.truth, "clip", "label")
        for key, places in _places(self.found, "seed", "clip", "label").items():
            ordered = np.array(places)[np.argsort(-self.found["score"][places], kind="stable")]
            yield key, ordered, np.array(true.get(key[1:], []), np.intp)

    @cached_property
    def partners(self) -> NDArray[np.intp]:
        """For each candidate, the place of the true event that it matches, or -1."""
        partners = np.full(len(self.found), -1)
        for _, found, true in self._pairs():
            matched = match(times(self.truth[true]), times(self.found[found]), self.tolerance_s)
            partners[found] = np.append(true, -1)[matched]
        return partners

    @cached_property
    def stray(self) -> NDArray[np.bool_]:
        """For each candidate, whether it is no match and overlaps no true event of its class."""
        stray = self.partners < 0
        for _, found, true in self._pairs():
            stray[found] &= ~overlapping(times(self.found[found]), times(self.truth[true]))
        return stray

    def touched(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For each true event, whether one of the `chosen` candidates of its class overlaps it."""
        touched = np.zeros(len(self.truth), bool)
        for _, found, true in self._pairs():
            touched[true] |= overlapping(times(self.truth[true]), times(self.found[found[chosen[found]]]))
        return touched

    @cached_property
    def _counts(self) -> NDArray[np.float64]:
        """[seeds, COUNTS, classes, clips]"""
        counts = np.zeros((len(self.seeds), len(COUNTS), len(self.labels), len(self.paths)))
        for (clip, label), places in _places(self.truth, "clip", "label").items():
            counts[:, [0, 4], label, clip] = len(places), len(_segments(self.truth[places]))
        for (seed, clip, label), found, true in self._pairs():
            found = found[self.found["kept"][found]]
            called, hits = _segments(self.found[found]), np.count_nonzero(self.partners[found] >= 0)
            own = len(found), hits, self.stray[found].sum(), len(called), len(called & _segments(self.truth[true]))
            counts[seed, [1, 2, 3, 5, 6], label, clip] = own
        return counts

    def weighted_scores(self, seed: int, weights: Floats) -> dict[str, Floats]:
        by_class, hours = self._counts[seed] @ weights, self.hours @ weights
        n = dict(zip(COUNTS, by_class.sum(axis=1), strict=True))
        frames = np.tensordot(self.histograms[seed].astype(np.float32), weights.astype(np.float32), (0, 0)).astype(
            float
        )
        absent, present = frames[:, 0], frames[:, 1]  # [classes, bins, weightings]
        with np.errstate(invalid="ignore", divide="ignore"):
            auc = (present * (absent.cumsum(1) - absent / 2)).sum(1) / (present.sum(1) * absent.sum(1))
            f1 = 2 * by_class[2] / (by_class[0] + by_class[1])
            scores = {}
            for kind, (true, calls, hits) in (("event", COUNTS[:3]), ("segment", COUNTS[4:])):
                scores[f"{kind}_f1"] = 2 * n[hits] / (n[true] + n[calls])
                scores |= {f"{kind}_precision": n[hits] / n[calls], f"{kind}_recall": n[hits] / n[true]}
            return scores | {
                "macro_f1": np.nansum(f1, axis=0) / np.isfinite(f1).sum(axis=0),
                "auc": np.nansum(auc, axis=0) / np.isfinite(auc).sum(axis=0),
                "false_alarms_per_hour": (n["calls"] - n["hits"]) / hours,
                "background_alarms_per_hour": n["stray"] / hours,
            }

    def least_intervals(self, resampled: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
        from scipy.special import gammaincinv

        n, hours = dict(zip(COUNTS, self._counts.sum(axis=(2, 3)).mean(axis=0), strict=True)), self.hours.sum()
        totals = {"event_f1": (n["true"] + n["calls"]) / 2, "event_precision": n["calls"], "event_recall": n["true"]}
        least = {name: wilson(n["hits"] / total, total) for name, total in totals.items() if total}
        for name, count in (("false", n["calls"] - n["hits"]), ("background", n["stray"])):  # Poisson's exact interval.
            low, high = np.nan_to_num(gammaincinv([count, count + 1], [0.025, 0.975])) / hours
            least[f"{name}_alarms_per_hour"] = low, high
        return least

    def shares(self) -> Floats:
        true = self._counts[0, 0].sum(axis=0)
        return true / max(true.sum(), 1)

    def credit(self) -> Floats:
        """F1 is a ratio, so this is each recording's effect on it to the first order."""
        true, calls, hits = self._counts[:, :3].sum(axis=2).transpose(1, 0, 2)  # [seeds, clips]
        total = np.maximum((true + calls).sum(axis=1, keepdims=True), 1)
        f1 = 2 * hits.sum(axis=1, keepdims=True) / total
        return ((2 * hits - f1 * (true + calls)) / total + f1 * self.shares()).mean(axis=0)

    def of_class(self, label: int) -> Self:
        own = {
            name: events[events["label"] == label] for name, events in (("truth", self.truth), ("found", self.found))
        }
        for events in own.values():
            events["label"] = 0
        return replace(self, **own, labels=self.labels[[label]], histograms=self.histograms[:, :, [label]])

    def summary(self) -> dict[str, Any]:
        classes = [
            {
                "label": str(own.labels[0]),
                "events": len(own.truth),
                "metrics": averaged(own.score_seeds()),
                "intervals": intervals(own),
            }
            for own in map(self.of_class, range(len(self.labels)))
        ]
        tested = {
            "events": len(self.truth),
            "hours": float(self.hours.sum()),
            "tolerance_s": float(self.tolerance_s) or None,
        }
        return tested | {"classes": classes}

    def _true_labels(self) -> list[str]:
        events = [list[tuple[float, float, str]]() for _ in self.paths]
        for clip, start, end, label in self.truth[["clip", "start", "end", "label"]].tolist():
            events[clip].append((start, end, str(self.labels[label])))
        # Scores under another tolerance, or on other time, are of another task.
        unjudged = self.unjudged_s.round(2) if len(self.unjudged_s) else np.zeros(len(events))
        keys = [f"{sorted(own)}{seconds or ''}" for own, seconds in zip(events, unjudged, strict=True)]
        allowed = tolerances(times(self.truth), self.tolerance_s)[:, 0]
        for clip in np.unique(self.truth["clip"][allowed != TOLERANCE_S]):
            keys[clip] += f" within {self.tolerance_s:g}"
        return keys

    def _of_groups(self, member: NDArray[np.intp]) -> tuple[Floats, dict[str, Floats]]:
        true, calls, hits = (np.bincount(member, own) for own in self._counts[:, :3].sum(axis=2).mean(axis=0))
        f1, hours = 2 * hits / (true + calls), np.bincount(member, self.hours)
        figures = {"event_f1": f1, "event_recall": hits / true, "false_alarms_per_hour": (calls - hits) / hours}
        return wilson(f1, (true + calls) / 2)[1] + (f1 == 1), {"events": true.astype(int), "hours": hours, **figures}

    def _overlapped(self, events: Events, others: Events) -> Iterator[Events]:
        """For each of the `events`, the `others` that it shares time with."""
        by_clip = {clip: others[places] for (clip,), places in _places(others, "clip").items()}
        for event in events:
            near = by_clip.get(int(event["clip"]), others[:0])
            yield near[(near["start"] < event["end"]) & (event["start"] < near["end"])]

    def doubted(self) -> tuple[Events, Events]:
        """The first seed's detections in unmarked time, and the marked events that it found nothing of.

        The score of such an event is how little the detector made of it, times how seldom it overlooks its class.
        """
        first = self.found["seed"] == 0
        touched, labels = self.touched(first & self.found["kept"]), self.truth["label"]
        missed, reliability = self.truth[~touched], np.bincount(labels, touched) / np.maximum(np.bincount(labels), 1)
        for event, near in zip(missed, self._overlapped(missed, self.found[first]), strict=True):
            best = near["score"][near["label"] == event["label"]].max(initial=0)
            event["score"] = round((1 - best) * reliability[event["label"]], 4)
        stray = self.found[first & self.found["kept"] & self.stray]
        return stray[np.argsort(-stray["score"], kind="stable")], missed[np.argsort(-missed["score"], kind="stable")]

    def suspects(self) -> list[Suspect]:
        """A marked event in which only another class was found is one row, with both classes."""
        (stray, missed), rows, used = self.doubted(), [], set[Any]()
        for event, near in zip(missed.tolist(), self._overlapped(missed, stray), strict=True):
            _, clip, label, start, end, score, _ = event
            used.update(near[:1].tolist())
            other, score = (self.labels[near[0]["label"]], max(score, near[0]["score"])) if len(near) else ("", score)
            rows.append(Suspect(clip, start, end, self.labels[label], other, score))
        for _, clip, label, start, end, score, _ in (event for event in stray.tolist() if event not in used):
            rows.append(Suspect(clip, start, end, "", self.labels[label], score))
        return sorted(rows, key=lambda row: -row.score)

    def _events(self) -> CsvRows:
        yield ["path", "start", "end", "label", "score", *["seed"] * (len(self.seeds) > 1)]
        for seed, clip, label, start, end, score, _ in self.found[self.found["kept"]].tolist():
            yield [self.paths[clip], start, end, self.labels[label], score, *[self.seeds[seed]] * (len(self.seeds) > 1)]

    def tables(self) -> dict[str, CsvRows]:
        return {"events.csv": self._events(), **super().tables()}
