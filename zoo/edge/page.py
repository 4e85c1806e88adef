"""The collector's page, and its events as CSV. Nothing here can write."""

import ipaddress
import socket
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from zoo.audio.level import decibels
from zoo.edge.archive import Archive
from zoo.edge.messages import COLUMNS, timestamp
from zoo.edge.publisher import STATUS_EVERY_S
from zoo.errors import ZooError
from zoo.progress import duration
from zoo.report.html import templates
from zoo.store.text import as_csv

PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", "all": "All time"}
RECENT, HOURS, ROWS = 25, 48, 200
POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def _ago(**span: float) -> str:
    return timestamp(datetime.now(UTC) - timedelta(**span))


def _summary(database: sqlite3.Connection, since: str, by: str, order: str, most: int) -> list[dict[str, Any]]:
    """Levels are averaged as energy, and never across units."""
    rows = database.execute(
        f"SELECT {by}, level_unit, sum(events) AS count, sum(seconds) AS seconds, sum(energy) AS energy, "
        "max(loudest) AS loudest FROM hourly WHERE hour >= substr(?, 1, 13) "
        f"GROUP BY {by}, level_unit ORDER BY {order} LIMIT {most}",
        [since],
    )
    return [dict(row, level=decibels(row["energy"] / (row["seconds"] or 1))) for row in rows]


def render(database: sqlite3.Connection, period: str, since: str) -> str:
    query = database.execute
    return (
        templates("zoo.edge")
        .get_template("collector.html")
        .render(
            periods=PERIODS,
            period=period,
            duration=duration,
            # A broker that dies sends no last will, so a device that has long been quiet is offline too.
            devices=query(
                f"SELECT *, online AND seen > ? AS alive FROM devices ORDER BY alive DESC, device LIMIT {5 * ROWS}",
                [_ago(seconds=3 * STATUS_EVERY_S)],
            ).fetchall(),
            total=query("SELECT total(events) FROM hourly WHERE hour >= substr(?, 1, 13)", [since]).fetchone()[0],
            set_aside=query("SELECT count(*) FROM set_aside").fetchone()[0],
            recent=query(
                f"SELECT * FROM events WHERE start >= ? ORDER BY start DESC LIMIT {RECENT}", [since]
            ).fetchall(),
            classes=_summary(database, since, "label, known", "known DESC, count DESC", ROWS),
            places=_summary(database, since, "place, label, known", "place, known DESC, count DESC", ROWS),
            hours=_summary(database, since, "hour", "hour DESC", HOURS),
            most=ROWS,
        )
    )


class _Handler(BaseHTTPRequestHandler):
    server: "Page"
    timeout = 60

    def log_message(self, *_: Any) -> None:
        pass

    def _begin(self, kind: str, **headers: str) -> None:
        self.send_response(HTTPStatus.OK)
        fixed = {"Content-Type": f"{kind}; charset=utf-8", "Content-Security-Policy": POLICY}
        for name, value in {
            **fixed,
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        period = parse_qs(address.query).get("days", ["all"])[0]
        if not self.server.answers_to(self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
        if address.path not in ("/", "/events.csv") or period not in PERIODS:
            return self.send_error(HTTPStatus.NOT_FOUND)
        since = "" if period == "all" else f"{_ago(days=int(period))[:13]}:00"
        with closing(self.server.archive.reader()) as database, suppress(ConnectionError):
            if address.path == "/":
                page = render(database, period, since)
                self._begin("text/html")
                self.wfile.write(page.encode())
                return
            rows = database.execute("SELECT * FROM events WHERE start >= ? ORDER BY start", [since])
            self._begin("text/csv", **{"Content-Disposition": 'attachment; filename="events.csv"'})
            self.wfile.write(as_csv([[*COLUMNS, "received"]]).encode())
            while some := rows.fetchmany(1000):
                self.wfile.write(as_csv(some).encode())


class Page(ThreadingHTTPServer):
    def __init__(self, archive: Archive, host: str, port: int) -> None:
        self.archive, self.address_family = archive, socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ZooError(
                f"The page cannot be served on {host}:{port}: {error.strerror}. See --host and --port."
            ) from None
        self.private = ipaddress.ip_address(str(self.server_address[0])).is_loopback
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"

    def answers_to(self, host: str) -> bool:
        """Any web site can point its own name at loopback, and would then be allowed to read the page."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return not self.private or name == "localhost" or ipaddress.ip_address(name).is_loopback
        return False
