import hashlib
import json
import os
import re
import subprocess
import threading
import time
from contextlib import suppress
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from sounds import noisy
from support import ROOT, TIMEOUT_S, command, rows, wait_until

from zoo import ZooError
from zoo.edge.deployer import Deployer
from zoo.edge.deployments import PART_BYTES, Deployment, History
from zoo.edge.link import Link
from zoo.edge.model_store import Record
from zoo.edge.trial import try_model


def variant(exported, name, padding=0):
    """The same network as another file, which may be a large one."""
    model = onnx.load(exported[1])
    model.doc_string = name + "x" * padding
    onnx.save(model, name)
    return name


class Sensor:
    """A monitor that is fed a steady tone at ten times real time."""

    def __init__(self, spawn, broker, exported, name, *options):
        self.log, self.fed_s, self._hungry = Path(f"{name}.jsonl"), 0, True
        words = "monitor", exported[1], "--input", "-", "--name", name, "--outbox", f"{name}.db", "--confirm", "broker"
        login = os.environ | {"ZOO_MQTT_USERNAME": name} if Path("acl").exists() else None
        self.process = spawn(self.log, *words, *options, *broker.options, stdin=subprocess.PIPE, env=login)
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()

    def _feed(self):
        with suppress(OSError), self.process.stdin as pipe:
            while self._hungry:
                pipe.write((noisy(1966, 0.5) * 32767).astype("<i2").tobytes())
                pipe.flush()
                self.fed_s += 0.5
                time.sleep(0.05)

    def events(self):
        self._hungry = False
        self._feeder.join()
        assert self.process.wait(TIMEOUT_S) == 0
        return list(map(json.loads, self.log.read_text().splitlines()))

    def kill(self):
        self.process.kill()
        self.process.wait()


def operator(broker, device=None):
    return Deployer(Link(broker.url, "operator", Path("ca.crt"), False, False), device)


def runs(device, model):
    wait_until(lambda: rows(f"SELECT 1 FROM devices WHERE device = '{device}' AND online AND model LIKE '{model}@%'"))


@pytest.fixture
def collector(broker, spawn):
    return spawn(Path("c.log"), "collect", "--db", "events.db", "--port", 0, *broker.options)


def test_a_model_arrives_without_a_gap_and_goes_back(broker, spawn, exported, detector_file, collector, capsys):
    one, other = Sensor(spawn, broker, exported, "one", "--accept-updates"), Sensor(spawn, broker, exported, "other")
    runs("one", "model.onnx"), runs("other", "model.onnx")
    status, out, _ = command(capsys, "deploy", variant(exported, "new.onnx"), *broker.options)
    assert status == 0 and re.fullmatch(r"one runs new.onnx@\w{8}.\nother runs without --accept-updates.\n", out)
    runs("one", "new.onnx")
    assert command(capsys, "deploy", "--rollback", *broker.options)[1].startswith("one runs model.onnx@")
    assert "no deployment to undo" in command(capsys, "deploy", "--rollback", *broker.options)[2]
    events = one.events()
    assert [name[:3] for name, _ in groupby(event["model"] for event in events)] == ["mod", "new", "mod"]
    times = [[datetime.fromisoformat(event[key]).timestamp() for key in ("start", "end")] for event in events]
    assert all(abs(before[1] - after[0]) < 0.021 for before, after in pairwise(times))
    assert times[-1][1] - times[0][0] == pytest.approx(one.fed_s, abs=0.03)
    assert {event["model"][:5] for event in other.events()} == {"model"}
    assert command(capsys, "deploy", detector_file, "--device", "one", *broker.options)[1].startswith("one is offline")
    Sensor(spawn, broker, exported, "one", "--accept-updates")
    runs("one", "d.onnx")


def test_an_update_outlives_kills_on_either_side(broker, spawn, exported, collector, capsys):
    large = variant(exported, "large.onnx", 30_000_000)
    sensor = Sensor(spawn, broker, exported, "one", "--accept-updates")
    runs("one", "model.onnx")
    watcher = operator(broker)
    sending = spawn(Path("d.log"), "deploy", large, *broker.options)
    watcher._until(lambda: watcher._files)
    sending.kill()
    assert not operator(broker)._histories and not list(Path("one.db.models").glob("*.onnx"))

    def killed_while_fetching(kill):
        for file in Path("one.db.models").glob("*.onnx"):
            file.unlink()
        operator(broker).send(Path(large).read_bytes(), "large.onnx@1")
        wait_until(lambda: any(file.stat().st_size > PART_BYTES for file in Path("one.db.models").glob("*.onnx")))
        kill()
        [partial] = Path("one.db.models").glob("*.onnx")
        assert partial.stat().st_size < 30_000_000
        return partial

    killed_while_fetching(broker.kill)
    broker.start()
    wait_until(lambda: "does not give its part" in str(rows("SELECT update_error FROM devices")))
    runs("one", "model.onnx")
    with killed_while_fetching(sensor.kill).open("r+b") as partial:
        partial.write(bytes(1000))  # As a power cut may leave it.
    wait_until(lambda: not rows("SELECT 1 FROM devices WHERE online"))
    sensor = Sensor(spawn, broker, exported, "one", "--accept-updates")
    runs("one", "large.onnx")
    sensor.kill(), broker.kill(), sensor.log.unlink()
    sensor = Sensor(spawn, broker, exported, "one", "--accept-updates", "--wait-s", 0)
    wait_until(lambda: sensor.log.stat().st_size)
    assert json.loads(sensor.log.read_text().splitlines()[0])["model"].startswith("large.onnx@")


