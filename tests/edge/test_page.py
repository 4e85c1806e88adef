import csv
import http.client
import io
import sqlite3
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support import in_chromium

from zoo.edge.archive import Archive
from zoo.edge.messages import Event, Status
from zoo.edge.page import Page
from zoo.errors import ZooError

HOSTILE = "<script>document.title='run'</script>"


@pytest.fixture
def page():
    archive, now = Archive(Path("events.db")), datetime.now(UTC)
    same = {"device": HOSTILE, "place": "=1+1", "offset_s": 0, "known": True, "confidence": 0.9, "level_unit": "dB SPL"}
    for number, (label, level, days) in enumerate([("siren", 60, 0), ("siren", 70, 0), (HOSTILE, 50, 3)]):
        start = now - timedelta(days)
        archive.add_event(
            Event(id=str(number), start=start, end=start + timedelta(0, 4), label=label, level_db=level, **same)
        )
    for device, time in ((HOSTILE, now), ("long quiet", now - timedelta(hours=1))):
        archive.set_status(
            Status(device=device, place="", online=True, time=time, waiting=0, dropped=0, missed_s=0), True
        )
    with Page(archive, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(page, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", page.server_port)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_in_a_browser_names_stay_text(page):
    shown = in_chromium(page.url)
    assert "<script" not in shown and "<title>Sounds heard" in shown and "&lt;script&gt;" in shown
    assert "1 of 2 online. 3 events" in shown and "67.4 dB SPL" in shown


def test_the_download_has_the_periods_events_and_no_formula(page):
    everything, recent = (list(csv.DictReader(io.StringIO(ask(page, f"/events.csv{q}")[1]))) for q in ("", "?days=1"))
    assert ([row["label"] for row in everything], len(recent)) == ([HOSTILE, "siren", "siren"], 2)
    assert everything[0]["place"] == "'=1+1"


def test_it_serves_nothing_else_and_no_other_site(page):
    refused = [
        ask(page, "/", "POST"),
        ask(page, "/events.db"),
        ask(page, "/?days=x"),
        ask(page, "/", Host="rebound.test"),
    ]
    assert [status for status, _ in refused] == [501, 404, 404, 403]


def test_another_or_a_later_database_is_left_alone():
    sqlite3.connect("mine.db").executescript("CREATE TABLE notes (a)")
    Archive(Path("later.db"))._database.execute("PRAGMA user_version=2")
    Path("text.db").write_text("not a database, " * 20)
    for name, message in (("mine.db", "other data"), ("later.db", "Upgrade"), ("text.db", "not a database")):
        before = Path(name).read_bytes()
        with pytest.raises(ZooError, match=message):
            Archive(Path(name))
        assert Path(name).read_bytes() == before
