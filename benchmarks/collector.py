"""The collector's page on ten million made-up events, from 40 devices over half a year.

They are written in the database's first format, so its migration is timed too.

Usage: python benchmarks/collector.py [FILE to keep]
"""

import sys
import tempfile
import threading
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

from harness import record

from zoo.edge.archive import Archive
from zoo.edge.database import open_database
from zoo.edge.page import Page
from zoo.edge.schema import MIGRATIONS

EVENTS, DAYS = 10_000_000, 180
QUERIES = "", "tz=Asia/Kathmandu&hours=22-6", "days=7", "device=pole-07&label=class+3"
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :events),
    times AS (SELECT n, :first + n * :gap AS t, n % 40 AS device FROM numbers)
INSERT INTO events SELECT printf('%036d', n), printf('pole-%02d', device), printf('Street %d', device / 2),
    strftime('%Y-%m-%dT%H:%M:%fZ', t, 'unixepoch'), strftime('%Y-%m-%dT%H:%M:%fZ', t + 4, 'unixepoch'), 0,
    printf('class %d', abs(random()) % 50), 1, 0.9, abs(random()) % 40 + iif(device < 30, 45, -70),
    iif(device < 30, 'dB SPL', 'dBFS'), '' FROM times
"""


def seconds(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def main(path):
    with open_database(path, b"zevt", MIGRATIONS[:1]) as database:
        first = datetime.now(UTC).timestamp() - DAYS * 86_400
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA cache_size=-1000000")
        database.execute(FILL, {"events": EVENTS, "first": first, "gap": DAYS * 86_400 / EVENTS})
    database.close()
    archive, migration_s = seconds(lambda: Archive(path))
    results = {"events": EVENTS, "migration_s": migration_s + seconds(archive.pack)[1], "page_s": {}}
    with Page(archive, "127.0.0.1", 0) as page:
        threading.Thread(target=page.serve_forever, daemon=True).start()
        for query in QUERIES:
            times = [seconds(lambda url=f"{page.url}?{query}": urllib.request.urlopen(url).read())[1] for _ in range(3)]
            results["page_s"][query] = sorted(times)[1]
        page.shutdown()
    record("collector", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(scratch, "events.db"))
