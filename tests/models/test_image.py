import pytest
import timm
import torch
from safetensors.torch import save_file
from support import network

from zoo.errors import ZooError


@pytest.mark.parametrize("name", ["resnet18", "densenet121", "inception_v3"])
def test_the_chain_of_blocks_is_timms_own_network(name):
    original = timm.create_model(name).eval()
    save_file(original.state_dict(), "w.safetensors")
    backbone = network({"name": f"timm:{name}", "weights": "./w.safetensors", "three_windows": True})
    x = backbone.front(torch.randn(48_000))
    assert x.shape == (1, 3, 128, 75)
    with torch.no_grad():
        expected = original.forward_features(x)
    torch.testing.assert_close(backbone(x)[0], expected, atol=1e-4 * expected.abs().max(), rtol=1e-3)


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet", "test_convnext", "swin_tiny_patch4_window7_224"])
def test_other_families_pool_several_depths_and_unfreeze_their_top(name):
    backbone = network({"name": f"timm:{name}", "weights": "none", "window_s": 2})
    assert len(backbone(backbone.front(torch.randn(64_000)))[1]) == 3
    assert backbone.sequence(backbone(backbone.front(torch.randn(64_000)))[0]).shape[1] > 1
    backbone.unfreeze(1)
    trainable = [parameter.requires_grad for parameter in backbone.parameters() if parameter.ndim > 1]
    assert trainable[-1]
    assert not trainable[0]


def test_an_unknown_model_gets_the_nearest_name():
    with pytest.raises(ZooError, match="Did you mean 'resnet34'"):
        network({"name": "timm:resnett34"})
