import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from zoo.models.heads.linear import Linear
from zoo.registry import heads
from zoo.store.saved import Shape
from zoo.training import probe
from zoo.training.logistic import Problems, solve
from zoo.training.probe_rows import ProbeRows


def blobs(rows, width, classes=3):
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    return (rng.normal(size=(rows, width)) + rng.normal(size=(classes, width))[labels] / 2).astype("float32"), labels


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("penalty", [0.1, 10])
def test_each_problem_gets_scikit_learns_solution(multi_label, penalty):
    x, labels = blobs(90, 12)
    weights, targets = (
        np.random.default_rng(1).integers(3, size=(2, 90)).astype("float32"),
        np.eye(3, dtype="f")[labels].T,
    )
    solutions = solve(
        Problems(x, targets, weights, penalty, "sigmoid" if multi_label else "softmax"), (x**2).sum(axis=0), 1e-7
    )
    for solution, weight in zip(solutions, weights, strict=True):
        model = LogisticRegression(C=1 / penalty, fit_intercept=False, tol=1e-9, max_iter=5000)
        expected = np.vstack(
            [model.fit(x.astype(float), y, weight).coef_ for y in (targets if multi_label else [labels])]
        )
        np.testing.assert_allclose(solution, expected, atol=0.02)


@pytest.mark.parametrize(
    ("losses", "ends"),
    [
        ([2], False),
        ([2, 2.1], True),
        ([2, 1.98], False),
        ([2, 1.98, 1.95], False),
        ([2, 1, 0.8], False),
        ([2, 1, 0.98], True),
    ],
)
def test_the_search_for_a_penalty_ends_once_the_loss_rises_or_levels_off(losses, ends):
    assert probe._levelled_off(losses) == ends


@pytest.mark.parametrize("inner_rows", [50, 3000])
@pytest.mark.parametrize("width", [10, 300])
def test_the_ridge_head_is_scikit_learns(monkeypatch, width, inner_rows):
    (x, labels), ones = blobs(200, width), np.ones(200, "float32")
    head = heads.create({"name": "ridge", "l2": 0.3}, Shape(pooled=width, last=[], steps=1, width=1), 3)
    rows = ProbeRows(np.arange(200), np.c_[x, ones], np.eye(3, dtype="f")[labels], ones, np.arange(200) % 4, ones > 0)
    monkeypatch.setattr(probe, "MAX_INNER_CLIPS", inner_rows)
    probe.fit_probe(head, rows, False, False, 0)
    expected = Ridge(0.3 * width).fit(x, probe.MARGIN * (2 * rows.targets - 1)).predict(x)
    np.testing.assert_allclose(head.of_clips(list(torch.tensor(x))).detach(), expected, atol=0.15)


@pytest.mark.parametrize("width", [10, 300])
def test_the_final_fit_uses_every_row_when_the_inner_folds_use_few(monkeypatch, width):
    x, labels = blobs(200, width)

    def fitted():
        head = Linear(Shape(pooled=width, last=[], steps=1, width=1), 3, l2=0.1)
        ones = np.ones(200, "float32")
        rows = ProbeRows(
            np.arange(200), np.c_[x, ones], np.eye(3, dtype="f")[labels], ones, np.arange(200) % 4, ones > 0
        )
        probe.fit_probe(head, rows, False, False, 0)
        return head.of_clips(list(torch.tensor(x))).softmax(1)

    whole = fitted()
    monkeypatch.setattr(probe, "MAX_INNER_CLIPS", 50)
    torch.testing.assert_close(fitted(), whole, atol=0.02, rtol=0)


@pytest.mark.parametrize("limit", [50, 200])
@pytest.mark.parametrize("width", [10, 300])
def test_views_cost_the_inner_folds_no_clips(monkeypatch, width, limit):
    x, labels = blobs(200, width)
    monkeypatch.setattr(probe, "MAX_INNER_CLIPS", limit)

    def held_out(copies):
        clips, head = (
            np.tile(np.arange(200), copies),
            heads.create({"name": "ridge"}, Shape(pooled=width, last=[], steps=1, width=1), 3),
        )
        weights, targets = np.full(len(clips), 1 / copies, "float32"), np.eye(3, dtype="f")[labels[clips]]
        rows = ProbeRows(clips, np.c_[x[clips], weights], targets, weights, clips % 4, np.arange(len(clips)) < 200)
        return probe.fit_probe(head, rows, False, False, 0)

    (clips, logits), (expected_clips, expected) = held_out(4), held_out(1)
    np.testing.assert_array_equal(clips, expected_clips)
    np.testing.assert_allclose(logits, expected, atol=0.3)
