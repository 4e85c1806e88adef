import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics as sk

from zoo.evaluation.calibration import calibration_error, fit_temperature, fit_thresholds
from zoo.evaluation.classification import HeldOutClips, decide
from zoo.evaluation.cost import Meter, settled_ram_mib
from zoo.evaluation.metrics import per_class, weighted_scores
from zoo.evaluation.uncertainty import intervals, p_against_first
from zoo.report import wording
from zoo.report.entries import Entry, FoldScores, SeedScores
from zoo.report.ranking import ranked


def held_out(classes=4, clips=200, skill=2.0, multi_label=False, seed=0, group_size=1):
    rng = np.random.default_rng(99)
    truth = (
        rng.random((clips, classes)) < 0.3 if multi_label else np.eye(classes, dtype=bool)[np.arange(clips) % classes]
    )
    logits = skill * truth + np.random.default_rng(seed).normal(size=truth.shape)
    scores = (expit(logits - 1) if multi_label else softmax(logits, axis=1)).round(2).astype("float32")  # With ties.
    names, nothing = np.arange(clips).astype(str), np.full(clips, np.nan)
    decisions = decide(scores, [0.5] * classes if multi_label else None)
    columns = names, nothing, nothing, names, np.full(clips, "1"), np.arange(clips) // group_size
    shared = dict(zip(("paths", "starts", "ends", "digests", "folds", "groups"), columns, strict=True))
    own = {"truth": truth, "probabilities": scores[None], "decisions": decisions[None]}
    labels = np.arange(classes).astype(str)
    return HeldOutClips(labels=labels, seeds=np.array([0]), multi_label=multi_label, **shared, **own)


def scikit_learns(held, weights=None):
    truth, scores, decisions, options = held.truth, held.probabilities[0], held.decisions[0], {"sample_weight": weights}
    true, said = (truth, decisions) if held.multi_label else (truth.argmax(1), decisions.argmax(1))
    pairs = zip(true.T, said.T, strict=True) if held.multi_label else [(true, said)]
    return {
        "accuracy": sk.accuracy_score(true, said, **options),
        "auc": sk.roc_auc_score(truth, scores, **options),
        "mcc": np.mean([sk.matthews_corrcoef(*pair, **options) for pair in pairs]),
        "uar": sk.recall_score(true, said, average="macro", **options),
        "precision": sk.precision_score(true, said, average="macro", **options),
        **{f"{kind}_f1": sk.f1_score(true, said, average=kind, **options) for kind in ("macro", "weighted", "micro")},
        **({"map": sk.average_precision_score(truth, scores, **options)} if held.multi_label else {}),
    }


