"""The real client, in processes of its own since it reads its endpoint at import, against a Hub on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hub_server import TOKEN, Hub
from huggingface_hub import ModelCard
from sounds import noisy, write
from support import ROOT, scene

from zoo import load_model, run
from zoo.errors import ZooError
from zoo.store.card import card
from zoo.store.saved import read_config


@pytest.fixture
def hub(tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_XET": "1"}

        def python(*arguments, token=TOKEN):
            variables = os.environ | settings | {"HF_TOKEN": token, "HF_HUB_CACHE": str(tmp_path / "hf/hub")}
            return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True)

        server.python, server.zoo = python, lambda *arguments, **token: python("-m", "zoo", *arguments, **token)
        yield server
        server.shutdown()


def test_there_and_back_by_revision_and_offline(hub, clips, tmp_path):
    Path("r.yaml").write_text("{data: {path: clips}, backbone: mfcc, split: {folds: 2}, push: me/birds}")
    assert "Pushed" in hub.zoo("run", "r.yaml").stderr
    folder = Path("runs/r", json.loads(Path("runs/r/results.json").read_text())["runs"][0]["id"], "model")
    expected = load_model(folder).predict(write("a.wav", noisy())).scores
    (folder / "notes.txt").write_text("not the model's")
    (folder / "config.json").write_text((folder / "config.json").read_text().replace('"high"', '"top"'))
    assert hub.zoo("push", folder, "me/birds").returncode == 0
    (first, _), (_, files) = hub.repos["me/birds"]["commits"].items()
    assert (hub.repos["me/birds"]["private"], set(files)) == (True, {"config.json", "model.safetensors", "README.md"})
    assert not any(secret.encode() in content for content in files.values() for secret in (TOKEN, str(tmp_path)))
    assert "load_model('me/birds')" in files["README.md"].decode()
    fetch = "from zoo.inference.loading import locate; print((locate('me/birds', %r) / 'config.json').read_text())"
    assert '"high"' in hub.python("-c", fetch % first).stdout
    assert '"top"' in hub.python("-c", fetch % None).stdout
    hub.repos["me/birds"]["commits"]["f" * 40] = {"config.json": b"{}"}  # Its weights never arrive.
    assert "could not be fetched" in hub.python("-c", fetch % None).stderr
    hub.shutdown()
    hub.server_close()
    scores = json.loads(hub.zoo("predict", "me/birds", "a.wav", "--json", "--revision", first).stdout)["scores"]
    assert scores == pytest.approx(expected, abs=1e-4)
    assert '"top"' in hub.python("-c", fetch % None).stdout


def test_a_detector_goes_there_and_back(hub, detecting):
    write("night.wav", scene([(1, 2, "low"), (5, 6, "high")], 9))
    assert hub.zoo("push", detecting.best_model, "me/finder").returncode == 0
    program = f"import sys, zoo; sys.path.append({str(ROOT / 'tests')!r}); import conftest"
    found = hub.python(
        "-c", f"{program}; print(*(one.label for one in zoo.load_model('me/finder').detect('night.wav')))"
    )
    assert found.stdout.split() == ["low", "high"], found.stderr


def test_a_private_push_never_lands_in_a_public_repository(hub, trained):
    assert hub.zoo("push", trained.best_model, "me/open", "--public").returncode == 0
    refused = hub.zoo("push", trained.best_model, "me/open")
    assert (hub.repos["me/open"]["private"], len(hub.repos["me/open"]["commits"])) == (False, 1)
    assert (refused.returncode, "is public" in refused.stderr) == (1, True)


def test_a_refused_token_and_a_broken_upload_commit_nothing(hub, trained):
    refused = hub.zoo("push", trained.best_model, "me/m", token="hf_wrong")
    assert "refused the token" in refused.stderr and "hf_wrong" not in refused.stderr
    hub.break_uploads = True
    broken = hub.zoo("push", trained.best_model, "me/m")
    assert (broken.returncode, "committed nothing" in broken.stderr, hub.repos["me/m"]["commits"]) == (1, True, {})
    assert "Traceback" not in refused.stderr + broken.stderr
    hub.break_uploads = False
    assert hub.zoo("push", trained.best_model, "me/m").returncode == 0
    assert "If it is private" in hub.zoo("predict", "me/m", "a.wav", token="hf_wrong").stderr


def test_a_recipe_with_a_wrong_id_is_refused_before_any_work(clips):
    with pytest.raises(ZooError, match="has no owner"):
        run("clips", ["push=birds", "push.public=true"])


def test_the_card_has_metadata_that_the_hub_reads(trained):
    config = read_config(trained.best_model).model_dump()
    config["about"] |= {"data": "a: 'b'\n---\n#", "leak": 0.5, "base_models": ["timm/x"], "warnings": ["It leaks."]}
    parsed = ModelCard(card(config, "me/m"))
    assert (parsed.data.pipeline_tag, parsed.data.base_model) == ("audio-classification", ["timm/x"])
    [accuracy] = [one for one in parsed.data.eval_results if one.metric_type == "accuracy"]
    assert accuracy.metric_value == pytest.approx(trained[0]["metrics"]["accuracy"], abs=1e-4)
    assert "leaks" in accuracy.dataset_name and "It leaks." in parsed.text


def test_a_model_cannot_point_at_someones_pickle(trained):
    config = Path(shutil.copytree(trained.best_model, "copy"), "config.json")
    outside = {"backbone": {"name": "hf:some/repo"}, "backbone_checksum": "0" * 32}
    config.write_text(json.dumps(json.loads(config.read_text()) | outside))
    with pytest.raises(ZooError, match="outside the model"):
        load_model("copy")
