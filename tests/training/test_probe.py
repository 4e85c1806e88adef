import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model import Ridge as TheirRidge
from sklearn.metrics import balanced_accuracy_score
from support import probabilities

from zoo import run
from zoo.registry import heads
from zoo.store.saved import Shape
from zoo.training import probe, probe_rows, ridge


def blobs(rows, width, classes=3, spread=0.5):
    rng, labels = np.random.default_rng(0), np.arange(rows) % classes
    centres = spread * rng.normal(size=(classes, width))
    return np.float32(rng.normal(size=(rows, width)) + centres[labels]), labels


def rows_of(x, labels, copies=1, **options):
    clips = np.tile(np.arange(len(x)), copies)
    targets, weights = np.eye(labels.max() + 1, dtype="f")[labels[clips]], np.full(len(clips), 1 / copies, "f")
    return probe_rows.ProbeRows(
        clips, np.arange(copies).repeat(len(x)), x[clips], targets, weights, clips // 7 % 4, **options
    )


def fitted(rows, **options):
    width = rows.x.shape[1]
    head = heads.create(
        {"name": "linear"} | options, Shape(pooled=width, last=[], steps=1, width=1), rows.targets.shape[1]
    )
    return head, probe.fit_probe(head, rows, np.unique(rows.clips), [width], 0)


def logits(head, x):
    return head.array_logits(x)


@pytest.mark.parametrize("width", [10, 300])
@pytest.mark.parametrize("without", [None, 2])
def test_either_gram_matrix_gives_scikit_learns_solution(width, without):
    (x, labels), weights, parts = blobs(200, width), np.arange(200, dtype="f") % 3, np.arange(200) % 4
    kept, targets = (parts != without) if without else parts >= 0, np.eye(3, dtype="f")[labels]
    design = np.c_[x, np.full(200, ridge.BIAS)]
    theirs = TheirRidge(30, fit_intercept=False).fit(design[kept], targets[kept], weights[kept])
    np.testing.assert_allclose(
        ridge.Ridge(x, targets, weights, parts).scores(30, without), theirs.predict(design), atol=1e-4
    )


@pytest.mark.parametrize("width", [10, 300])
def test_the_final_fit_uses_every_row_when_the_inner_folds_use_few(monkeypatch, width):
    x, labels = blobs(200, width)
    whole, _ = fitted(rows_of(x, labels), name="ridge", l2=0.1)
    monkeypatch.setattr(probe_rows, "MAX_INNER_CLIPS", 50)
    head, trial = fitted(rows_of(x, labels), name="ridge", l2=0.1)
    assert len(trial.clips) == 50
    np.testing.assert_allclose(logits(head, x), logits(whole, x), atol=1e-3, rtol=0)


@pytest.mark.parametrize("most", [400, 6000])
def test_views_cost_the_inner_folds_no_clips(monkeypatch, most):
    monkeypatch.setattr(probe_rows, "MAX_INNER_ROWS", most)
    one, four = (fitted(rows_of(*blobs(200, 300), copies))[1] for copies in (1, 4))
    np.testing.assert_array_equal(four.clips, one.clips)
    np.testing.assert_allclose(four.logits, one.logits, atol=0.01)


def test_a_class_between_two_others_is_not_masked():
    labels = np.arange(600) % 3
    x = np.float32(np.random.default_rng(0).normal(size=(600, 2)) + 3 * labels[:, None])
    plain, ours = (
        (logits(fitted(rows_of(x[:300], labels[:300]), name=n)[0], x[300:]).argmax(1) == labels[300:]).mean()
        for n in ("ridge", "linear")
    )
    theirs = LogisticRegression().fit(x[:300], labels[:300]).score(x[300:], labels[300:])
    assert plain < 0.85 < theirs - 0.01 <= ours


def test_a_rare_class_is_found_where_features_outnumber_clips():
    x, labels = blobs(2000, 600, 2, 0.12)
    train = np.r_[np.flatnonzero(labels[:1000] == 0)[:400], np.flatnonzero(labels[:1000] == 1)[:20]]
    rows = rows_of(x[train], labels[train], balanced=True)
    rows.weights, rows.parts = rows.targets @ np.float32([0.525, 10.5]), np.arange(420) % 4
    theirs = LogisticRegression(class_weight="balanced").fit(x[train], labels[train]).predict(x[1000:])
    ours = logits(fitted(rows)[0], x[1000:]).argmax(1)
    assert balanced_accuracy_score(labels[1000:], ours) >= balanced_accuracy_score(labels[1000:], theirs)


@pytest.mark.parametrize("backbone", ["mfcc", {"name": "mfcc", "coefficients": 4}])
def test_features_that_stay_on_disk_give_the_same_model(clips, monkeypatch, backbone):
    held = probabilities(run(clips, backbone=backbone, out="held"))
    monkeypatch.setattr(probe_rows, "HELD_VALUES", 1)
    monkeypatch.setattr(ridge, "ROWS_AT_ONCE", 5)
    np.testing.assert_allclose(probabilities(run(clips, backbone=backbone, out="read")), held, atol=1e-3)
