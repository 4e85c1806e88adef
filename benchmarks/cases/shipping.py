"""From a model to a sensor. The Hub is the tests' small server, and the broker is Mosquitto, both on loopback."""

import runpy
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import HERE, ZOO, Row, in_turns, timed
from inputs import HOUR

from zoo.store.catalogue import ready_models

MODEL = "yamnet-esc10"


def monitor(inputs):
    audio = inputs.clips(HOUR)
    routes = {
        ("YAMNet", "ONNX", "network"): inputs.exported(MODEL, "float32"),
        ("YAMNet", "ONNX int8", "network"): inputs.exported(MODEL, "int8"),
        ("mn04", "saved", "job"): "mn04-esc50",
        ("mn04", "ONNX", "job"): inputs.exported("mn04-esc50", "float32"),
    }
    theirs, *ours = in_turns(
        partial(timed, inputs.peers, HERE / "peers/litert.py", inputs.tflite, "timeline", audio, 1),
        *(partial(timed, *ZOO, "monitor", model, "--input", audio / "0.wav") for model in routes.values()),
    )
    for (name, route, same), one in zip(routes, ours, strict=True):
        yield Row.of(f"Monitor {name}, one thread", f"Command, {route}", str(HOUR), one, "LiteRT", theirs, same=same)


def _push(inputs):
    server = runpy.run_path(HERE.parent / "tests/hub_server.py")
    with server["Hub"]() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {"HF_ENDPOINT": hub.url, "HF_TOKEN": server["TOKEN"], "HF_HUB_DISABLE_XET": 1}
        folder = ready_models()[MODEL]
        ours = timed(*ZOO, "push", folder, "bench/ours", **variables)
        script = "import sys, huggingface_hub as h; h.create_repo(r := 'bench/theirs'); "
        script += "h.upload_folder(repo_id=r, folder_path=sys.argv[1])"
        theirs = timed(inputs.python, "-c", script, folder, **variables)
        hub.shutdown()
    return Row.of("Push", "Command", MODEL, ours, "huggingface_hub", theirs, same="job")


def _collect(inputs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, model = f"mqtt://127.0.0.1:{port}", inputs.exported(MODEL, "int8")
    broker = [shutil.which("mosquitto") or Path("/usr/sbin/mosquitto"), "-p", str(port)]
    with ExitStack() as stack:
        for words in (broker, [*ZOO, "collect", "--mqtt", url, "--db", inputs.fresh(), "--port", "0"]):
            process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).terminate)
        source = "--input", inputs.clips(HOUR) / "0.wav"
        ours = timed(*ZOO, "monitor", model, *source, "--mqtt", url, "--outbox", inputs.fresh())
    note = f"{len(ours.output.splitlines()):,} events, each confirmed"
    return Row.of("Monitor to a collector", "Command, ONNX int8", str(HOUR), ours, note=note)


def deliver(inputs):
    yield _collect(inputs)
    yield _push(inputs)
