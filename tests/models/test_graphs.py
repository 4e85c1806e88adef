"""The shipped graphs compute what the torch networks do. If one does not, run tools/trace_graphs.py."""

import builtins

import numpy as np
import pytest
import torch
from sounds import RATE, noisy
from support import features_of
from torch import nn

from zoo import backbones, load_model, run
from zoo.arrays import sigmoid
from zoo.models.backbone import Backbone
from zoo.models.backbones.whisper import SIZES
from zoo.models.encoder import DEPTHS, GRAPHS, OnnxEncoder, graph_for, open_session
from zoo.models.features import FeatureExtractor
from zoo.models.frontends import FrontEnd
from zoo.models.loading import frame_head_graph, tagging_head
from zoo.models.predictor import GraphHead
from zoo.models.spec import TaggingLayers, describe
from zoo.models.torch_encoder import TorchEncoder, build_network
from zoo.registry import frame_heads

ENCODERS = sorted(path.stem for path in GRAPHS.glob("*.onnx") if not path.stem.startswith("tagger"))


def options_of(graph):
    name, *rest = graph.split("-")
    if name == "whisper":
        sizes = [int(size) if size.isdigit() else size for size in rest]
        return {"name": name, "weights": "none", "config": dict(zip(SIZES, sizes, strict=True))}
    if name in ("mfcc", "handcrafted"):
        return {"name": name}
    return {"name": name, "weights": "none", "bands": 4 if "4bands" in rest else None}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max(), rtol=1e-3)


@pytest.mark.parametrize("graph", ENCODERS)
def test_a_graph_computes_what_its_network_does(graph):
    spec, keeps_time = describe(options_of(graph)), "frames" in graph
    front = spec.front_end().for_detector() if keeps_time else spec.front_end()
    network = build_network(spec, keeps_time)
    for bias in (value for name, value in network.named_parameters() if name.endswith("bias")):
        bias.normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    spec.stored = network.stored_arrays() or None
    theirs = FeatureExtractor(front, TorchEncoder(spec, network))
    ours = FeatureExtractor(front, OnnxEncoder(spec, keeps_time, graph_for(spec, keeps_time)))
    assert ours.shape == theirs.shape
    waves = [noisy(seconds=0.3), noisy(900, 2.1)]
    for seconds in [front.window_s] if keeps_time else [0.5, 1.5]:
        front.set_window(seconds)
        pair = (features_of([one], waves, ["sequence", "windows", *DEPTHS]) for one in (ours, theirs))
        for found, expected in zip(*pair, strict=True):
            assert found.keys() == expected.keys()
            for name in expected:
                assert_close(found[name], expected[name])
    if "bilstm" in graph:
        options = frame_heads.resolve("bilstm")
        assert frame_head_graph(spec, options) == graph
        head, pooled = frame_heads.create(options, ours.shape, 5).eval(), [found["pooled"]] * 2
        traced = GraphHead(GRAPHS / f"{graph}.onnx", "pooled", head.stored_arrays(), lambda: head)
        assert_close(traced.array_logits(pooled), head.array_logits(pooled))


@pytest.mark.parametrize("shapes", [[(4, 9)], [(11, 9), (4, 11)]])
def test_a_taggers_graph_computes_what_its_head_does(shapes):
    rng = np.random.default_rng(0)
    layers = [(np.float32(rng.normal(size=shape)), np.float32(rng.normal(size=shape[0]))) for shape in shapes]
    head, clips = tagging_head(TaggingLayers(layers, list)), [np.float32(rng.normal(size=(n, 9))) for n in (1, 6)]
    assert_close(*(sigmoid(one.array_logits(clips)) for one in (head, head.in_torch())))


def test_a_users_front_end_is_given_tensors(clips, monkeypatch):
    class Magnitudes(FrontEnd):
        def transform(self, windows):
            return torch.stft(windows, 64, window=torch.hann_window(64), return_complex=True).abs()[:, None]

    class Own(Backbone):
        def __init__(self):
            super().__init__(Magnitudes(RATE), nn.Sequential(nn.Conv2d(1, 2, 1)), bands=8)

    monkeypatch.setattr(backbones, "entries", dict(backbones.entries))
    backbones.register("own")(Own)
    results = run(clips, backbone="own", split={"folds": 2})
    assert load_model(results.best_model).predict("clips/low/0.wav").label == "low"


def test_an_interrupted_import_is_an_interruption(monkeypatch):
    def interrupted(name, *rest, importing=builtins.__import__):
        if name == "onnxruntime":
            raise ImportError("initialization failed") from KeyboardInterrupt()
        return importing(name, *rest)

    monkeypatch.setattr(builtins, "__import__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        open_session(b"")
