import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.publish import single
from sounds import noisy, write
from support import TIMEOUT_S, command, rows, wait_until

from zoo.edge.link import Link
from zoo.edge.outbox import Outbox

# A hop longer than the window makes every window an event.
EACH_WINDOW = ["--window-s", 0.01, "--hop-s", 0.02]


def sound(events):
    return write(f"{events}.wav", np.resize(noisy(), 320 * events - 160))


def test_ten_thousand_events_arrive_once_each_while_everything_is_killed(broker, spawn, exported):
    def monitor(name, events):
        options = ["--name", name, "--wait-s", 120, *EACH_WINDOW, *broker.options]
        return spawn(Path(f"{len(name)}.jsonl"), "monitor", exported[1], "--input", sound(events), *options)

    def collector():
        return spawn(Path("collector.log"), "collect", "--db", "events.db", "--port", 0, *broker.options)

    def stored(at_least):
        wait_until(lambda: len(rows("SELECT 1 FROM events")) >= at_least)

    collecting, monitors = collector(), [monitor(name, 3400) for name in ("a", "b/+", "<script>#")]
    stored(500)
    collecting.kill()
    # With no collector, the broker acknowledges events and then takes them to its grave.
    printed = Path("1.jsonl").stat().st_size
    wait_until(lambda: Path("1.jsonl").stat().st_size > printed + 20_000)
    broker.kill()
    monitors[0].kill()
    broker.start()
    collecting, monitors[0] = collector(), monitor("a", 3401)
    for point, kill in ((3000, "broker"), (5000, "collector"), (7000, "broker")):
        stored(point)
        if kill == "broker":
            broker.kill()
            broker.start()
        else:
            collecting.kill()
            collecting = collector()
    assert [one.wait(TIMEOUT_S) for one in monitors] == [0, 0, 0]
    said = [json.loads(line)["id"] for path in Path().glob("*.jsonl") for line in path.read_text().splitlines()]
    kept = [row[0] for row in rows("SELECT id FROM events")]
    assert len(set(said)) == len(said) > 10_000 and len(set(kept)) == len(kept)
    # An event is committed before it is printed, so the killed monitor may have had one more.
    assert set(said) <= set(kept) and len(kept) - len(said) in (0, 1)
    assert rows("SELECT sum(events) FROM hourly") == [(len(kept),)]


@pytest.mark.parametrize("verb", ["monitor", "collect"])
def test_a_wrong_password_or_certificate_is_a_clear_error(broker, exported, capsys, monkeypatch, verb):
    start = (
        ["monitor", exported[1], "--input", sound(2)] if verb == "monitor" else ["collect", "--db", "e", "--port", 0]
    )

    def error(*options):
        status, out, err = command(capsys, *start, *options)
        assert (status, out, len(err.splitlines()), "secret" in err) == (1, "", 1, False)
        return err

    assert "not trusted" in error("--mqtt", broker.url, "--ca-file", "stranger.crt")
    assert "not trusted" in error("--mqtt", broker.url)
    assert "mismatch" in error("--mqtt", broker.url.replace("localhost", "127.0.0.1"), "--ca-file", "ca.crt")
    assert "ZOO_MQTT_PASSWORD" in error("--mqtt", f"mqtts://street:secret@localhost:{broker.port}")
    assert "mqtts://HOST" in error("--mqtt", f"localhost:{broker.port}")
    with monkeypatch.context() as patch:
        patch.setattr("zoo.edge.link.LOOPBACK", ())
        assert "in the clear" in error("--mqtt", f"mqtt://localhost:{broker.port}")
    monkeypatch.setenv("ZOO_MQTT_PASSWORD", "wrong")
    assert "user name or password" in error(*broker.options)


def test_an_event_waits_for_the_collector_unless_the_broker_will_do(broker, exported, capsys):
    start = ["monitor", exported[1], "--input", sound(5), "--outbox", "out.db", *EACH_WINDOW, *broker.options]
    status, _, err = command(capsys, *start, "--wait-s", 0.5)
    assert (status, "5 events are not confirmed" in err, len(rows("SELECT 1 FROM waiting", "out.db"))) == (1, True, 5)
    assert "unsent events of" in command(capsys, *start, "--name", "another")[2]
    assert command(capsys, *start, "--confirm", "broker")[0] == 0
    assert rows("SELECT count(*) FROM waiting", "out.db") == [(0,)]


