"""A frozen network from spectrograms to features, with NumPy arrays in and out."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.arrays import Array
from zoo.errors import ZooError
from zoo.models.frontends import FrontEnd
from zoo.models.spec import BackboneSpec
from zoo.pooling import Pooling
from zoo.store.saved import Weights

if TYPE_CHECKING:
    from zoo.models.torch_encoder import TorchEncoder

GRAPHS = Path(__file__).with_name("graphs")
RUN_S = 5  # The windows of about this much audio go through a graph at once, which keeps them in a core's cache.
DEPTHS = [f"depth{index}" for index in range(64)]
Features = dict[str, Array]


class Encoder:
    """For each window it gives "statistics" over time, [1 or 2, width], and those of these that are asked for:

    "sequence", the last layer as [time, width], and each of the `DEPTHS` that it has likewise; "segments", the pooled
    vector of each part of the window; "windows", the last layer's mean as a sequence of one step; and for fine-tuning
    from block `cut` on, "hidden", the input of that block, with "summary", the statistics of the depths before it.
    """

    spec: BackboneSpec
    device = "cpu"
    takes_batches = True  # Of several stretches of audio.
    clips_at_once = 1  # Those of one thread, whose windows may share a batch.

    def __call__(self, x: Array, keep: Collection[str] = (), cut: int = 0) -> Features:
        raise NotImplementedError

    def windows_at_once(self, front: FrontEnd) -> int:
        return max(1, RUN_S * front.rate // front.hop)

    def pooling(self, statistics: Array) -> Pooling:
        return Pooling.of(statistics, bool(self.spec.options.get("bands")))

    def stored_weights(self) -> Weights:
        return self.spec.arrays

    def in_torch(self) -> "TorchEncoder":
        """The same network, for what needs gradients or tracing."""
        raise NotImplementedError

    @property
    def blueprint(self) -> dict[str, Any]:
        return self.spec.blueprint({})

    @property
    def licence(self) -> str | None:
        return self.spec.stored_licence or self.spec.licence

    @property
    def hub_id(self) -> str | None:
        return self.spec.hub_id


def open_session(model: Path | bytes, threads: int = 1, weights: Weights | None = None) -> Any:
    """`weights` fill a graph that has none. Raises ONNX Runtime's errors, which share no base of their own."""
    try:
        import onnxruntime
    except ImportError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # Or Ctrl-C would pass for a fault of the model.
            raise error.__cause__ from None
        raise

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # A spinning thread would take a core from another clip, and keep a sensor hot between windows.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if weights:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(one)) for one in weights.values()]
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def shipped_graph(name: str | None) -> Path | None:
    return path if name and (path := GRAPHS / f"{name}.onnx").exists() else None


def graph_for(spec: BackboneSpec, keeps_time: bool) -> Path | None:
    """None if the backbone needs torch. So does one whose weights start at random."""
    if not (spec.graph and (spec.pretrained or spec.stored)):
        return None
    return shipped_graph(f"{spec.graph}-frames" if keeps_time else spec.graph)


def check_not_zero(spec: BackboneSpec, weights: Collection[Any]) -> None:
    kernels = [weight for weight in weights if weight.ndim > 1]
    if kernels and not any(kernel.any() for kernel in kernels):
        raise ZooError(f"The weights of {spec.name} are all zero, so their file is damaged.")


class OnnxEncoder(Encoder):
    """A graph that was traced from the torch network, filled with the weights. Threads share it, a core each."""

    def __init__(self, spec: BackboneSpec, keeps_time: bool, graph: Path) -> None:
        self.spec, self._keeps_time, self._weights = spec, keeps_time, spec.arrays
        check_not_zero(spec, self._weights.values())
        try:
            self._session = open_session(graph, weights=self._weights)
        except Exception as error:
            raise ZooError(f"The weights do not fit {spec.name}: {str(error)[-300:]}") from None
        self._outputs = {output.name for output in self._session.get_outputs()}

    def __call__(self, x: Array, keep: Collection[str] = (), cut: int = 0) -> Features:
        names = ["statistics", *self._outputs.intersection(keep)]
        depths = [name for name in DEPTHS if name in self._outputs] if "segments" in keep else []
        outputs = self._session.run(names + depths, {"x": np.ascontiguousarray(x)})
        features = dict(zip(names, outputs, strict=False))
        if depths:
            features["segments"] = self.pooling(features["statistics"]).segments(outputs[len(names) :])
        return features

    def stored_weights(self) -> Weights:
        return self._weights

    def in_torch(self) -> "TorchEncoder":
        return _torch_encoder(self.spec, self._keeps_time, "cpu")


def _torch_encoder(spec: BackboneSpec, keeps_time: bool, device: str) -> "TorchEncoder":
    from zoo.models.torch_encoder import TorchEncoder, build_network

    return TorchEncoder(spec, build_network(spec, keeps_time).to(device))


def open_encoder(spec: BackboneSpec, keeps_time: bool = False, device: str = "cpu", in_torch: bool = False) -> Encoder:
    """In ONNX Runtime wherever that is possible."""
    if device == "cpu" and not in_torch and (graph := graph_for(spec, keeps_time)):
        return OnnxEncoder(spec, keeps_time, graph)
    return _torch_encoder(spec, keeps_time, device)
