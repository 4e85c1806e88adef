"""Trying a model that came over the network, in a process of its own, which may crash or hang at no cost."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
import xxhash

from zoo.edge.segmenters import segmenter_for
from zoo.errors import ZooError
from zoo.inference.loading import model_on
from zoo.inference.model import Model

SOUND_S, TIMEOUT_S = 20, 300
# For each kind of message in an ONNX file, the fields that lead to tensors, by their numbers in onnx.proto.
NESTED = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
EXTERNAL_DATA, DATA_LOCATION = 13, 14


def _refers_outside(content: bytes, kind: str = "model") -> bool:
    """ONNX Runtime would read such a file even for a model in memory. The onnx package is too large for a sensor."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    for own in UnknownFieldSet(Empty.FromString(content)):
        if kind == "tensor" and own.field_number in (EXTERNAL_DATA, DATA_LOCATION) and own.data:
            return True
        if (inner := NESTED[kind].get(own.field_number)) and _refers_outside(own.data, inner):
            return True
    return False


def model_from(content: bytes, threads: int | None) -> Model:
    from google.protobuf.message import DecodeError

    from zoo.inference.onnx_backend import OnnxBackend

    try:
        if _refers_outside(content):
            raise ZooError("It refers to another file, and a model that is sent must be whole.")
    except (DecodeError, TypeError, RecursionError):
        raise ZooError("It is not an ONNX file, or is cut short.") from None
    model = model_on(OnnxBackend(content, threads))
    model.checksum = xxhash.xxh3_128_hexdigest(content)
    return model


def try_model(content: bytes, threads: int | None = None, **windows: Any) -> None:
    """Raises unless it can monitor a made-up sound with those `windows`, and faster than that plays."""
    words = [sys.executable, "-m", __spec__.name, json.dumps([threads, windows])]
    with tempfile.TemporaryDirectory() as empty:
        try:
            done = subprocess.run(words, input=content, capture_output=True, timeout=TIMEOUT_S, cwd=empty)
        except subprocess.TimeoutExpired:
            raise ZooError(f"Its trial did not end in {TIMEOUT_S} s.") from None
    if -done.returncode in (signal.SIGINT, signal.SIGTERM):  # The monitor is being stopped, which is no fault of it.
        raise InterruptedError("it was stopped")
    if done.returncode:
        raise ZooError(done.stdout.decode(errors="replace").strip() or f"Its trial crashed, with {done.returncode}.")


def _main(threads: int | None, windows: dict[str, Any]) -> None:
    try:
        segmenter = segmenter_for(model := model_from(sys.stdin.buffer.read(), threads), **windows)
        levels = np.repeat([0.05, 0.5, 0, 0.001], SOUND_S * model.config.sample_rate // 4)
        wave = np.random.default_rng(0).normal(0, levels).clip(-1, 1).astype(np.float32)
        started = time.process_time()
        list(segmenter([wave]))
        if (seconds := (time.process_time() - started) / (threads or 1)) > SOUND_S:
            raise ZooError(f"It is too slow here: {SOUND_S} s of sound took {seconds:.0f} s.")
    except Exception as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
