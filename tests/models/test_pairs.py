"""Walks the registries, so that a new backbone or head is tested without a line here."""

import numpy as np
import pytest
import torch
from sounds import RATE, noisy
from support import small_backbone, write_classes

from zoo import load_model, run
from zoo.audio.sources import Samples
from zoo.models.backbone import build_backbone
from zoo.models.classifier import Classifier
from zoo.models.extraction import extract, inputs_of
from zoo.models.predictor import configure
from zoo.registry import backbones, heads

# These differ from a smaller one in their sizes alone.
LARGER = ("resnet50", "densenet201", "mn10", "mn20", "mn40", "ced_mini", "ced_small", "ced_base")


@pytest.mark.parametrize("name", [name for name in backbones.entries if name not in LARGER[2:]])
def test_every_head_on_every_backbone_scores_a_clip_the_same_in_any_batch(name):
    backbone = build_backbone(small_backbone(name))
    backbone.fit_window(np.array([1.5]))
    waves = [noisy(seconds=1), noisy(900, 4), noisy(seconds=0.05), np.zeros(RATE, "float32")]
    inputs = [inputs_of(Samples(wave, RATE)) for wave in waves]
    together, [alone] = list(extract(backbone, [inputs], ["sequence"])), extract(backbone, [inputs[:1]], ["sequence"])
    shape = backbone.shape()
    for head_name in heads.entries:
        if not shape.width and heads.component(head_name).needs == "sequence":
            continue  # Several backbones together have no one sequence.
        head = heads.create({"name": head_name}, shape, 3).eval()
        head.standardise_on([clip[head.needs].reshape(-1, clip[head.needs].shape[-1]) for clip in together])
        classifier = Classifier(backbone, head, configure(backbone, {}, list("abc"), shape=shape))
        batched = classifier.probabilities([clip[head.needs] for clip in together])
        np.testing.assert_allclose(batched.sum(axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(batched[0], classifier.probabilities([alone[head.needs]])[0], atol=2e-3)


@pytest.mark.parametrize("name", list(heads.entries))
def test_padding_never_reaches_a_heads_result(name):
    torch.manual_seed(0)
    shape = build_backbone({"name": "tiny"}).shape()
    head = heads.create({"name": name}, shape, 3).eval()
    head.mean.normal_()
    clips = [torch.randn(n, shape.width) if head.needs == "sequence" else torch.randn(shape.pooled) for n in (1, 7, 90)]
    torch.testing.assert_close(head.of_clips(clips), torch.cat([head.of_clips([clip]) for clip in clips]))


@pytest.mark.parametrize("name", [name for name in backbones.entries if name not in LARGER])
def test_every_backbone_trains_and_reloads_with_its_tested_scores(name, tmp_path):
    folder, spec = write_classes(tmp_path / "clips", each=3), small_backbone(name)
    tunable = any(True for _ in build_backbone(spec).parameters()) and name not in ("concat", "auto")
    train = {"unfreeze": 1 if tunable else "none", "epochs": 1, "validation": 0}
    results = run({"data": {"path": folder}, "backbone": spec, "split": {"test": 0.3}, "train": train})
    with np.load(results.best_model.parent / "held_out.npz") as held:
        model = load_model(results.best_model)
        for path, expected in zip(held["paths"], held["probabilities"][0], strict=True):
            scores = model.predict(folder / path).scores
            np.testing.assert_allclose([scores[label] for label in model.labels], expected, atol=2e-3)
    assert str(tmp_path) not in (results.best_model / "config.json").read_text()


def test_a_shared_scale_keeps_the_features_proportions():
    head = heads.create({"name": "cnn", "scale": "shared"}, build_backbone("mfcc").shape(), 3)
    head.standardise_on([torch.tensor([[-1.0], [1.0]]) * torch.tensor([1.0, 7.0]).repeat(20)])
    torch.testing.assert_close(head.scale, torch.full([40], 5.0), atol=0.01, rtol=0)
