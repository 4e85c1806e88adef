"""Traces zoo/models/graphs from the torch modules, without their weights.

Run it after changing one of those networks. tests/models/test_graphs.py fails until then.

Usage: python tools/trace_graphs.py
"""

from functools import partial

import numpy as np
import onnx
import torch
from onnxscript.optimizer import optimize
from torch import nn
from torch.func import functional_call

from zoo.export.subgraphs import OnnxLstm, exportable, traced
from zoo.models.encoder import DEPTHS, GRAPHS
from zoo.models.features import FeatureExtractor
from zoo.models.heads.tagger import Tagger, dense_layers
from zoo.models.loading import frame_head_graph
from zoo.models.spec import describe
from zoo.models.torch_encoder import TorchEncoder, build_network
from zoo.registry import frame_heads

WHISPERS = [
    {"d_model": width, "encoder_layers": layers, "encoder_attention_heads": width // 64, "encoder_ffn_dim": 4 * width}
    for width, layers in ((384, 4), (512, 6), (768, 12))
]
# Each backbone's options, and the axes of its input that may have any size.
CLASSIFYING = [
    *(({"name": name, "bands": bands}, [0, 3]) for name in ("mn04", "mn05", "mn10", "mn20") for bands in (4, None)),
    ({"name": "yamnet"}, [0]),
    *(({"name": "whisper", "config": sizes}, [0, 3]) for sizes in WHISPERS),
    ({"name": "mfcc"}, [0, 2, 3]),
    ({"name": "handcrafted"}, [0, 2, 3]),
]
DETECTING = ["mn04", "yamnet"]


def extractor_of(options, keeps_time):
    """With weights that start at random."""
    spec = describe(options if options["name"] in ("mfcc", "handcrafted") else options | {"weights": "none"})
    front = spec.front_end().for_detector() if keeps_time else spec.front_end()
    return FeatureExtractor(front, TorchEncoder(spec, build_network(spec, keeps_time)))


def trace(function, x, free, weights, outputs, by_class=()):
    """`function(x, weights)` as a graph whose inputs are "x" and the weights. Those `by_class` have any length."""
    names = list(weights)
    model = traced(
        lambda x, *values: function(x, dict(zip(names, values, strict=True))),
        [x, *weights.values()],
        [free, *([0] if name in by_class else [] for name in names)],
    )
    graph = (model := optimize(model)).graph
    renamed = {"": ""} | {value.name: name for value, name in zip(graph.input, ["x", *names], strict=True)}
    renamed |= {value.name: name for value, name in zip(graph.output, outputs, strict=True)}
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = renamed.setdefault(value.name, f"{len(renamed):x}")
        del value.metadata_props[:]
    for node in graph.node:
        node.name = ""
        for links in (node.input, node.output):
            links[:] = [renamed.setdefault(name, f"{len(renamed):x}") for name in links]
    del graph.value_info[:], graph.metadata_props[:], model.metadata_props[:]
    return model


def write(name, model):
    (GRAPHS / f"{name}.onnx").write_bytes(model.SerializeToString())
    print(name, model.ByteSize())


class _Features(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone

    def forward(self, x):
        return self.backbone.features(x, ["sequence", "windows", *DEPTHS])


def write_encoder(options, free, keeps_time=False):
    extractor = extractor_of(options, keeps_time)
    front, spec, network = extractor.front, extractor.encoder.spec, _Features(extractor.encoder.backbone)
    window = front(np.zeros(max(front.least, min(front.size, 2 * front.rate)), np.float32))
    x = torch.tensor(window.repeat(3, axis=0))
    weights = {name: torch.tensor(value) for name, value in extractor.encoder.stored_weights().items()}
    # transformers stores them without the name of our own module.
    prefix = "backbone.net." if spec.name == "whisper" else "backbone."

    def features(x, weights):
        found = functional_call(network, {prefix + name: value for name, value in weights.items()}, x)
        return [value.clone() for value in found.values()]

    model = trace(features, x, free, weights, list(network(x)))
    for name, value in weights.items():  # ONNX Runtime optimises only the weights that it is given as it loads.
        weight = model.graph.initializer.add(name=name, dims=value.shape, data_type=onnx.TensorProto.FLOAT)
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="absent")
    del model.graph.input[1:]
    write(f"{spec.graph}-frames" if keeps_time else spec.graph, model)
    return extractor


def write_head(name, head, x, free):
    lstms = [own for own, layer in head.named_modules() if isinstance(layer, nn.LSTM)]
    own_head = exportable(head.eval())

    def logits(x, weights):
        for lstm in lstms:
            gates = [weights.pop(key) for key in list(weights) if key.startswith(f"{lstm}.")]
            weights |= {f"{lstm}.weights.{index}": one for index, one in enumerate(OnnxLstm.rearranged(*gates))}
        return functional_call(own_head, weights, (x, torch.full(x.shape[:1], x.shape[1])))

    model = trace(logits, x, free, dict(head.state_dict()), ["logits"], ["layer.weight", "layer.bias"])
    for value in (*model.graph.input, *model.graph.output):
        for axis in value.type.tensor_type.shape.dim:
            axis.Clear()
    write(name, model)


if __name__ == "__main__":
    for options, free in CLASSIFYING:
        write_encoder(options, free)
    for name in DETECTING:
        extractor, default = write_encoder({"name": name}, [0], keeps_time=True), frame_heads.resolve("bilstm")
        head = frame_heads.create(default, extractor.shape, 3)
        write_head(frame_head_graph(extractor.encoder.spec, default), head, torch.zeros(3, extractor.shape.pooled), [0])
    tagger = partial(Tagger, 5, multi_label=True)
    for shapes in ([(7, 5)], [(6, 5), (7, 6)]):
        write_head(f"tagger-{len(shapes)}layers", tagger(dense_layers(shapes)), torch.zeros(3, 4, 5), [0, 1])
