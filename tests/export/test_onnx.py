"""`write_onnx` itself compares every export with its model at four lengths, so a file that appears has passed that."""

import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from sounds import RATE, noisy, write
from support import ROOT, command, extractors_of, features_of, new_head, small_backbone

from zoo import load_model, run
from zoo.audio.cleanup import Cleanup
from zoo.audio.sources import Segment
from zoo.errors import ZooError
from zoo.export.write import write_onnx
from zoo.models.familiarity import Familiarity
from zoo.models.features import joined_shape
from zoo.models.predictor import Classifier, configure
from zoo.registry import backbones, heads

LOW, MID = 1966, 3633
# Each has a quicker relative here.
SLOW = (
    "resnet50",
    "densenet201",
    "inception_v3",
    "timm:<model>",
    "hf:<repo>",
    "mn05",
    "mn10",
    "mn20",
    "mn40",
    "ced_mini",
    "ced_small",
    "ced_base",
)
BACKBONES = [
    pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW))
    for name in backbones.entries
    if name not in ("tiny", "auto")
]
HEADS = {
    "yamnet": "bilstm",
    "ast": "cnn",
    "mn04": "bilstm",
    "resnet18": "ridge",
    "whisper": "lstm",
    "mfcc": "deep_cnn",
    "handcrafted": "cnn",
    "concat": "mlp",
}


def untrained(spec, head_name, cleanup=None):
    extractors = extractors_of(spec, cleanup)
    examples, shape = features_of(extractors, [noisy(hertz, 2) for hertz in (300, 900, 3000)]), joined_shape(extractors)
    head = new_head(head_name, shape, examples)
    head.scale += 0.1 * abs(head.mean).mean()
    config = configure(extractors, {"name": head_name}, list("abc"))
    return Classifier(extractors, head, config, Familiarity.unfitted(shape.pooled))


def test_every_head_is_tried():
    assert {*HEADS.values(), "linear"} == set(heads.entries)


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_exports(name):
    written = write_onnx(untrained(small_backbone(name), HEADS.get(name, "linear")), Path("m.onnx"))
    assert written.difference < 1e-3
    assert written.outside == ["librosa's features"] * (name == "handcrafted")
    assert str(ROOT).encode() not in Path("m.onnx").read_bytes()


def test_the_runtime_cleans_up_and_the_file_says_so():
    write_onnx(untrained("mfcc", "linear", Cleanup(spectral_gate=True, min_max=True)), Path("m.onnx"))
    metadata = onnxruntime.InferenceSession("m.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["outside_the_graph"]) == ["the clean-up"]


def test_onnx_runtime_alone_can_use_it(exported):
    model, session = exported[0], onnxruntime.InferenceSession(exported[1])
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["labels"]), metadata["sample_rate"]) == (model.labels, str(RATE))
    assert (session.get_inputs()[0].name, session.get_outputs()[0].name) == ("waveform", "probabilities")
    for seconds in (0.3, 1, 5, 30):
        waves = [noisy(LOW, seconds), noisy(MID, seconds)]
        expected = [one.probabilities for one in model.predict(waves, RATE)]
        np.testing.assert_allclose(session.run(None, {"waveform": np.stack(waves)})[0], expected, atol=1e-3)
    feed = {"waveform": np.stack([noisy(LOW, 4)] * 2), "lengths": np.array([4 * RATE, RATE])}
    windows, embedding = session.run(["window_scores", "embedding"], feed)
    np.testing.assert_allclose(windows.sum(axis=2), [[1, 1, 1], [1, 0, 0]], atol=1e-5)
    np.testing.assert_allclose(embedding[1], model.embed(noisy(LOW, 4)[:RATE], RATE), atol=1e-4)


