"""Eight-bit weights and arithmetic, for the subgraph of a model that does most of the work."""

import copy
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from zoo.arrays import Array
from zoo.audio.sources import Source
from zoo.export.subgraphs import Subgraphs
from zoo.models.features import Audio, FeatureExtractor
from zoo.models.predictor import Predictor
from zoo.progress import silenced

# Weights take seven bits: with eight, x86 processors without VNNI overflow their 16-bit sums.
SETTINGS = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
SMALLEST_ROUNDED = 512
BETWEEN_CONVOLUTIONS = ["Conv", "Clip", "Relu", "Add", "MaxPool"]


class _Feed(quantization.CalibrationDataReader):
    def __init__(self, name: str, inputs: Iterable[Array]) -> None:
        self._feeds = ({name: np.ascontiguousarray(x)} for x in inputs)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def _weights_of(subgraph: onnx.ModelProto, kinds: Sequence[str]) -> int:
    sizes = {weight.name: math.prod(weight.dims) for weight in subgraph.graph.initializer}
    return sum(sizes.get(name, 0) for node in subgraph.graph.node if node.op_type in kinds for name in node.input)


def _quantised(subgraph: onnx.ModelProto, inputs: Iterable[Array] | None = None) -> onnx.ModelProto:
    """Convolutions take their ranges from the clips. In transformers and heads, whose ranges swing too far for that,
    each product finds its own as it runs."""
    products = ["MatMul", "Gemm", "LSTM"]
    with tempfile.TemporaryDirectory() as folder, silenced():
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        del subgraph.graph.value_info[:]  # The quantiser transposes weights, and would trip over their old shapes.
        onnx.save(subgraph, source)
        if inputs is not None and _weights_of(subgraph, ["Conv"]) > _weights_of(subgraph, products):
            quantization.quantize_static(
                source,
                target,
                _Feed(subgraph.graph.input[0].name, inputs),
                op_types_to_quantize=BETWEEN_CONVOLUTIONS,
                activation_type=quantization.QuantType.QUInt8,
                **SETTINGS,
            )
        else:
            quantization.quantize_dynamic(source, target, op_types_to_quantize=products, **SETTINGS)
        return onnx.load(target)


def with_small_weights(subgraph: onnx.ModelProto) -> onnx.ModelProto:
    """Matrices and kernels are stored in eight bits, with a scale for each output, and become floats as they load."""
    small, make, restoring = copy.deepcopy(subgraph), onnx.helper.make_node, []
    graph = small.graph
    for weight in list(graph.initializer):
        name, values = weight.name, onnx.numpy_helper.to_array(weight)
        if values.dtype != np.float32 or values.ndim < 2 or values.size < SMALLEST_ROUNDED:
            continue
        # A matrix may stand either way round, and then its longer axis is the input.
        axes = (int(np.argmax(values.shape)),) if values.ndim == 2 else tuple(range(1, values.ndim))
        scale = np.maximum(np.abs(values).max(axis=axes, keepdims=True), 1e-30) / np.float32(127)
        weight.CopyFrom(onnx.numpy_helper.from_array(np.round(values / scale).astype(np.int8), f"{name}.int8"))
        graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}.scale"))
        restoring.append(make("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT))
        restoring.append(make("Mul", [f"{name}.float", f"{name}.scale"], [name]))
    nodes = [*restoring, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    return small


def _opening(extractor: FeatureExtractor, clips: Sequence[Source]) -> Iterator[Array]:
    return (x for clip in clips for x in islice(extractor.spectrograms(Audio.of(clip)), 2))


def quantise(subgraphs: Subgraphs, predictor: Predictor, clips: Sequence[Source]) -> Subgraphs:
    """Each backbone's network, or the head if no backbone has weights. Front ends stay in float32."""
    changed = {
        f"network{index}": _quantised(subgraphs[f"network{index}"], _opening(predictor.extractors[index], clips))
        if backbone.int8_activations
        else with_small_weights(subgraphs[f"network{index}"])
        for index, backbone in enumerate(predictor.networks)
        if any(True for _ in backbone.parameters())
    }
    return subgraphs | (changed or {"head": _quantised(subgraphs["head"])})
