"""The collector's database, as the steps that make each version from the last."""

VERSION_1 = """
CREATE TABLE events (
    id TEXT NOT NULL, device TEXT NOT NULL, place TEXT NOT NULL, start TEXT NOT NULL, "end" TEXT NOT NULL,
    offset_s REAL NOT NULL, label TEXT NOT NULL, known INTEGER NOT NULL, confidence REAL, level_db REAL NOT NULL,
    level_unit TEXT NOT NULL, received TEXT NOT NULL, UNIQUE (device, id)
);
CREATE INDEX by_start ON events (start);
CREATE TABLE devices (
    device TEXT PRIMARY KEY, place TEXT, online INTEGER, seen TEXT, waiting INTEGER, dropped INTEGER, missed_s REAL
);
CREATE TABLE set_aside (digest TEXT UNIQUE, received TEXT, topic TEXT, reason TEXT, bytes INTEGER, payload BLOB);
CREATE TABLE identity (client_id TEXT);
INSERT INTO identity VALUES ('zoo-collector-' || lower(hex(randomblob(8))))
"""

SERIES = "device, place, label, known, level_unit"
SECONDS = 'round((julianday("end") - julianday(start)) * 86400, 3)'
_FORGET = "INSERT INTO hours VALUES (substr({0}.start, 1, 13), NULL) ON CONFLICT DO UPDATE SET packed = NULL;"
_NOTE = f"""INSERT INTO series ({SERIES}) VALUES (new.device, new.place, new.label, new.known, new.level_unit)
    ON CONFLICT DO NOTHING; {_FORGET.format("new")}"""

# `hours` holds each hour's events in a form that the page reads quickly. Any change to them empties its entry.
VERSION_2 = f"""
ALTER TABLE events ADD model TEXT;
ALTER TABLE events ADD recording TEXT;
ALTER TABLE events ADD settings TEXT;
ALTER TABLE events ADD replaced INTEGER NOT NULL DEFAULT 0;
CREATE INDEX by_recording ON events (recording) WHERE recording IS NOT NULL;
CREATE TABLE replays (device TEXT, recording TEXT, settings TEXT, time TEXT, PRIMARY KEY (device, recording));
ALTER TABLE devices ADD time TEXT;
ALTER TABLE devices ADD stalled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE devices ADD model TEXT;
ALTER TABLE devices ADD update_error TEXT;
CREATE TABLE series (
    number INTEGER PRIMARY KEY, device TEXT, place TEXT, label TEXT, known INTEGER, level_unit TEXT, UNIQUE ({SERIES})
);
INSERT INTO series ({SERIES}) SELECT DISTINCT {SERIES} FROM events;
CREATE TABLE hours (hour TEXT PRIMARY KEY, packed BLOB);
INSERT INTO hours (hour) SELECT DISTINCT substr(start, 1, 13) FROM events;
CREATE TRIGGER added AFTER INSERT ON events BEGIN {_NOTE} END;
CREATE TRIGGER changed AFTER UPDATE ON events BEGIN {_NOTE} {_FORGET.format("old")} END;
CREATE TRIGGER deleted AFTER DELETE ON events BEGIN {_FORGET.format("old")} END;
DROP TABLE IF EXISTS hourly;
CREATE VIEW hourly AS SELECT substr(start, 1, 13) AS hour, place, label, known, level_unit, count(*) AS events,
    sum({SECONDS}) AS seconds, sum({SECONDS} * pow(10, level_db / 10)) AS energy, max(level_db) AS loudest
    FROM events WHERE NOT replaced GROUP BY 1, 2, 3, 4, 5
"""
MIGRATIONS = VERSION_1, VERSION_2
