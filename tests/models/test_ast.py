import numpy as np
import pytest
import torch
import transformers
from sounds import RATE, noisy
from support import SMALL_AST, extractors_of, features_of, network, save_small_ast

from zoo import load_model
from zoo.errors import ZooError
from zoo.models.networks.ast import _attend


def ast(**options):
    return network({"name": "ast", **options})


@pytest.mark.parametrize("seconds", [0.05, 4, 10.255])
def test_logits_match_transformers_from_the_waveform(tmp_path, seconds):
    theirs, wave = save_small_ast(tmp_path / "ast"), noisy(seconds=seconds)
    extractor = transformers.ASTFeatureExtractor(mean=-5.0, std=4.0)
    extractor.save_pretrained(tmp_path / "ast")
    with torch.no_grad():
        expected = theirs(**extractor(wave, sampling_rate=RATE, return_tensors="pt")).logits
    model = load_model(tmp_path / "ast", device="cpu")
    classifier = model.backend.predictor
    [features] = features_of(classifier.extractors, [wave], ["windows"])
    torch.testing.assert_close(classifier.head.layer(torch.tensor(features["windows"])), expected, atol=1e-4, rtol=0)
    scores = model.predict(wave, RATE).scores
    np.testing.assert_allclose([scores[label] for label in model.labels], expected.softmax(1)[0], atol=1e-4)


def test_leaving_out_the_last_layers_other_tokens_changes_nothing(tmp_path):
    save_small_ast(tmp_path / "ast")
    backbone, x = ast(weights=str(tmp_path / "ast")), torch.randn(2, 1, 128, 98)
    (short, pooled), (whole, expected) = backbone(x, sequence=False), backbone(x)
    assert (short.shape[1], whole.shape[1]) == (2, 110)
    torch.testing.assert_close(pooled, expected)


def test_attention_in_bfloat16_agrees_with_torchs():
    parts = (2 * torch.randn(3, 2, 4, 30, 16, generator=torch.Generator().manual_seed(0))).bfloat16()
    expected = torch.nn.functional.scaled_dot_product_attention(*parts.float())
    assert (_attend(*parts, 0.0) - expected).norm() < 0.02 * expected.norm()


def test_audiosets_classes_are_sigmoids(tmp_path):
    save_small_ast(tmp_path / "ast", labels=527)
    assert sum(load_model(tmp_path / "ast").predict(noisy(), RATE).scores.values()) > 100


def test_a_shorter_window_takes_the_centre_of_the_position_grid(tmp_path):
    stored = save_small_ast(tmp_path / "ast").base_model.embeddings.position_embeddings
    [extractor] = extractors_of({"name": "ast", "weights": str(tmp_path / "ast")}, clip_s=4)
    backbone = extractor.encoder.backbone
    assert (extractor.front.frames, extractor.shape.steps) == (398, 39)
    centre = stored[:, 2:].unflatten(1, (12, 101))[:, :, 31:70].flatten(1, 2)
    assert torch.equal(backbone.positions(39), torch.cat([stored[:, :2], centre], dim=1))
    assert backbone.positions(150).shape[1] == 2 + 12 * 150


@pytest.mark.parametrize("top", ["all", 1])
def test_patchout_drops_its_share_in_training_alone(top):
    backbone, x = ast(weights="none", config=SMALL_AST, patchout=0.4), torch.randn(1, 1, 128, 398).expand(2, -1, -1, -1)
    backbone.unfreeze(top)
    assert backbone(x)[0].shape[1] == 2 + 12 * 39
    thinned, _ = backbone.train()(x)
    assert (thinned.shape[1] - 2) / (12 * 39) == pytest.approx(0.6, abs=0.01)
    assert not torch.allclose(thinned[0], thinned[1])


def test_a_wider_stride_gives_fewer_tokens():
    backbone = ast(weights="none", config=SMALL_AST, stride=16)
    assert backbone(torch.randn(1, 1, 128, 398))[0].shape[1] == 2 + 8 * 24


def test_deit_weights_carry_over_exactly(tmp_path):
    deit = transformers.DeiTModel(transformers.DeiTConfig(**SMALL_AST, image_size=128)).eval()
    deit.embeddings.position_embeddings.data.normal_()
    deit.save_pretrained(tmp_path / "deit")
    x = torch.randn(1, 1, 128, 128)
    ours, _ = ast(weights=str(tmp_path / "deit"), stride=16)(x)
    torch.testing.assert_close(ours, deit(x.expand(-1, 3, -1, -1)).last_hidden_state, atol=1e-4, rtol=0)


def test_unreachable_weights_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.delenv("ZOO_WEIGHTS_DIR", raising=False)
    with pytest.raises(ZooError, match=r"MIT/ast-finetuned.*could not be fetched.*ZOO_WEIGHTS_DIR"):
        ast()


def test_missing_weights_are_not_made_up(tmp_path):
    model = save_small_ast(tmp_path / "ast")
    model.config.num_hidden_layers = 3
    model.config.save_pretrained(tmp_path / "ast")
    with pytest.raises(ZooError, match="lacks"):
        ast(weights=str(tmp_path / "ast"))
