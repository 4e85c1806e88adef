import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import command, need_hub

from zoo import load_model
from zoo.errors import ZooError
from zoo.store.catalogue import ready_models
from zoo.store.saved import read_config, read_weights


@pytest.mark.parametrize("name", list(ready_models()))
def test_an_entry_is_a_small_head_with_an_honest_card(name, capsys):
    folder = ready_models()[name]
    config, card = read_config(folder), (folder / "README.md").read_text()
    assert (folder / "model.safetensors").stat().st_size < 2_000_000
    assert not any(key.startswith("backbone.") for key in read_weights(folder / "model.safetensors"))
    for fact in (config.about["protocol"], config.about["data_licence"], f"{config.about['metrics']['accuracy']:.3f}"):
        assert fact in card
    assert ("non-commercial" in card and "3 of its 10 folds" in card) == ("urban" in name)
    assert name in command(capsys, "list", "models")[1]


@pytest.mark.parametrize("name", ["yamnet-esc10", "yamnet-urban"])
def test_the_yamnet_models_know_a_dog(name, yamnet_weights, reference):
    assert load_model(name).predict(reference("urbansound8k-originals") / "100032-3-0-0.wav").label.startswith("dog")


def test_the_urban_model_turns_away_silence_and_most_speech(yamnet_weights, real_data):
    model = load_model("yamnet-urban")
    speech, own = (
        sorted(real_data(name).rglob(files))[::20] for name, files in (("emodb", "*.flac"), ("urbansound8k", "*.ogg"))
    )
    assert (
        np.mean([one.known for one in model.predict(speech)])
        < 0.5
        < 0.9
        < np.mean([one.known for one in model.predict(own)])
    )
    hiss = np.random.default_rng(0).normal(0, 3e-4, 64_000).astype("float32")
    assert [one.familiarity for one in model.predict([0 * hiss, hiss], 16_000)] == [0, 0]


def test_whisper_emodb_loads_and_labels_its_own_data(real_data):
    need_hub("openai/whisper-base")
    assert load_model("whisper-emodb").predict(next(real_data("emodb").rglob("03a01Wa.*"))).label == "anger"


def test_another_backbone_under_the_same_name_is_refused(yamnet_weights):
    config = Path(shutil.copytree(ready_models()["yamnet-esc10"], "copy"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"backbone_checksum": "0" * 32}))
    with pytest.raises(ZooError, match="not those that"):
        load_model("copy")
