import numpy as np
import pytest
from sounds import noisy, write
from support import write_table

from zoo import load_model, run
from zoo.evaluation.calibration import fit_thresholds
from zoo.store.saved import NEVER


@pytest.mark.parametrize("positives", [2, 4, 12, 60])
def test_a_class_with_random_scores_is_never_predicted(positives):
    rng = np.random.default_rng(positives)
    truth = np.stack([np.arange(300) % 3 == 0, rng.permutation(300) < positives], axis=1)
    probabilities = np.stack([np.where(truth[:, 0], 0.9, 0.1), rng.random(300)], axis=1)
    assert fit_thresholds(probabilities, truth) == [0.5, NEVER]


def test_a_threshold_gives_up_recall_to_be_usually_right():
    truth = np.r_[np.ones(5, bool), np.arange(100) % 3 == 2][:, None]
    scores = np.linspace(1, 0.01, len(truth))[:, None]
    predicted = scores >= fit_thresholds(scores, truth)
    assert predicted.sum() >= 5 and truth[predicted].mean() > 0.5


def test_a_rare_class_that_makes_no_mistake_keeps_the_shared_threshold():
    truth = np.stack([np.arange(40) < 20, np.arange(40) == 30], axis=1)
    assert fit_thresholds(np.where(truth, 0.9, 0.1), truth) == [0.5, 0.5]


@pytest.fixture
def rows():
    rows = []
    for number in range(80):
        label, hertz = [("low", 400), ("high", 3000)][number % 2]
        write(f"{number}.wav", noisy(hertz, 0.6, number))
        rows.append({"path": f"{number}.wav", "label": label + ("|ghost" if number % 7 == 0 else ""), "group": number})
    write_table("labels.csv", [list(rows[0]), *(row.values() for row in rows)])
    return rows


@pytest.mark.parametrize(("ghosts", "saved"), [([NEVER, NEVER, 0.6, 0.9], NEVER), ([NEVER, 0.6, 0.7, 0.9], 0.9)])
def test_the_saved_model_and_its_warning_follow_most_folds(rows, monkeypatch, ghosts, saved):
    fitted = iter([ghost, 0.5, 0.5] for ghost in ghosts)
    monkeypatch.setattr("zoo.training.classifier_trainer.fit_thresholds", lambda *_: next(fitted))
    results = run("labels.csv", ["backbone=tiny", "split.folds=3"])
    assert load_model(results.best_model).config.thresholds == [saved, 0.5, 0.5]
    assert any("never predicted" in warning for warning in results[0]["warnings"]) == (saved == NEVER)


def test_the_results_name_a_class_that_was_not_learnt(rows):
    results = run("labels.csv", ["backbone=tiny", "split.test=0.25"])
    [warning] = [warning for warning in results[0]["warnings"] if "not learnt" in warning]
    assert warning.endswith(": ghost.")
    predictions = load_model(results.best_model).predict([row["path"] for row in rows])
    assert {label for one in predictions for label in [one.label, *one.labels]} == {"low", "high"}
    assert load_model(results.best_model).predict(np.zeros(8000), 16_000).labels == []
