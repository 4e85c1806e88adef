"""Real Ray nodes, on loopback, with usage reporting off."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import IMPORTS, TIMEOUT_S, cached_keys, command, probabilities, read_rows, wait_until, write_classes

from zoo import run
from zoo.report.results import read_results
from zoo.runner.executors.ray_executor import job_size
from zoo.runner.executors.ray_session import private_environment

pytest.importorskip("ray", reason="the ray extra is not installed")

LOG = Path("driver.log")
# They last until standard input closes.
NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for own in ({"include_dashboard": False}, {}):
    cluster.add_node(num_cpus=1, num_gpus=0, **own)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
# The head is defined in the script, as a user's would be. It notes each node that fits it. After three fits, a
# worker says that it is held, and waits on a signal.
DRIVER = """
import json, os, pathlib, sys, time
import support, zoo
from zoo.models.heads.mlp import Mlp

zoo.backbones.register("tiny")(support.Tiny)
NOTES, HELD, HOLD = (pathlib.Path(name).resolve() for name in ("notes", "held", "hold"))

@zoo.heads.register("noted")
class Noted(Mlp):
    def standardise_on(self, batches):
        if "ray" in sys.modules:
            import ray
            (NOTES / f"{time.time_ns()}.{ray.get_runtime_context().get_node_id()}").touch()
            while len(list(NOTES.iterdir())) > 3 and HOLD.exists():
                (HELD / str(os.getpid())).touch()
                time.sleep(0.05)
        super().standardise_on(batches)

zoo.run(json.loads(sys.argv[1]), out=sys.argv[2], ray=sys.argv[3] or None)
"""


@pytest.fixture
def start():
    """Starts Python, with its messages in a file: a pipe that no one reads would fill up and stop it."""
    processes = []

    def start(*words):
        with LOG.open("w") as log:
            processes.append(subprocess.Popen([sys.executable, *words], env=os.environ | IMPORTS, stderr=log))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def finish(driver):
    assert driver.wait(TIMEOUT_S) == 0, LOG.read_text()
    return LOG.read_text()


@pytest.fixture
def two_nodes(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    variables = os.environ | private_environment(tmp_path) | IMPORTS
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", NODES], env=variables, text=True, **pipes) as nodes:
        yield next(line.split()[1] for line in nodes.stdout if line.startswith("address "))


def test_a_grid_on_two_nodes_survives_a_killed_worker_and_driver_and_predicts_as_one_process(
    two_nodes, start, monkeypatch
):
    recipe = {"data": str(write_classes(Path("clips").resolve(), each=24)), "backbone": "tiny", "split": {"folds": 3}}
    recipe |= {"augment": "noise", "train": {"epochs": 2, "views": 1, "device": "cpu"}, "select": "nested"}
    recipe["grid"] = {"head": ["noted", "linear"], "train.unfreeze": ["none", 1]}
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    Path("driver.py").write_text(DRIVER)
    Path("notes").mkdir()
    Path("held").mkdir()
    Path("hold").touch()

    def drive(recipe, out, address=""):
        return start("driver.py", json.dumps(recipe), out, address)

    def held():
        assert driver.poll() is None, LOG.read_text()
        return [int(mark.name) for mark in Path("held").iterdir()]

    driver = drive(recipe, "spread", two_nodes)
    wait_until(lambda: len(held()) == 2)  # Both workers are in the middle of a job.
    os.kill(held()[0], signal.SIGKILL)
    wait_until(lambda: len(held()) == 3)  # A new process has taken its place.
    Path("hold").unlink()
    wait_until(lambda: Path("spread/results.json").exists() or driver.poll() is not None)
    driver.kill()
    driver.wait()
    first = read_results(Path("spread"))
    assert "4 of 4 fits are already done" in finish(drive(recipe, "spread", two_nodes))
    assert len({note.suffix for note in Path("notes").iterdir()}) == 2

    monkeypatch.setenv("ZOO_CACHE_DIR", "another cache")
    finish(drive(recipe, "alone"))
    spread, alone = (json.loads(Path(out, "results.json").read_text())["runs"] for out in ("spread", "alone"))
    assert [(one["id"], one["status"]) for one in spread] == [(one["id"], "ok") for one in alone]
    assert not any(one["cost"]["cache_hit"] for one in first)
    for one in alone:
        assert read_rows(f"spread/{one['id']}/predictions.csv") == read_rows(f"alone/{one['id']}/predictions.csv")


def test_a_local_cluster_listens_on_loopback_alone_isolates_a_failure_and_starts_twice(clips, start):
    settings = ["backbone=mfcc", "head=mlp", "split.folds=2", "train.epochs=3", "train.device=cpu"]
    choosing = ["backbone.of=[{name: mfcc, coefficients: 1}, mfcc]", "split.folds=2", "cleanup.min_max=true"]
    # It fails while extracting the features that the other needs too.
    absent = "mps" if sys.platform == "linux" else "cuda"
    script = f"""
import ray, zoo
zoo.run("clips", {settings[:-1]}, grid={{"train.device": ["{absent}", "cpu"]}}, out="spread", ray="local")
zoo.run("clips", {choosing}, out="again", ray="local")
"""
    driver = start("-c", script)
    parent, family, hosts = psutil.Process(driver.pid), set(), set()

    def watch():
        """All through the run, since a cluster may be gone by the time that any one moment of it is noticed."""
        with suppress(psutil.Error):
            family.update(parent.children(recursive=True))
        for process in [*family, parent]:
            with suppress(psutil.Error):
                hosts.update(one.laddr.ip for one in process.net_connections() if one.status == "LISTEN")
        time.sleep(1)
        return driver.poll() is not None

    wait_until(watch)
    finish(driver)
    assert {"127.0.0.1"} <= {host.removeprefix("::ffff:") for host in hosts} <= {"127.0.0.1", "::1"}
    assert psutil.wait_procs(family, TIMEOUT_S)[1] == []
    assert [one.get("error") for one in read_results(Path("spread"))] == [
        None,
        f"The device '{absent}' is not available on this machine.",
    ]
    assert len(cached_keys()) == len(set(cached_keys()))  # No fold extracts what another has.
    for out, own in (("spread", settings), ("again", choosing)):
        spread, alone = read_results(Path(out)), run("clips", own)
        assert spread[0].get("reason") == alone[0].get("reason")
        np.testing.assert_allclose(probabilities(spread), probabilities(alone), 0, 1e-4)


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "127.0.0.1"])
def test_an_address_where_nothing_answers_is_refused_at_once(clips, capsys, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = address.format(port=closed.getsockname()[1])
        status, _, told = command(capsys, "run", "clips", "backbone=tiny", "--ray", address)
    assert (status, f"No Ray cluster answers at {address}" in told) == (1, True)


def test_each_job_asks_for_a_gpu_where_there_are_any_and_for_cores_with_enough_memory():
    plain, cramped = {"CPU": 16, "memory": 128 << 30}, {"CPU": 16, "memory": 16 << 30}
    mixed = [{"memory": 1}, plain, plain | {"GPU": 4}]
    assert job_size(mixed, True, 100) == ({"num_gpus": 1, "num_cpus": 4}, 4)
    assert job_size(mixed, False, 100) == ({"num_cpus": 1}, 32)
    assert job_size([plain, plain], True, 4) == ({"num_cpus": 8}, 4)
    assert job_size([cramped], True, 100) == ({"num_cpus": 4}, 4)
