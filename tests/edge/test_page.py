import csv
import http.client
import io
import re
import socket
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support import in_chromium

from zoo.edge.archive import Archive
from zoo.edge.messages import Event, Replay, Status
from zoo.edge.page import Page
from zoo.errors import ZooError

HOSTILE = "<script>document.title='run'</script>"
NOW, DAY = datetime.now(UTC), timedelta(1)
SAME = {"device": "a", "place": "=1+1", "offset_s": 0, "known": True, "confidence": 0.9, "level_unit": "dB SPL"}


def event(start, **changes):
    start = datetime.fromisoformat(start) if isinstance(start, str) else start
    made = Event(
        **{"id": "-", "start": start, "end": start + timedelta(0, 4), "label": "siren", "level_db": 60, **SAME}
        | changes
    )
    return made.model_copy(update={"id": changes.get("id", made.content_id)})


def status(device, sent, **changes):
    return Status(
        **{"device": device, "place": "", "online": True, "time": sent, "waiting": 0, "dropped": 0, "missed_s": 0}
        | changes
    )


@pytest.fixture
def page():
    with Page(Archive(Path("events.db")), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(page, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", page.server_port)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def shown(page, query=""):
    return " ".join(
        re.sub(r"<style>.*</style>|<select.*?</select>|<[^>]+>", " ", ask(page, f"/?{query}")[1], flags=re.S).split()
    )


def downloaded(page, query=""):
    """The page counts the very events of the download, whether or not their hours are packed."""
    rows = list(csv.DictReader(io.StringIO(ask(page, f"/events.csv?{query}")[1].removeprefix("\ufeff"))))
    assert f" {len(rows):,} events." in shown(page, query)
    page.archive.pack()
    assert f" {len(rows):,} events." in shown(page, query)
    return rows


def test_in_a_browser_names_stay_text_times_are_local_and_the_page_refreshes(page, monkeypatch):
    page.archive.add_event(event("2020-05-17T08:00:00Z", device=HOSTILE, label=HOSTILE))
    page.archive.set_status(status(HOSTILE, NOW, model=HOSTILE))
    visits = iter(range(99))
    page.problem = lambda: f"Visit {next(visits)}."
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    text = in_chromium(page.url, seconds=40)
    assert text.count("<script") == 1 and "<title>Sounds heard" in text and "&lt;script&gt;" in text
    assert "2020-05-17 17:00:00" in text and "Visit 2." in text and 'download="">' in text


def test_filters_govern_the_page_and_the_download(page):
    for number, start in enumerate(
        ["2020-03-28T22:30Z", "2020-03-29T22:30Z", "2020-03-30T18:10Z", "2020-03-30T18:20Z"]
    ):
        page.archive.add_event(event(start, id=str(number), device="ab"[number % 2], label="狗" if number else "siren"))
    page.archive.add_event(event(NOW - DAY / 2, id="4"))
    for query, ids in {
        "": "01234",
        "days=1": "4",
        "device=b": "13",
        "label=%E7%8B%97&device=a&device=b&place=": "123",
        "from=2020-03-30&to=2020-03-30": "23",
        "from=2020-03-30&to=2020-03-30&tz=Europe/Oslo": "123",  # The clocks went forward on the 29th.
        "hours=23-0&to=2020-12-31&tz=Europe/Oslo": "0",
        "hours=0-1&to=2020-12-31&tz=Asia/Kathmandu": "3",
    }.items():
        assert "".join(row["id"] for row in downloaded(page, query)) == ids, query
    [row] = downloaded(page, "label=siren&to=2020-12-31&tz=Europe/Oslo")
    assert (row["local_start"], row["place"], ask(page, "/events.csv")[1][0]) == (
        "2020-03-28 23:30:00",
        "'=1+1",
        "\ufeff",
    )
    assert 'title="23:00: 1"' in ask(page, "/?to=2020-12-31&tz=Europe/Oslo")[1]
    with closing(sqlite3.connect("events.db")) as database, database:
        database.execute("DELETE FROM events WHERE id = '0'")
    assert len(downloaded(page)) == 4


def test_a_class_is_one_row_with_a_level_for_each_unit_and_no_table_is_cut(page):
    for number, changes in enumerate([{}, {"level_db": 70}, {"level_db": -30, "level_unit": "dBFS"}]):
        page.archive.add_event(event(NOW - DAY, id=str(number), **changes))
    assert "siren 3 12.0 s -30.0 dBFS 67.4 dB SPL -30.0 dBFS 70.0 dB SPL" in shown(page)
    for number in range(210):
        page.archive.add_event(event(NOW - number * DAY, label=f"class{number}."))
    assert len(set(re.findall(r"class\d+\.", shown(page)))) == 210


def test_events_in_the_future_are_named_and_not_counted(page):
    for start in (NOW, NOW + timedelta(minutes=30), NOW + 900 * DAY):
        page.archive.add_event(event(start))
    assert (len(downloaded(page)), "not counted: 2 from a" in shown(page), len(downloaded(page, "to=2999-01-01"))) == (
        1,
        True,
        3,
    )


def test_a_replay_with_other_settings_takes_the_place_of_the_earlier_one(page):
    def play(settings, minute, starts, recording="r"):
        replay = Replay(recording=recording, settings=settings, time=NOW + timedelta(minutes=minute))
        assert all(page.archive.add_event(event(NOW - DAY + timedelta(0, start), replay=replay)) for start in starts)
        return len(downloaded(page))

    assert [play("a", 0, [0, 4, 8]), play("b", 1, [1, 7]), play("a", 0, [8, 12]), play("a", 2, [0])] == [3, 2, 2, 4]
    assert play("b", 3, [0], recording="another") == 5


def test_a_devices_state_follows_its_own_word(page):
    ahead = status("ahead", NOW + DAY)
    for one in (status("dead", NOW - 3 * DAY), status("deaf", NOW, online=False, stalled=True), ahead):
        page.archive.set_status(one)
    for one in (
        status("killed", NOW, model="new@1", dropped=3),
        status("killed", NOW - DAY, online=False, model="old@1"),
    ):
        page.archive.set_status(one)
    with closing(sqlite3.connect("events.db")) as database, database:
        database.execute("UPDATE devices SET seen = '2020-01-01T00:00:00.000Z' WHERE device = 'ahead'")
    page.archive.set_status(ahead)  # As the broker gives it again after a restart.
    page.archive.set_status(status("well", datetime.now(UTC), model="m@1"))
    text = shown(page)
    assert (
        "1 of 5 online" in text
        and "dead offline 3 days ago" in text
        and re.search(r"killed offline .{0,40} new@1 0 3", text)
    )
    assert "Its clock is" in text and "well online just now m@1" in text
    page.archive.set_status(status("deaf", datetime.now(UTC), online=False, stalled=True))
    assert "deaf no audio" in shown(page)
    page.problem = lambda: "The connection was lost."
    assert "Nothing is being collected. The connection was lost." in shown(page) and "well unknown" in shown(page)


def test_a_download_that_breaks_off_is_seen_to(page, monkeypatch):
    page.archive.add_event(event(NOW))
    with socket.create_connection(("127.0.0.1", page.server_port)) as old:
        old.sendall(b"GET /events.csv HTTP/1.0\r\nHost: localhost\r\n\r\n")
        head, _, body = old.makefile("rb").read().partition(b"\r\n\r\n")
    assert f"Content-Length: {len(body)}".encode() in head and b"siren" in body

    def failing(*_):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr("zoo.edge.page.events_of", failing)
    with pytest.raises(http.client.IncompleteRead):
        ask(page, "/events.csv")


def test_it_serves_nothing_else_and_no_other_site(page):
    refused = [ask(page, "/", "POST"), ask(page, "/events.db"), ask(page, "/", Host="rebound.test")]
    assert [status for status, _ in refused] == [501, 404, 403]
    for query in ("days=x", "tz=../x", "tz=Europe", "from=17.5.2020", "hours=night", "lable=dog", "to=9999-12-31"):
        assert ask(page, f"/?{query}")[0] == 400, query


def test_another_or_a_later_database_is_left_alone():
    sqlite3.connect("mine.db").executescript("CREATE TABLE notes (a)")
    Archive(Path("later.db"))._database.execute("PRAGMA user_version=3")
    Path("text.db").write_text("not a database, " * 20)
    for name, message in (("mine.db", "other data"), ("later.db", "Upgrade"), ("text.db", "not a database")):
        before = Path(name).read_bytes()
        with pytest.raises(ZooError, match=message):
            Archive(Path(name))
        assert Path(name).read_bytes() == before


def test_a_device_with_a_slow_clock_is_online_once_its_statuses_come_in_step(page, monkeypatch):
    monkeypatch.setattr("zoo.edge.archive.STATUS_EVERY_S", 0.1)
    for _ in range(2):
        page.archive.set_status(status("slow", datetime.now(UTC) - timedelta(minutes=10)))
        time.sleep(0.1)
    assert "1 of 1 online" in shown(page) and "Its clock is 10 min behind" in shown(page)