def test_a_full_outbox_drops_the_oldest_and_counts_them(broker, exported, capsys):
    broker.kill()
    options = ["--outbox", "out.db", "--outbox-limit", 4, "--wait-s", 0, "--name", "a", *EACH_WINDOW, *broker.options]
    _, out, err = command(capsys, "monitor", exported[1], "--input", sound(10), *options)
    assert "cannot be reached" in err and "6 events have been dropped" in err
    outbox = Outbox(Path("out.db"), "a", 4)
    assert ([row[1] for row in outbox.after(0, 9)], outbox.dropped) == (
        [json.loads(line)["id"] for line in out.splitlines()[6:]],
        6,
    )
    assert "Another monitor" in command(capsys, "monitor", exported[1], "--input", sound(10), *options)[2]
    outbox.close()


def test_bad_messages_are_set_aside_and_a_killed_monitor_goes_offline(broker, spawn, exported, capsys):
    def publish(topic, payload):
        login = {"auth": {"username": "street", "password": "secret"}, "tls": {"ca_certs": "ca.crt"}}
        single(f"sound-zoo/{topic}", payload, 1, hostname="localhost", port=broker.port, **login)

    event = json.loads(command(capsys, "monitor", exported[1], "--input", sound(2), "--name", "a")[1])
    # Events that will never be confirmed wait ahead of this monitor's own.
    Outbox(Path("b.db"), "b", 999).close()
    with closing(sqlite3.connect("b.db")) as outbox, outbox:
        outbox.executemany("INSERT INTO waiting VALUES (NULL, ?, 'b', '{}')", [[n] for n in range(100)])
    options = ["--input", sound(2), "--name", "b", "--outbox", "b.db", "--wait-s", 600, *broker.options]
    listening = spawn(Path("m.log"), "monitor", exported[1], *options)
    collector = spawn(Path("c.log"), "collect", "--db", "events.db", "--port", 0, *broker.options)
    wait_until(lambda: rows("SELECT 1 FROM events") and rows("SELECT 1 FROM set_aside"))
    listening.terminate()
    assert listening.wait(TIMEOUT_S) == 1
    changes = [{"version": 2}, {"level_db": 1e308}, {"start": "0001-01-01T00:00:00+01:00"}, {"label": "\ud800"}]
    bad = [b"\xff\xfe", b"[" * 9000, b"x" * 100_000, *(json.dumps(event | change).encode() for change in changes)]
    for payload in [*bad, *[json.dumps(event | change).encode() for change in ({}, {}, {"label": "other"})]]:
        publish("a/events", payload)
    publish("impostor/events", json.dumps(event).encode())
    wait_until(lambda: len(rows("SELECT 1 FROM set_aside")) == len(bad) + 3)
    assert rows("SELECT device FROM events ORDER BY device") == [("a",), ("b",)]
    assert rows("SELECT max(length(payload)), max(bytes) FROM set_aside") == [(16_384, 100_000)]
    doomed = spawn(
        Path("m.log"), "monitor", exported[1], "--input", sound(90_000), "--name", "c", *EACH_WINDOW, *broker.options
    )
    wait_until(lambda: rows("SELECT device FROM devices WHERE online") == [("c",)])
    doomed.kill()
    wait_until(lambda: rows("SELECT sum(online), count(*) FROM devices") == [(0, 2)])
    collector.terminate()
    assert collector.wait(TIMEOUT_S) == 0


def test_the_brokers_receive_maximum_is_kept_to(broker):
    broker.kill()
    with Path("mosquitto.conf").open("a") as settings:
        settings.write("max_inflight_messages 3\n")
    broker.start()
    link, sent, acknowledged, most = Link(broker.url, "id", Path("ca.crt"), False, False), [], [], 0
    link.subscriptions, link.client.on_log = (
        ["x"],
        lambda *line: sent.extend([1] * line[-1].startswith("Sending PUBLISH")),
    )
    link.connect()
    for _ in range(30):
        link.publish("y", "{}", then=acknowledged.append)
    while not link.is_idle:
        most = max(most, len(sent) - len(acknowledged))
        assert link.client.loop(1) == 0
    assert (most, len(acknowledged)) == (3, 30)


def test_the_collector_waits_out_a_lock_and_counts_a_replay_once(broker, spawn, exported, capsys):
    collector = spawn(Path("c.log"), "collect", "--db", "events.db", "--port", 0, *broker.options)
    play = ["monitor", exported[1], "--input", sound(10), "--start", "2020-01-01T00:00Z", *broker.options]
    assert command(capsys, *play, *EACH_WINDOW)[0] == 0
    with closing(sqlite3.connect("events.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert command(capsys, *play, "--window-s", 0.02, "--hop-s", 0.04, "--wait-s", 3)[0] == 1
        assert collector.poll() is None
    status, out, _ = command(capsys, *play, "--window-s", 0.02, "--hop-s", 0.04)
    assert (status, rows("SELECT count(*), sum(replaced) FROM events")) == (0, [(10 + len(out.splitlines()), 10)])
