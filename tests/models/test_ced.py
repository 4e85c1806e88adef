import numpy as np
import pytest
import torch
from scipy.special import expit
from support import network

from zoo import load_model


@pytest.mark.parametrize("sound", ["noise", "chirp"])
def test_it_computes_what_the_authors_port_does(reference, sound):
    folder = reference("ced-random")
    expected, backbone = np.load(folder / "expected.npz"), network({"name": "ced_tiny", "weights": str(folder)})
    x = backbone.front.transform(torch.from_numpy(wave := expected[f"{sound}_wave"])[None])
    np.testing.assert_allclose(x[0, 0], expected[f"{sound}_logmel"], atol=0.05)
    np.testing.assert_allclose(backbone(x)[0][0], expected[f"{sound}_tokens"], atol=2e-3)
    prediction = load_model(folder).predict(wave, 16_000)
    np.testing.assert_allclose(prediction.probabilities, expit(expected[f"{sound}_logits"]), atol=1e-3)
    assert prediction.classes[-1] == "class 6"


@pytest.mark.parametrize(("name", "millions"), [("ced_tiny", 5.4), ("ced_mini", 9.6)])
def test_the_named_sizes(name, millions):
    backbone = network({"name": name, "weights": "none"})
    assert sum(p.numel() for p in backbone.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
