"""Walks the registries, so that a new backbone or head is tested without a line here."""

import numpy as np
import pytest
import torch
from sounds import RATE, noisy
from support import extractors_of, features_of, network, new_head, small_backbone, write_classes

from zoo import load_model, run
from zoo.models.features import joined_shape
from zoo.models.heads.ensemble import Ensemble
from zoo.models.predictor import Classifier, configure
from zoo.pooling import Pooling
from zoo.registry import backbones, heads

# These differ from a smaller one in their sizes alone.
LARGER = ("resnet50", "densenet201", "mn10", "mn20", "mn40", "ced_mini", "ced_small", "ced_base")


@pytest.mark.parametrize("name", [name for name in backbones.entries if name not in (*LARGER[2:], "auto")])
def test_every_head_on_every_backbone_scores_a_clip_the_same_in_any_batch(name):
    extractors = extractors_of(small_backbone(name))
    waves = [noisy(seconds=1), noisy(900, 4), noisy(seconds=0.05), np.zeros(RATE, "float32")]
    together, [alone] = features_of(extractors, waves), features_of(extractors, waves[:1])
    shape = joined_shape(extractors)
    for clip in together if shape.segments else ():  # So a sequence head can do all that a linear one does.
        pooled = Pooling(*shape.pooling)(clip["segments"])
        np.testing.assert_allclose(pooled, clip["pooled"], atol=1e-4 * np.abs(clip["pooled"]).max())
    for head_name in heads.entries:
        if not shape.width and heads.component(head_name).needs != "pooled":
            continue  # Several backbones together have no one sequence.
        head = new_head(head_name, shape, together)
        classifier = Classifier(extractors, head, configure(extractors, {}, list("abc")))
        batched = classifier.probabilities([clip[head.needs] for clip in together])
        np.testing.assert_allclose(batched.sum(axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(batched[0], classifier.probabilities([alone[head.needs]])[0], atol=2e-3)


@pytest.mark.parametrize("name", list(heads.entries))
def test_padding_never_reaches_a_heads_result(name):
    torch.manual_seed(0)
    shape = extractors_of("tiny")[0].shape
    head = heads.create({"name": name}, shape, 3).in_torch().eval()
    head.mean.normal_()
    clips = [torch.randn((shape.pooled,) if head.needs == "pooled" else (n, shape.pooled)) for n in (1, 7, 90)]
    for whole in (head, Ensemble(head, shape, 3).eval()):
        torch.testing.assert_close(whole.of_clips(clips), torch.cat([whole.of_clips([clip]) for clip in clips]))


@pytest.mark.parametrize("name", [name for name in backbones.entries if name not in LARGER])
def test_every_backbone_trains_and_reloads_with_its_tested_scores(name, tmp_path):
    folder, spec = write_classes(tmp_path / "clips", each=3), small_backbone(name)
    tunable = name not in ("concat", "auto") and any(True for _ in network(spec).parameters())
    train = {"unfreeze": 1 if tunable else "none", "epochs": 1, "validation": 0}
    results = run({"data": {"path": folder}, "backbone": spec, "split": {"test": 0.3}, "train": train})
    with np.load(results.best_model.parent / "held_out.npz") as held:
        model = load_model(results.best_model)
        for path, expected in zip(held["paths"], held["probabilities"][0], strict=True):
            scores = model.predict(folder / path).scores
            np.testing.assert_allclose([scores[label] for label in model.labels], expected, atol=2e-3)
    assert str(tmp_path) not in (results.best_model / "config.json").read_text()


def test_a_shared_scale_keeps_the_features_proportions():
    head = heads.create({"name": "cnn", "scale": "shared", "depths": "last"}, extractors_of("mfcc")[0].shape, 3)
    head.standardise_on([torch.tensor([[-1.0], [1.0]]) * torch.tensor([1.0, 7.0]).repeat(20)])
    torch.testing.assert_close(head.scale, torch.full([40], 5.0), atol=0.03, rtol=0)
