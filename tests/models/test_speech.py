import json
from pathlib import Path

import pytest
import torch
import transformers
from sounds import RATE, noisy
from support import SMALL_WAV2VEC2, SMALL_WHISPER, network

from zoo import load_model, run
from zoo.errors import ZooError


def test_whisper_is_transformers_own_at_30_s_and_shorter_below():
    config = transformers.WhisperConfig(**SMALL_WHISPER, decoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=8)
    (theirs := transformers.WhisperForConditionalGeneration(config).eval()).save_pretrained("w")
    backbone, wave = network({"name": "whisper", "weights": "./w"}), noisy(seconds=30)
    features = transformers.WhisperFeatureExtractor()(wave, sampling_rate=RATE, return_tensors="pt").input_features
    ours, depths = backbone(backbone.front(torch.tensor(wave)))
    torch.testing.assert_close(ours, theirs.model.encoder(features).last_hidden_state, atol=1e-3, rtol=0)
    x = backbone.front(torch.tensor(noisy(seconds=2)))
    assert (backbone(x)[0].shape[1], len(depths)) == (100, 3)


@pytest.mark.parametrize("kind", ["wav2vec2", "hubert", "wavlm"])
def test_relatives_of_wav2vec2_are_transformers_own(kind):
    theirs = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **SMALL_WAV2VEC2)).eval()
    theirs.save_pretrained("m")
    (extractor := transformers.Wav2Vec2FeatureExtractor(do_normalize=kind != "wavlm")).save_pretrained("m")
    backbone, wave = network("hf:./m"), noisy()
    expected = theirs(**extractor(wave, sampling_rate=RATE, return_tensors="pt")).last_hidden_state
    output, depths = backbone(backbone.front(torch.tensor(wave)))
    torch.testing.assert_close(backbone.sequence(output), expected, atol=1e-4, rtol=0)
    assert len(depths) == 3


def test_remote_code_runs_only_when_asked_for(clips, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**SMALL_WAV2VEC2)).save_pretrained("m")
    Path("m/own.py").write_text("""
from pathlib import Path
from transformers import Wav2Vec2Config, Wav2Vec2Model
Path("ran").touch()
class Config(Wav2Vec2Config):
    model_type = "own"
class Model(Wav2Vec2Model):
    config_class = Config
""")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    Path("m/config.json").write_text(json.dumps(json.loads(Path("m/config.json").read_text()) | own))
    [refused] = run("clips", backbone="hf:./m")
    assert ("trust_remote_code" in refused["error"], Path("ran").exists()) == (True, False)
    folder = run("clips", ["backbone.trust_remote_code=true"], backbone="hf:./m").best_model
    with pytest.raises(ZooError, match="trust_remote_code"):
        load_model(folder)
    assert load_model(folder, trust_remote_code=True).predict(clips / "low/0.wav").label == "low"
