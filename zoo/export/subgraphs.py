"""The parts of a model, each as a small ONNX model. `graph.py` joins them."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import soxr
import torch
from onnxscript.optimizer import optimize
from torch import Tensor, nn
from torch.nn import functional

from zoo.arrays import columns
from zoo.audio.normalize import normalized_clip
from zoo.audio.windows import count_windows
from zoo.errors import ZooError
from zoo.models.backbone import Backbone
from zoo.models.familiarity import Familiarity
from zoo.models.features import FeatureExtractor
from zoo.models.frontends import FrontEnd
from zoo.models.head import Head
from zoo.models.heads.bilstm import BiLstm
from zoo.models.heads.ensemble import Ensemble
from zoo.models.heads.frames import FrameBiLstm
from zoo.models.heads.lstm import Lstm
from zoo.models.predictor import Classifier, Detector, Predictor
from zoo.progress import silenced
from zoo.store.exported import Part

OPSET = 20
FOLDED_UP_TO = 512
RESAMPLER_REACH = 512  # soxr's filter is zero this many samples from its centre.
Subgraphs = dict[str, onnx.ModelProto]


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any], owners: Sequence[nn.Module]) -> None:
        super().__init__()
        self.function, self.owners = function, nn.ModuleList(owners)

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.function(*inputs)


def traced(
    function: Callable[..., Any], inputs: list[Tensor], free: list[list[int]], *owners: nn.Module
) -> onnx.ModelProto:
    """`free` has each input's axes of any size. `owners` hold the weights."""
    shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free]
    try:
        with silenced(), torch.no_grad():
            module = _Function(function, owners).eval()
            program = torch.onnx.export(
                module, (inputs,), dynamic_shapes=(shapes,), opset_version=OPSET, verbose=False, optimize=bool(owners)
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ZooError(f"torch cannot write this model as ONNX: {reason}") from error
    assert program
    if not owners:  # A front end's large constants stay as the arithmetic that makes them.
        optimize(program.model, input_size_limit=FOLDED_UP_TO, output_size_limit=FOLDED_UP_TO)
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    return model


def _resampler(source: int, target: int) -> onnx.ModelProto:
    """soxr as a convolution: its response to each impulse, for each phase of the output."""
    up, down = (rate // math.gcd(source, target) for rate in (target, source))
    reach = math.ceil(RESAMPLER_REACH / down) * down
    responses = soxr.resample(np.eye(2 * reach + down, dtype=np.float32), source, target)
    kernels = torch.tensor(responses[reach * up // down :][:up, None])

    def resample(wave: Tensor) -> Tensor:
        phases = functional.conv1d(functional.pad(wave, (reach, reach + down))[None, None], kernels, stride=down)
        return phases[0].T.flatten().narrow(0, 0, (2 * wave.shape[0] * up + down) // (2 * down))

    return traced(resample, [torch.zeros(source)], [[0]])


def describe(extractor: FeatureExtractor) -> Part:
    front, encoder = extractor.front, extractor.encoder
    statistics = encoder(front(np.zeros(front.least, np.float32)))["statistics"]
    cutting = {key: getattr(front, key) for key in ("rate", "size", "hop", "least", "fill", "handcrafted")}
    return Part(**cutting, **vars(encoder.pooling(statistics)))


def _windowing(extractor: FeatureExtractor, backbone: Backbone) -> Subgraphs:
    front, part = extractor.front, describe(extractor)
    count = partial(count_windows, size=front.size, hop=front.hop, rate=front.rate)
    level = partial(normalized_clip, rate=front.rate)
    return {
        **({"level": traced(level, [torch.zeros(front.rate + 1)], [[0]])} if front.normalizes_clips else {}),
        "count": traced(count, [torch.tensor([front.size])], [[]]),
        "pool": traced(backbone.pool, [torch.zeros(3, part.width // part.means, part.means)], [[0]]),
    }


def _backbone(front: FrontEnd, backbone: Backbone, needs: str) -> Subgraphs:
    """The front end takes a run of overlapping windows as one wave, and other windows as rows."""
    samples = max(front.least, min(front.size, 2 * front.rate) - 8)
    spectrogram: Callable[[Tensor], Tensor]
    if front.hop < front.size:
        spectrogram, audio, free = front, torch.zeros(front.size + 2 * front.hop), [0]
    else:
        spectrogram, audio, free = front.of_windows, torch.zeros(3, samples), [0, 1][: 1 + (front.least < front.size)]
    x = spectrogram(audio)
    any_length = x.shape[3] != front(torch.zeros(front.least)).shape[3]

    def network(x: Tensor) -> tuple[Tensor, Tensor]:
        output = backbone.features(x, [needs])
        return output["statistics"], output.get(needs, output["statistics"][:, :1, :1])

    return {
        "front": traced(spectrogram, [audio], [free]),
        "network": traced(network, [x.contiguous()], [[0, 3][: 1 + any_length]], backbone),
    }


class OnnxLstm(nn.Module):
    """One forward LSTM layer as ONNX's own operator. torch's export of several in a row fixes their length."""

    def __init__(self, layer: nn.LSTM) -> None:
        super().__init__()
        self.units = layer.hidden_size
        self.weights = nn.ParameterList(self.rearranged(*(weight.detach() for weight in layer.parameters())))

    @staticmethod
    def rearranged(*weights: Tensor) -> list[Tensor]:
        # torch orders the gates input, forget, cell, output; ONNX input, output, forget, cell.
        inward, recurrent, *biases = (w.unflatten(0, (4, -1))[[0, 3, 1, 2]].flatten(0, 1) for w in weights)
        return [inward[None], recurrent[None], torch.cat(biases)[None]]

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        inputs, shape = [x.transpose(0, 1), *self.weights], (x.shape[1], 1, x.shape[0], self.units)
        states = torch.onnx.ops.symbolic(
            "LSTM", inputs, {"hidden_size": self.units}, dtype=x.dtype, shape=shape, version=OPSET
        )
        return states[:, 0].transpose(0, 1), None


def exportable(head: Head) -> Head:
    head = copy.deepcopy(head)
    network = head.network if isinstance(head, Ensemble) else head
    for name, layer in list(network.named_modules()) if isinstance(network, BiLstm | Lstm | FrameBiLstm) else ():
        if isinstance(layer, nn.LSTM):
            network.set_submodule(name, OnnxLstm(layer))
    return head


def trace_detector_head(detector: Detector) -> onnx.ModelProto:
    head = exportable(detector.head.in_torch())

    def outputs(statistics: Tensor) -> tuple[Tensor, Tensor]:
        return head(statistics.flatten(1), None).sigmoid(), detector.embeddings(statistics.flatten(1))

    return traced(outputs, [torch.zeros(3, 1, detector.config.shape.pooled)], [[0]], head)


def trace_classifier_head(classifier: Classifier, familiarity: Familiarity) -> onnx.ModelProto:
    head, shape = exportable(classifier.head.in_torch()), classifier.config.shape

    def decide(pooled: Tensor, sequence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        lengths = torch.full(sequence.shape[:1], sequence.shape[1], dtype=torch.int64)
        probabilities = classifier.activate(head(pooled if head.needs == "pooled" else sequence, lengths))
        return probabilities, familiarity(pooled), columns(pooled, shape.last)

    inputs = [torch.zeros(3, shape.pooled), torch.zeros(3, 101, shape.step_width(head.needs))]
    return traced(decide, inputs, [[0], [0, 1]], head)


def trace_backbones(predictor: Predictor) -> Subgraphs:
    """For each backbone, numbered: "front", "network", and as needed "count", "pool", "resample" and "level"."""
    subgraphs, rate = Subgraphs(), max(extractor.front.rate for extractor in predictor.extractors)
    for index, (extractor, backbone) in enumerate(zip(predictor.extractors, predictor.networks, strict=True)):
        front = extractor.front
        if front.keeps_time and front.handcrafted:
            raise ZooError("A detector on librosa's features cannot be exported. mfcc can.")
        own = {} if front.keeps_time else _windowing(extractor, backbone)
        if not front.handcrafted:
            own |= _backbone(front, backbone, predictor.head.needs)
            own |= {"resample": _resampler(rate, front.rate)} if front.rate != rate else {}
        subgraphs |= {f"{name}{index}": subgraph for name, subgraph in own.items()}
    return subgraphs
