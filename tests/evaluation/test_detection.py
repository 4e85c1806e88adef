import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from zoo.audio.postprocessing import Postprocessing
from zoo.evaluation.detection import BINS, EVENT, HeldOutEvents, judge_recording
from zoo.evaluation.matching import match
from zoo.evaluation.operating_point import Validation, choose_postprocessing
from zoo.evaluation.uncertainty import intervals, p_against_first

with warnings.catch_warnings(action="ignore"):
    import sed_eval

LABELS = ["a", "b"]


def held_out(seed=0, clips=8, error=0.15, each=12):
    """Dense, overlapping events, some of them short, so that a greedy matching would differ."""
    rng, own = np.random.default_rng(seed % 2), np.random.default_rng(seed)
    truth, found = [], []
    for clip in range(clips):
        for start, length, label in zip(
            rng.uniform(1, 9, each), rng.exponential(0.7, each), rng.integers(2, size=each), strict=True
        ):
            truth.append((0, clip, label, start, start + length + 0.05, 1, True))
            for _ in range(own.poisson(1)):
                onset = max(start + own.normal(0, error), 0)
                end = onset + max(length + own.normal(0, error), 0.04)
                found.append((0, clip, label, onset, end, score := own.random(), score > 0.2))
    names, nothing = np.arange(clips).astype(str), np.full(clips, np.nan)
    shared = {"paths": names, "starts": nothing, "ends": nothing, "digests": names, "folds": names}
    own = {"truth": np.array(truth, EVENT), "found": np.array(found, EVENT), "seconds": np.full(clips, 30.0)}
    histograms = np.ones((1, clips, 2, 2, BINS), "uint32")
    about = {"labels": np.array(LABELS), "seeds": np.array([0]), "multi_label": True, "groups": np.arange(clips)}
    return HeldOutEvents(**about, **shared, **own, histograms=histograms)


def by_sed_eval(held):
    scorers = {
        "event": sed_eval.sound_event.EventBasedMetrics(LABELS, t_collar=0.2, percentage_of_length=0.2),
        "segment": sed_eval.sound_event.SegmentBasedMetrics(LABELS, time_resolution=1.0),
    }
    for clip in range(len(held.paths)):
        lists = [
            [
                {"filename": "x", "event_label": LABELS[e["label"]], "onset": e["start"], "offset": e["end"]}
                for e in events[(events["clip"] == clip) & events["kept"]]
            ]
            for events in (held.truth, held.found)
        ]
        for scorer in scorers.values():
            scorer.evaluate(*lists)
    return scorers


def named(kind, scores):
    own = scores["f_measure"]
    return {f"{kind}_f1": own["f_measure"], f"{kind}_precision": own["precision"], f"{kind}_recall": own["recall"]}


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0.05, 0.15, 0.4]))
def test_scores_are_sed_evals_overall_and_for_each_class(seed, error):
    held = held_out(seed, 3, error, 25)
    for kind, scorer in by_sed_eval(held).items():
        pairs = [(held, scorer.results_overall_metrics())]
        pairs += [(held.of_class(i), scorer.results_class_wise_metrics()[name]) for i, name in enumerate(LABELS)]
        for own, theirs in pairs:
            assert {name: own.scores(0)[name] for name in named(kind, theirs)} == pytest.approx(named(kind, theirs))
    counts = by_sed_eval(held)["event"].overall
    assert held.scores(0)["false_alarms_per_hour"] == pytest.approx((counts["Nsys"] - counts["Ntp"]) * 40)
    assert held.credit().sum() == pytest.approx(held.scores(0)["event_f1"])


def test_a_later_event_never_takes_an_earlier_ones_match_away():
    true = np.array([[1.0, 1.1], [1.3, 1.4]])
    assert match(true, np.array([[1.15, 1.25], [0.9, 1.0], [1.0, 1.1]])).tolist() == [1, 0, -1]


