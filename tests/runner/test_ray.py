"""Real Ray nodes, on loopback, with usage reporting off."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import ROOT, command, probabilities, read_rows, wait_until, write_classes

from zoo import run
from zoo.report.results import read_results
from zoo.runner.ray_executor import job_size
from zoo.runner.ray_session import private_environment

pytest.importorskip("ray", reason="the ray extra is not installed")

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
# The head is defined in the script, as a user's would be. It notes each process that fits it, and waits on a signal.
DRIVER = """
import json, os, pathlib, sys, time
import support, zoo
from zoo.models.heads.mlp import Mlp

zoo.backbones.register("tiny")(support.Tiny)
NOTES = pathlib.Path("notes").resolve()

@zoo.heads.register("noted")
class Noted(Mlp):
    def standardise_on(self, batches):
        if "ray" in sys.modules:
            import ray
            (NOTES / f"{os.getpid()}.{time.time_ns()}").write_text(ray.get_runtime_context().get_node_id())
            while len(list(NOTES.iterdir())) > 3 and (NOTES.parent / "hold").exists():
                time.sleep(0.05)
        super().standardise_on(batches)

zoo.run(json.loads(sys.argv[1]), out=sys.argv[2], ray=sys.argv[3] or None)
"""


def drive(recipe, out, address=""):
    Path("driver.py").write_text(DRIVER)
    Path("notes").mkdir(exist_ok=True)
    variables = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    words = [sys.executable, "driver.py", json.dumps(recipe), out, address]
    return subprocess.Popen(words, env=variables, stderr=subprocess.PIPE, text=True)


def finish(driver):
    _, told = driver.communicate(timeout=300)
    assert driver.returncode == 0, told
    return told


@pytest.fixture
def two_nodes(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    variables = os.environ | private_environment(tmp_path) | {"PYTHONPATH": str(ROOT / "tests")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", NODES], env=variables, text=True, **pipes) as nodes:
        yield next(line.split()[1] for line in nodes.stdout if line.startswith("address "))


def test_a_grid_on_two_nodes_survives_a_killed_worker_and_driver_and_predicts_as_one_process(two_nodes, monkeypatch):
    recipe = {"data": str(write_classes(Path("clips").resolve(), each=24)), "backbone": "tiny", "split": {"folds": 3}}
    recipe |= {"augment": "noise", "train": {"epochs": 2, "views": 1, "device": "cpu"}, "select": "nested"}
    recipe["grid"] = {"head": ["noted", "linear"], "train.unfreeze": ["none", 1]}
    Path("hold").touch()
    driver = drive(recipe, "spread", two_nodes)

    def notes():
        assert driver.poll() is None, driver.stderr.read()
        return sorted(Path("notes").iterdir(), key=lambda note: note.suffix)

    wait_until(lambda: len(notes()) == 5)  # Both workers are held in the middle of a job.
    victim = notes()[-1]
    os.kill(int(victim.stem), signal.SIGKILL)
    wait_until(lambda: len(notes()) == 6)
    assert notes()[-1].stem != victim.stem
    Path("hold").unlink()
    wait_until(lambda: Path("spread/results.json").exists())
    driver.kill()
    driver.communicate()
    first = read_results(Path("spread"))
    assert "4 of 4 fits are already done" in finish(drive(recipe, "spread", two_nodes))
    assert len({note.read_text() for note in Path("notes").iterdir()}) == 2

    monkeypatch.setenv("ZOO_CACHE_DIR", "another cache")
    finish(drive(recipe, "alone"))
    spread, alone = (json.loads(Path(out, "results.json").read_text())["runs"] for out in ("spread", "alone"))
    assert [(one["id"], one["status"]) for one in spread] == [(one["id"], "ok") for one in alone]
    assert not any(one["cost"]["cache_hit"] for one in first)
    for one in alone:
        assert read_rows(f"spread/{one['id']}/predictions.csv") == read_rows(f"alone/{one['id']}/predictions.csv")


def test_a_local_cluster_listens_on_loopback_alone_isolates_a_failure_and_starts_twice(clips):
    settings = ["backbone=mfcc", "head=mlp", "split.folds=2", "train.epochs=3", "train.device=cpu"]
    absent = (
        "mps" if sys.platform == "linux" else "cuda"
    )  # It fails while extracting the features that the other needs too.
    script = f"""
import ray, zoo
zoo.run("clips", {settings[:-1]}, grid={{"train.device": ["{absent}", "cpu"]}}, out="spread", ray="local")
zoo.run("clips", {settings}, out="again", ray="local")
"""
    driver = subprocess.Popen([sys.executable, "-c", script])
    wait_until(lambda: Path("spread/results.json").exists() or driver.poll() is not None)
    family, hosts = psutil.Process(driver.pid).children(recursive=True), set()
    for process in [*family, psutil.Process(driver.pid)]:
        with suppress(psutil.Error):
            hosts |= {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"}
    assert driver.wait(300) == 0
    assert {"127.0.0.1"} <= {host.removeprefix("::ffff:") for host in hosts} <= {"127.0.0.1", "::1"}
    assert psutil.wait_procs(family, 30)[1] == []
    assert [one.get("error") for one in read_results(Path("spread"))] == [
        None,
        f"The device '{absent}' is not available on this machine.",
    ]
    for out in ("spread", "again"):
        np.testing.assert_allclose(
            probabilities(read_results(Path(out))), probabilities(run("clips", settings)), 0, 1e-4
        )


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