def test_a_bad_model_leaves_the_old_one_running_and_the_reason_reaches_the_server(broker, spawn, exported, collector):
    Sensor(spawn, broker, exported, "one", "--accept-updates")
    runs("one", "model.onnx")
    (sender := operator(broker, "one")).send(good := Path(variant(exported, "good.onnx")).read_bytes(), "good.onnx@1")
    runs("one", "good.onnx")
    for content in (good[:-999], good[:-998], b"text"):
        sender.send(content, "bad.onnx@1")
        [(done, told)] = sender.outcomes(60).values()
        assert done is False and re.match(r"still runs good.onnx@.*bad.onnx@1 was refused. It is not an ONNX", told)
    sha256, size = hashlib.sha256(b"other").hexdigest(), len(b"text")
    sender._retain([(f"sound-zoo/models/{sha256}/0", b"text")])
    sender._publish([Deployment(number=2**50, model="forged@1", size=size, sha256=sha256)], [])
    wait_until(lambda: "checksum" in str(rows("SELECT update_error FROM devices")))
    runs("one", "good.onnx")


def test_the_manuals_access_list_lets_only_the_operator_deploy(broker, spawn, exported, capsys, monkeypatch):
    broker.kill()
    Path("acl").write_text(re.search(r"```text\n(pattern .*?)```", (ROOT / "docs/monitoring.md").read_text(), re.S)[1])
    for user in ("one", "operator", "collector"):
        subprocess.run(["mosquitto_passwd", "-b", "passwords", user, "secret"], check=True)
    Path("mosquitto.conf").write_text(Path("mosquitto.conf").read_text() + "acl_file acl\n")
    broker.start()
    monkeypatch.setenv("ZOO_MQTT_USERNAME", "collector")
    spawn(Path("c.log"), "collect", "--db", "events.db", "--port", 0, *broker.options)
    Sensor(spawn, broker, exported, "one", "--accept-updates")
    runs("one", "model.onnx")
    for user, expected in (("one", "not authorized"), ("collector", "not authorized"), ("operator", "one runs new")):
        monkeypatch.setenv("ZOO_MQTT_USERNAME", user)
        assert expected in "".join(command(capsys, "deploy", variant(exported, "new.onnx"), *broker.options)[1:])


def test_a_stalled_input_is_not_online(broker, exported, collector, capsys, monkeypatch):
    def unblock():
        with os.fdopen(writing, "wb"):
            wait_until(lambda: rows("SELECT 1 FROM devices WHERE stalled AND NOT online"))
            seen.append(True)

    (reading, writing), seen = os.pipe(), []
    monkeypatch.setattr("zoo.edge.monitor.STALLED_AFTER_S", 0.5)
    threading.Thread(target=unblock).start()
    with os.fdopen(reading) as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert (command(capsys, "monitor", exported[1], "--input", "-", *broker.options)[0], seen) == (0, [True])


def test_a_model_that_names_another_file_or_cannot_run_is_refused(exported, detector_file):
    onnx.save(onnx.load(exported[1]), "split.onnx", save_as_external_data=True, location="weights.bin")
    broken = onnx.load(exported[1])
    for weight in (
        weight for weight in broken.graph.initializer if weight.name.startswith("head/") and weight.data_type == 1
    ):
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * np.float32("nan"), weight.name)
        )
    for content, message in ((Path("split.onnx").read_bytes(), "another file"), (broken.SerializeToString(), "finite")):
        with pytest.raises(ZooError, match=message):
            try_model(content)
    with pytest.raises(ZooError, match="own windows"):
        try_model(detector_file.read_bytes(), window_s=1)


def test_a_device_runs_the_latest_deployment_that_stands():
    a, b, c = (Deployment(number=n, model=str(n), size=1, sha256="0" * 64) for n in (1, 2, 3))
    record = Record(histories={"all": History(deployments=[c, a]), "own": History(deployments=[b])})
    wanted = [record.wanted()]
    for number in (3, 2, 1):
        record.histories["own"].undone.append(number)
        wanted.append(record.wanted())
    assert wanted == [c, b, a, None]
