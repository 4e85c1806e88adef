"""The monitor and the collector write where a user says, and harm nothing that is there."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sounds import tone, write
from support import command, read_rows

from zoo.edge.archive import Archive
from zoo.edge.log import CsvLog
from zoo.edge.messages import COLUMNS, Event
from zoo.edge.outbox import Outbox
from zoo.errors import ZooError

EVENT = Event(
    id="a",
    device="gate",
    place="Straße 1, north",
    start=datetime(2030, 5, 17, 8, tzinfo=UTC),
    end=datetime(2030, 5, 17, 9, tzinfo=UTC),
    offset_s=0.5,
    label="dog",
    known=True,
    confidence=0.9,
    level_db=-20.5,
    level_unit="dBFS",
    model="m",
)
LOG = Path("log.csv")


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


FILES = {
    "a label table": lambda path: path.write_text("id,start,end,label\n1,0,1,dog\n"),
    "notes": lambda path: path.write_text("Move the microphone.\n" * 100),
    "notes after an empty line": lambda path: path.write_text("\nMove the microphone.\n"),
    "one byte": lambda path: path.write_text("7"),
    "audio": lambda path: write(path, tone(), format="WAV"),
    "a database": lambda path: database(path, "CREATE TABLE events (id); INSERT INTO events VALUES (1)"),
    "a database in WAL mode": lambda path: database(path, "PRAGMA journal_mode=WAL; CREATE TABLE waiting (id)"),
    "a database without tables": lambda path: database(path, "PRAGMA user_version=1"),
    "--csv": lambda path: CsvLog(path).put(EVENT),
    "--outbox": lambda path: Outbox(path, "gate", 1).close(),
    "--db": lambda path: Archive(path)._database.close(),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("option", "kind"), [(option, kind) for option in ("--csv", "--outbox", "--db") for kind in FILES if kind != option]
)
def test_a_file_of_another_kind_is_refused_and_untouched(capsys, exported, monkeypatch, option, kind):
    monkeypatch.setattr("zoo.edge.link.Link", lambda *_, **__: pytest.fail("The file was accepted"))
    path = Path("mine", "file")
    path.parent.mkdir()
    FILES[kind](path)
    before = contents(path.parent)
    words = ["collect"] if option == "--db" else ["monitor", exported[1], "--input", write("a.wav", tone())]
    broker = [] if option == "--csv" else ["--mqtt", "mqtt://localhost"]
    status, out, err = command(capsys, *words, *broker, option, path)
    assert (status, out, err.count("\n"), str(path) in err) == (1, "", 1, True)
    assert contents(path.parent) == before


def test_an_outbox_leaves_a_file_that_has_its_locks_name():
    Path("uv.lock").write_text("mine")
    Outbox(Path("uv"), "gate", 1).close()
    assert Path("uv.lock").read_text() == "mine"


@pytest.fixture
def logged():
    """A running monitor's log, and its text of one event."""
    log = CsvLog(LOG)
    log.put(EVENT)
    return log, LOG.read_bytes().decode()


EDITS = {
    "a byte-order mark": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "Unix's newlines": lambda text: text.replace("\r\n", "\n"),
    "quoted names": lambda text: text.replace(",".join(COLUMNS), ",".join(f'"{name}"' for name in COLUMNS)),
    "an added column": lambda text: text.replace("model\r\n", "model,version\r\n").replace(",m\r\n", ',m,"a\nb"'),
    "a column in front": lambda text: "checked," + text.replace("\r\na,", "\r\nyes,a,"),
    "a note without a column": lambda text: text.replace("model\r\n", "model,\r\n").replace(",m\r\n", ',m,5" pipe'),
    "a power cut": lambda text: text + 'b,gate,"Straße 1',
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_log_goes_on(logged, edit):
    log, text = logged
    [original] = read_rows(LOG)
    LOG.write_bytes(edited := EDITS[edit](text).encode())
    before = read_rows(LOG)
    log.put(EVENT)
    CsvLog(LOG).put(EVENT)
    assert LOG.read_bytes().startswith(edited)
    *earlier, one, other = read_rows(LOG)
    assert (earlier, one) == (before, other)
    assert {name.lstrip("\ufeff"): cell for name, cell in one.items() if cell} == original


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace(",", ";").replace("0.9", "0,9").encode("utf-8-sig"), "CSV UTF-8"),
        (lambda text: text.replace(",", "\t").encode("utf-16"), "CSV UTF-8"),
        (lambda text: text.encode("cp1252"), "CSV UTF-8"),
        (lambda text: text.replace("\r\n", "\r").encode(), "CSV UTF-8"),
        (lambda text: text.replace("place", "where").encode(), "other columns"),
        (lambda text: text.replace("model", "model,label").encode(), "other columns"),
    ],
    ids=["semicolons", "UTF-16", "Windows-1252", "a Mac's newlines", "a renamed column", "a doubled column"],
)
def test_a_log_that_would_be_garbled_is_refused_and_untouched(logged, edit, message):
    log, text = logged
    LOG.write_bytes(edited := edit(text))
    with pytest.raises(ZooError, match=message):
        CsvLog(LOG)
    with pytest.raises(ZooError, match=message):
        log.put(EVENT)
    assert LOG.read_bytes() == edited
