import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sounds import RATE, noisy
from support import network, write_classes
from torch.nn import functional

from zoo import load_model, run
from zoo.arrays import sigmoid
from zoo.errors import ZooError
from zoo.export.write import write_onnx
from zoo.store import catalogue


@pytest.mark.parametrize("sound", ["noise", "chirp"])
def test_it_computes_what_the_authors_network_does(reference, mn04_weights, yamnet_weights, sound):
    expected, tagger = np.load(reference("efficientat_mn04.npz")), load_model("mn04").backend.predictor
    [extractor], labels = tagger.extractors, tagger.config.labels
    x = extractor.front.transform(expected[f"{sound}_wave"][None])
    embedding = extractor.encoder(x, ["windows"])["windows"][0]
    for name, found in (("logmel", x[0]), ("embedding", embedding)):
        np.testing.assert_allclose(found[0], expected[f"{sound}_{name}"], atol=1e-3)
    scores = tagger.probabilities([embedding])[0]
    np.testing.assert_allclose(scores, sigmoid(expected[f"{sound}_logits"]), atol=2e-7, rtol=1e-3)
    with reference("audioset_classes.csv").open() as file:
        assert labels == [row["display_name"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("name", ["mn04", "mn05", "mn10", "mn20", "mn40"])
def test_each_width_loads_the_official_shapes(reference, name):
    with reference("efficientat_shapes.tsv").open() as file:
        shapes = {row["key"]: row[name] for row in csv.DictReader(file, delimiter="\t")}
    torch.save({key: torch.ones([int(n) for n in shape.split("x") if n]) for key, shape in shapes.items()}, "w.pt")
    assert network({"name": name, "weights": "w.pt"}).net[-1][0].out_channels == int(shapes["features.16.1.bias"])
    with pytest.raises(ZooError, match="do not fit"):
        network({"name": "mn05" if name == "mn04" else "mn04", "weights": "w.pt"})


@pytest.fixture
def unfolded(mn04_weights):
    """The same network in other bytes, with batch norms that have statistics of their own."""
    weights, generator = torch.load(mn04_weights), torch.Generator().manual_seed(0)
    for stem in [key.removesuffix("1.running_var") for key in weights if key.endswith("running_var")]:
        kernel, gain, bias, mean, variance = (
            weights[stem + key] for key in ("0.weight", "1.weight", "1.bias", "1.running_mean", "1.running_var")
        )
        own = gain / (variance + 1e-3).sqrt()
        new_gain, new_mean, new_variance = 0.01 + torch.rand(3, len(bias), generator=generator)
        new = new_gain / (new_variance + 1e-3).sqrt()
        weights[f"{stem}0.weight"] = kernel * (own / new)[:, None, None, None]
        weights[f"{stem}1.bias"] = bias - mean * own + new_mean * new
        weights |= {
            f"{stem}1.weight": new_gain,
            f"{stem}1.running_mean": new_mean,
            f"{stem}1.running_var": new_variance,
        }
    Path("weights").mkdir()
    torch.save(weights, Path("weights", mn04_weights.name))
    return weights


def test_batch_norms_are_folded_rightly(unfolded, mn04_weights):
    backbone, x = network({"name": "mn04", "weights": f"weights/{mn04_weights.name}"}), torch.randn(1, 1, 16, 16)
    statistics = (unfolded[f"features.0.1.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
    plain = functional.batch_norm(
        functional.conv2d(x, unfolded["features.0.0.weight"], None, 2, 1), *statistics, eps=1e-3
    )
    torch.testing.assert_close(backbone.run_block(0, x), functional.hardswish(plain), atol=1e-4, rtol=1e-4)


def test_a_catalogue_model_knows_its_backbone_by_what_it_computes(unfolded, mn04_weights, monkeypatch):
    expected = load_model("mn04-esc50").predict(noisy(), RATE).scores
    monkeypatch.setenv("ZOO_WEIGHTS_DIR", "weights")
    assert load_model("mn04-esc50").predict(noisy(), RATE).scores == pytest.approx(expected, abs=1e-3)
    torch.save(
        unfolded | {"features.9.block.2.1.bias": unfolded["features.9.block.2.1.bias"] + 1},
        Path("weights", mn04_weights.name),
    )
    with pytest.raises(ZooError, match="not those"):
        load_model("mn04-esc50")


def test_it_tags_a_dog(real_data, mn04_weights, yamnet_weights):
    assert {"Dog", "Bark"} <= set(load_model("mn04").predict(real_data("esc10") / "audio/1-30226-A-0.ogg").top(5))


def test_fifty_classes_export_in_under_a_megabyte(real_data, mn04_weights):
    model = load_model("mn04-esc50")
    clips = [model.source(path) for path in sorted((real_data("esc50") / "audio").iterdir())[::50]]
    written = write_onnx(model.backend.predictor, Path("small.onnx"), clips)
    assert (Path("small.onnx").stat().st_size < 1_000_000, written.int8.agreement) == (True, 1)
    assert "mn04-esc50" in catalogue.ready_models()


@pytest.mark.parametrize("bands", [None, 2])
def test_a_model_keeps_its_pooling(bands):
    spec = {"name": "yamnet", "weights": "none", "bands": bands}
    results = run({"data": str(write_classes(Path("clips"), each=3)), "backbone": spec, "split": {"test": 0.3}})
    config = json.loads((shutil.copytree(results.best_model, "m") and Path("m/config.json")).read_text())
    assert ("bands" in config["backbone"]) == bool(bands)
    assert load_model("m").backend.predictor.networks[0].bands == bands


def test_a_damaged_copy_of_the_weights_is_converted_again(mn04_weights):
    expected = load_model("mn04-esc50").embed(noisy(), RATE)
    [copy] = Path("cache").rglob("*.safetensors")
    whole = copy.read_bytes()
    copy.write_bytes(whole[:-90_000] + bytes(40_000) + whole[-50_000:])
    np.testing.assert_array_equal(load_model("mn04-esc50").embed(noisy(), RATE), expected)
    assert copy.read_bytes() == whole
