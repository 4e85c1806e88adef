"""Google's two trainings of YAMNet, as float layers with batch normalisation folded in."""

import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from zoo.arrays import Array
from zoo.errors import ZooError
from zoo.store.digest import file_digest
from zoo.store.download import Remote, download
from zoo.store.places import provided
from zoo.store.weights import local_weights

TFLITE = Remote(
    "yamnet.tflite",
    [
        "https://raw.githubusercontent.com/tensorflow/tflite-support/dd3362ea685bb7ab1f7268c81ec567d3b720ae57/"
        "tensorflow_lite_support/cc/test/testdata/task/audio/yamnet_audio_classifier_with_metadata.tflite",
        "https://tfhub.dev/google/lite-model/yamnet/classification/tflite/1?lite-format=tflite",
    ],
    "sha256:10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de",
)
TFHUB_HANDLE = "https://tfhub.dev/google/yamnet/1"
CONVOLUTIONS = 27
LEFT_OUT = {
    1: "Male speech, man speaking",
    2: "Female speech, woman speaking",
    12: "Battle cry",
    32: "Male singing",
    33: "Female singing",
    277: "Funny music",
}
Layers = list[tuple[Array, Array]]  # Each (weight, bias) in torch's layout: the convolutions, then the classifier.


def locate(weights: str) -> Path | None:
    """A TFLite file or a SavedModel. TensorFlow Hub fetches its own."""
    if weights in ("none", "tfhub"):
        return None
    if path := _googles_file() if weights == "audioset" else local_weights(weights):
        return path
    raise ZooError(f"yamnet's weights are audioset, tfhub, none, a TFLite file or a SavedModel, not '{weights}'.")


def read(source: Path | None) -> Layers:
    return _from_tflite(source) if source and source.is_file() else _from_saved_model(str(source or TFHUB_HANDLE))


def labels() -> list[str]:
    with zipfile.ZipFile(_googles_file()) as attachments:
        return attachments.read("yamnet_label_list.txt").decode().splitlines()


def audioset_labels() -> list[str]:
    """All 527 classes, in order: those that Google's file names, and the six that YAMNet leaves out."""
    names = labels()
    for index, name in LEFT_OUT.items():
        names.insert(index, name)
    return names


def _googles_file() -> Path:
    path = provided("ZOO_WEIGHTS_DIR", TFLITE.name)
    if path and f"sha256:{file_digest(path, 'sha256')}" != TFLITE.checksum:
        raise ZooError(f"{path} is not Google's YAMNet: its checksum differs. To use it, give it as backbone.weights.")
    return path or download(TFLITE, f"Put {TFLITE.name} in ZOO_WEIGHTS_DIR.")


def _from_tflite(path: Path) -> Layers:
    import tflite

    def values(tensor: Any, kind: type[np.integer[Any]]) -> Array:
        stored = model.Buffers(tensor.Buffer()).DataAsNumpy().view(kind).reshape(tensor.ShapeAsNumpy())
        quantised = tensor.Quantization()
        along = [-1 if axis == quantised.QuantizedDimension() else 1 for axis in range(stored.ndim)]
        along = along if stored.ndim > 1 else [-1]
        zero = quantised.ZeroPointAsNumpy().reshape(along).astype(np.float32)
        return quantised.ScaleAsNumpy().reshape(along) * (stored.astype(np.float32) - zero)

    orders = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2), "FULLY_CONNECTED": (0, 1)}
    layers = []
    try:
        model = tflite.Model.GetRootAs(path.read_bytes())
        graph = model.Subgraphs(0)
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            order = orders.get(tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()))
            if order and (kernel := graph.Tensors(operator.Inputs(1))).Type() == tflite.TensorType.INT8:
                bias = graph.Tensors(operator.Inputs(2))
                layers.append((values(kernel, np.int8).transpose(order), values(bias, np.int32)))
    except (struct.error, TypeError, ValueError, KeyError, AttributeError):
        layers = []
    if len(layers) != CONVOLUTIONS + 1:
        raise ZooError(f"{path} is not YAMNet's TFLite classification model.")
    return layers


def _from_saved_model(handle: str) -> Layers:
    try:
        import tensorflow
        import tensorflow_hub
    except ImportError:
        raise ZooError("Reading a SavedModel needs the tfhub extra: install sound-zoo with [tfhub].") from None

    def value(layer: int, name: str) -> Array:
        return stored.get_tensor(f"_yamnet/layer_with_weights-{layer}/{name}/.ATTRIBUTES/VARIABLE_VALUE")

    layers = []
    try:
        stored = tensorflow.train.load_checkpoint(f"{tensorflow_hub.resolve(handle)}/variables/variables")
        for index in range(CONVOLUTIONS):
            name, order = ("depthwise_kernel", (2, 3, 0, 1)) if index % 2 else ("kernel", (3, 2, 0, 1))
            beta, mean, variance = (value(2 * index + 1, n) for n in ("beta", "moving_mean", "moving_variance"))
            gain = 1 / np.sqrt(variance + np.float32(1e-4))
            layers.append((value(2 * index, name).transpose(order) * gain[:, None, None, None], beta - mean * gain))
        layers.append((value(2 * CONVOLUTIONS, "kernel").T, value(2 * CONVOLUTIONS, "bias")))
    except (OSError, ValueError, tensorflow.errors.OpError) as error:
        raise ZooError(f"YAMNet's SavedModel could not be read from {handle}: {error}") from None
    return layers
