import pytest
import torch

from zoo.models.backbone import build_backbone
from zoo.models.classifier import Classifier
from zoo.models.heads.linear import Linear
from zoo.models.loading import backbone_to_go_on_from
from zoo.models.predictor import configure


@pytest.mark.parametrize("bands", [(4, 4), (4, None), (None, 4, None)])
def test_parts_of_one_shape_each_take_their_own_weights(tmp_path, bands):
    saved = build_backbone({"name": "concat", "of": [{"name": "mn04", "weights": "none", "bands": n} for n in bands]})
    for number, part in enumerate(saved.parts):
        torch.nn.init.constant_(next(part.parameters()), number + 1)
    shape = saved.shape()
    Classifier(saved, Linear(shape, 2), configure(saved, {"name": "linear"}, ["a", "b"], shape=shape)).save(tmp_path)
    spec, _ = backbone_to_go_on_from(tmp_path, {"weights": str(tmp_path)})
    assert [part.weights_digest for part in build_backbone(spec).parts] == [part.weights_digest for part in saved.parts]