@pytest.mark.parametrize("options", [{}, {"classes": 2}, {"multi_label": True}])
def test_scores_and_their_resamples_are_scikit_learns(options):
    held, weights = held_out(**options), np.random.default_rng(0).integers(4, size=200).astype("float32")
    [scores], expected = held.score_seeds(), scikit_learns(held)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    resampled = {name: value[0] for name, value in weighted_scores(held, 0, weights[:, None]).items()}
    assert resampled == pytest.approx(scikit_learns(held, weights), abs=1e-5)
    assert held.credit().sum() == pytest.approx(expected.get("map", expected["accuracy"]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sets(st.integers(0, 199), min_size=1, max_size=9))
def test_a_few_clips_with_absent_classes_score_as_in_scikit_learn(rows):
    held = held_out(skill=1).where(np.array(sorted(rows)))
    true, said = held.truth.argmax(1), held.decisions[0].argmax(1)
    expected = {
        "mcc": sk.matthews_corrcoef(true, said),
        "uar": sk.balanced_accuracy_score(true, said),
        "precision": sk.precision_score(true, said, average="macro"),
        **{f"{kind}_f1": sk.f1_score(true, said, average=kind) for kind in ("macro", "weighted", "micro")},
    }
    [scores], classes = held.score_seeds(), per_class(held)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    ours = [classes[name] for name in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(ours, sk.precision_recall_fscore_support(true, said, labels=range(4)))
    for i in np.flatnonzero(~np.isnan(classes["auc"])):
        curve = sk.roc_curve(held.truth[:, i], held.probabilities[0][:, i], drop_intermediate=False)
        np.testing.assert_allclose(classes["roc"][i], curve[:2])


def test_auc_skips_absent_classes_and_is_null_for_one_class():
    held = held_out()
    rest = held.where(~held.truth[:, 0])
    assert rest.score_seeds()[0]["auc"] == pytest.approx(
        sk.roc_auc_score(rest.truth[:, 1:], rest.probabilities[0][:, 1:])
    )
    assert held.where(held.truth[:, 0]).score_seeds()[0]["auc"] is None


def test_copies_within_a_group_do_not_narrow_the_interval():
    held = held_out(clips=100)
    copied = held.where(np.arange(100).repeat(9))
    width, grouped = (np.ptp(intervals(one)["accuracy"]) for one in (held, copied))
    assert grouped == pytest.approx(width, rel=0.2)
    assert np.ptp(intervals(replace(copied, groups=np.arange(900)))["accuracy"]) < width / 2


def test_a_perfect_score_is_not_certain():
    lows = {name: round(low, 2) for name, (low, high) in intervals(held_out(clips=20, skill=20)).items() if high == 1}
    assert lows == {"accuracy": 0.84, "auc": 0.84, "mcc": 0.68, "uar": 0.84, "macro_f1": 0.84}


def test_only_a_real_difference_is_significant():
    p = p_against_first([held_out(skill=3), held_out(skill=3), held_out(skill=3, seed=1), held_out(skill=1)])
    assert p[1] == 1
    assert p[2] > 0.05 > p[3]


def test_the_best_of_many_equals_seldom_seems_to_win():
    false_wins = 0
    for trial in range(30):
        equals = sorted((held_out(seed=10 * trial + i) for i in range(8)), key=lambda h: -h.credit().sum())
        false_wins += min(p_against_first(equals)) < 0.05
    assert false_wins <= 4


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    truth = rng.multinomial(1, softmax(logits, axis=1)).astype(bool)
    assert fit_temperature(3 * logits, truth, False)[0] == pytest.approx(3, rel=0.05)
    assert calibration_error(softmax(logits, axis=1), truth, False) < 0.03
    assert calibration_error(softmax(3 * logits, axis=1), truth, False) > 0.15


def test_a_few_right_answers_do_not_license_certainty():
    truth = np.eye(2, dtype=bool)[np.arange(8) % 2]
    assert softmax(20 * truth / fit_temperature(20.0 * truth, truth, False)[0], axis=1).max() < 0.96


def test_thresholds_fall_between_the_classes():
    truth = (np.arange(20) < 8)[:, None].repeat(2, axis=1)
    assert fit_thresholds(np.where(truth, [0.3, 0.9], [0.1, 0.7]), truth) == pytest.approx([0.2, 0.8])


def test_a_peak_is_not_inherited():
    idle = settled_ram_mib()
    with Meter().measuring() as first:
        kept = np.ones(200 << 20, np.uint8)
        time.sleep(0.05)
    with Meter(settled_ram_mib() - idle).measuring() as second:
        assert kept.any()
    assert first.peak_ram_mib > second.peak_ram_mib + 150
    assert first.peak_gpu_mib is None


def with_answers(truth, said, group_size=1):
    true, decided = (np.eye(2, dtype=bool)[np.asarray(x, int)] for x in (truth, said))
    base = held_out(2, len(true), group_size=group_size)
    return replace(base, truth=true, decisions=decided[None], probabilities=decided[None].astype("float32"))


def entry(number, held, trained=False, settings=None):
    seeds = [SeedScores(seed=seed, metrics=own) for seed, own in enumerate(held.score_seeds())]
    metrics = {name: np.mean([one.metrics[name] for one in seeds]) for name in (held.ranked_by, "auc")}
    folds = [FoldScores.model_construct(history=[{"epoch": 1}] if trained else [])]
    own = {"ranked_by": held.ranked_by, "metrics": metrics, "seeds": seeds, "folds": folds, "settings": settings}
    return Entry.model_construct(id=number, leak=0, **own)


def judged(*models, **options):
    return ranked([entry(number, held, **options) for number, held in enumerate(models)], dict(enumerate(models)))


def verdicts(*models, **options):
    return [(run.id, run.verdict) for run in judged(*models, **options)]


def test_unbalanced_data_is_ranked_by_uar_against_its_baseline():
    truth = np.arange(2020) < 20
    lazy, useful = with_answers(truth, np.zeros(2020)), with_answers(truth, np.arange(2020) < 100)
    assert (lazy.ranked_by, lazy.baseline, held_out().ranked_by, held_out().baseline) == ("uar", 0.5, "accuracy", 0.25)
    assert verdicts(lazy, useful) == [(1, "best"), (0, "worse")]
    assert intervals(lazy)["uar"][0] <= 0.5 < intervals(useful)["uar"][0] < 0.95


def test_a_tie_needs_evidence_of_a_small_gap():
    truth = np.arange(600) % 2
    near, far = (np.where(np.arange(600) < wrong, 1 - truth, truth) for wrong in (2, 234))
    assert verdicts(*(with_answers(truth, said) for said in (truth, near)))[1] == (1, "not distinguishable")
    assert verdicts(*(with_answers(truth, said, 100) for said in (truth, far)))[1] == (1, "undecided")


def wrong_on_every(*steps, group_size=1):
    """A seed for each of the `steps`, which is wrong on every clip whose number that divides."""
    truth = np.arange(600) // 7 % 2
    seeds = [with_answers(truth, np.where(np.arange(600) % step, truth, 1 - truth), group_size) for step in steps]
    own = {name: np.concatenate([getattr(one, name) for one in seeds]) for name in ("decisions", "probabilities")}
    return replace(seeds[0], seeds=np.arange(len(seeds)), **own)


def test_a_wide_gap_on_each_of_four_speakers_is_named():
    good, poor = (wrong_on_every(step, group_size=150) for step in (50, 3))
    assert verdicts(good, poor)[1] == (1, "worse on these groups")


def test_a_model_is_not_called_worse_for_its_seed():
    good, poor = wrong_on_every(50), wrong_on_every(5)
    assert wording.verdict(judged(good, poor)[1]) == "worse"
    assert wording.verdict(judged(good, poor, trained=True)[1]) == "worse with this seed"
    assert verdicts(good, poor, trained=True, settings="one recipe")[1] == (1, "undecided")
    steady, erratic = wrong_on_every(5, 5, 6), wrong_on_every(100, 100, 2)
    assert wording.verdict(judged(wrong_on_every(50, 60, 40), steady, trained=True)[1]) == "worse"
    assert verdicts(wrong_on_every(50, 60, 40), erratic, trained=True)[1] == (1, "undecided")