def test_frame_auc_is_scikit_learns():
    rng, active = np.random.default_rng(0), np.zeros(5000, bool)
    active[1000:1500] = True
    scores = (1 / (1 + np.exp(5 - 4 * active - 3 * rng.normal(size=5000)))).astype("float32")
    pieces = np.split(np.stack([scores, scores], axis=1)[:, None], [700, 1200])
    own = judge_recording(pieces, [(140.0, 160.0, 0)], (100, 200), 0.04, [Postprocessing()])
    held = replace(held_out(clips=1), **own | {"histograms": own["histograms"][None]}, labels=np.array(["a"]))
    assert held.scores(0)["auc"] == pytest.approx(roc_auc_score(active, scores), abs=2e-4)


def test_intervals_and_paired_tests_go_by_groups():
    held = held_out(clips=30)
    low, high = intervals(held)["event_f1"]
    assert low < held.scores(0)["event_f1"] < high < low + 0.2
    assert not intervals(replace(held, groups=np.zeros(30, int)))
    _, equal, worse = p_against_first([held_out(0, 30, 0.05), held_out(2, 30, 0.05), held_out(4, 30, 0.3)])
    assert worse < 0.05 < equal


def test_no_false_alarm_in_a_little_audio_is_not_shown_as_certain():
    held = held_out(clips=4)
    perfect = intervals(replace(held, found=held.truth))
    assert perfect["false_alarms_per_hour"] == pytest.approx([0, 3.689 * 30], rel=1e-3)
    assert perfect["event_f1"][0] < 0.95


def test_settings_follow_the_events_and_a_wanted_rate_of_false_alarms():
    rng, scores = np.random.default_rng(0), np.zeros((40_000, 1, 2), "float32")
    starts = np.arange(20) * 2000
    for start in starts:  # Each lasts 40 s and keeps dropping out. A decoy of any strength follows.
        scores[start : start + 1000, 0, 0] = rng.uniform(0.7, 1) * (np.arange(1000) % 50 < 45)
        scores[start + 1300 : start + 1700, 0, 0] = rng.uniform(0.3, 0.8)
    truth = [np.column_stack([starts, starts + 1000]) * 0.04]

    def hits_and_alarms(allowed):
        [chosen] = choose_postprocessing(Validation(scores, truth, np.ones(scores.shape[:2], bool), 0.04), allowed)
        events = chosen.candidates(scores[:, 0])
        right = match(truth[0], events[events[:, 2] >= chosen.threshold, :2] * 0.04) >= 0
        return right.sum(), (~right).sum()

    assert hits_and_alarms(None)[0] >= 17
    assert hits_and_alarms(0)[1] == 0
    assert hits_and_alarms(8) == (20, 8)


def test_the_tolerance_grows_with_an_events_length_and_can_be_set():
    true = np.array([[10, 10.5], [20, 60]], float)
    assert match(true, np.array([[10.3, 10.5], [22, 55]])).tolist() == [-1, 1]
    assert match(true, np.array([[10.3, 10.5], [22, 60]]), 0.4).tolist() == [0, -1]


def test_no_class_is_claimed_that_is_usually_wrong():
    scores = np.zeros((3000, 2, 2), np.float32)
    starts = np.arange(30) * 100
    for number, start in enumerate(starts):
        scores[start + 10 : start + 30, 0, 0] = 0.9
        scores[start + 50 : start + 70, 1, 0] = 0.7 + 0.005 * number  # It has nothing to do with its events.
    truth = [np.column_stack([starts + 10, starts + 30]) * 0.04, np.column_stack([starts + 50, starts + 70])[:6] * 0.04]
    validation = Validation(scores, truth, np.ones((3000, 2), bool), 0.04)
    good, bad = choose_postprocessing(validation)
    assert good.threshold < 0.8 < 0.845 < bad.threshold
    assert [validation.is_learnt(0, good), validation.is_learnt(1, bad)] == [True, False]