@pytest.mark.parametrize("window_s", [None, 1.5])
def test_timelines_agree_whether_or_not_the_windows_are_the_backbones_own(exported, window_s):
    wave = np.concatenate([noisy(LOW, 30), np.zeros(3 * RATE, "float32"), noisy(MID, 3.4)])
    ours, theirs = (model.timeline(wave, RATE, window_s) for model in (load_model(exported[1]), exported[0]))
    assert [(w.start_s, w.end_s, w.label) for w in ours] == [(w.start_s, w.end_s, w.label) for w in theirs]
    np.testing.assert_allclose(
        *([(*w.probabilities, w.familiarity / 10) for w in t] for t in (ours, theirs)), atol=1e-3
    )


def test_errors_stay_on_their_own_rows(exported):
    paths = [write("a.wav", noisy(LOW)), "missing.wav", write("b.wav", noisy(MID))] * 9
    assert [one.label for one in load_model(exported[1]).predict(paths)] == ["low", None, "mid"] * 9


def test_a_long_recording_takes_flat_memory(exported):
    model, peaks = load_model(exported[1]), []
    for seconds in (400, 1600):
        write("long.wav", np.tile(noisy(LOW), seconds))
        tracemalloc.start()
        assert model.predict("long.wav").label == "low"
        assert sum(window.label == "low" for window in model.stream_timeline("long.wav", window_s=1.5)) > seconds / 2
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_an_export_that_differs_is_not_written():
    classifier = untrained("mfcc", "mlp")
    classifier.head.logits = lambda x, _: 0 * x[:, :3] + torch.tensor([torch.compiler.is_exporting(), 0.0, 0.0])
    Path("m.onnx").write_text("earlier")
    with pytest.raises(ZooError, match="differs from the model"):
        write_onnx(classifier, Path("m.onnx"))
    assert [path.read_text() for path in Path().glob("*") if path.is_file()] == ["earlier"]


def test_int8_reports_what_it_changed(capsys, trained, clips):
    status, out, _ = command(capsys, "export", trained.best_model, "--out", "m.onnx", "--int8", "--data", clips)
    assert (status, "on 12 clips that did not calibrate it:\n  the same labels for 100.0%" in out) == (0, True)
    assert b"QuantizeLinear" in Path("m.onnx").read_bytes()


def test_an_int8_model_still_knows_its_own_sounds(real_data, yamnet_weights):
    clips = [Segment(path) for path in sorted(real_data("esc10").glob("audio/*"))[::4]]
    change = write_onnx(load_model("yamnet-esc10").backend.predictor, Path("m.onnx"), clips).int8
    assert min(change.agreement, change.known[0], change.known[1]) >= 0.9


def test_predict_and_embed_on_onnx_import_no_torch(exported):
    write("a.wav", noisy(LOW))
    for arguments in (["predict", exported[1], "a.wav"], ["embed", exported[1], "a.wav", "--out", "e.npz"]):
        done = subprocess.run([sys.executable, "-X", "importtime", "-m", "zoo", *arguments], capture_output=True)
        assert (done.returncode, b" torch" in done.stderr, b" scipy" in done.stderr) == (0, False, False)


def test_files_that_are_not_ours_are_refused(exported):
    Path("text.onnx").write_text("no")
    Path("newer.onnx").write_bytes(exported[1].read_bytes().replace(b'{"format_version":4', b'{"format_version":7'))
    for name, message in (("text.onnx", "cannot load"), ("newer.onnx", "Upgrade"), ("a/absent.onnx", "no model")):
        with pytest.raises(ZooError, match=message):
            load_model(name)


def test_a_recipe_measures_the_deployment_cost(clips):
    results = run({"data": {"path": clips}, "backbone": "mfcc", "deployment": True, "split": {"folds": 2}})
    cost = results[0]["deployment"]
    assert (cost["parameters"], cost["agreement"]) == (80 * 3 + 3, 1)
    assert cost["file_mb"] == (results.best_model.parent / "model.onnx").stat().st_size / 1e6
    assert 0 < cost["latency_ms"] <= cost["latency_p95_ms"] and 20 < cost["peak_ram_mib"] < 200
    assert "95th percentile" in (results.folder / "report.html").read_text()
