import pytest
import torch
from support import extractors_of

from zoo.models.features import joined_shape
from zoo.models.linear import Linear
from zoo.models.loading import backbone_to_go_on_from
from zoo.models.predictor import Classifier, configure
from zoo.models.spec import describe_parts


@pytest.mark.parametrize("bands", [(4, 4), (4, None), (None, 4, None)])
def test_parts_of_one_shape_each_take_their_own_weights(tmp_path, bands):
    parts = extractors_of({"name": "concat", "of": [{"name": "mn04", "weights": "none", "bands": n} for n in bands]})
    for number, part in enumerate(parts):
        torch.nn.init.constant_(next(part.encoder.backbone.parameters()), number)
    Classifier(parts, Linear(joined_shape(parts), 2), configure(parts, {"name": "linear"}, ["a", "b"])).save(tmp_path)
    backbone, _ = backbone_to_go_on_from(tmp_path, {"weights": str(tmp_path)})
    assert [spec.arrays["net.0.0.weight"].mean() for spec in describe_parts(backbone)] == list(range(len(bands)))
