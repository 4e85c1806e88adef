"""The collector's page, and its events as CSV. Nothing here can write."""

import codecs
import ipaddress
import shutil
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from zoo.edge.archive import Archive
from zoo.edge.database import explained
from zoo.edge.filters import Filters, read_filters
from zoo.edge.messages import COLUMNS
from zoo.edge.overview import render
from zoo.edge.selection import Selection, events_of, select
from zoo.errors import ZooError
from zoo.store.text import as_csv

POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; "
POLICY += "script-src 'self'; connect-src 'self'; form-action 'self'"
DOWNLOADED = [*COLUMNS[:-1], "received", COLUMNS[-1]]


def _csv(database: sqlite3.Connection, filters: Filters, selection: Selection) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + as_csv([[*DOWNLOADED, "local_start"]]).encode()  # Without the mark Excel garbles UTF-8.
    for rows in filter(None, events_of(database, filters, selection, DOWNLOADED)):
        local = (datetime.fromisoformat(row["start"]).astimezone(filters.zone).isoformat(" ")[:19] for row in rows)
        yield as_csv((*row, own) for row, own in zip(rows, local, strict=True)).encode()


class _Handler(BaseHTTPRequestHandler):
    server: "Page"
    timeout, protocol_version = 60, "HTTP/1.1"

    def log_message(self, *_: Any) -> None:
        pass

    def _begin(self, kind: str, headers: dict[str, str]) -> None:
        self.send_response(HTTPStatus.OK)
        fixed = {"Content-Type": f"{kind}; charset=utf-8", "Content-Security-Policy": POLICY, "Connection": "close"}
        for name, value in (
            fixed | {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"} | headers
        ).items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, kind: str, content: bytes) -> None:
        self._begin(kind, {"Content-Length": str(len(content))})
        self.wfile.write(content)

    def _download(self, pieces: Iterator[bytes]) -> None:
        """In chunks, or for an older client with its length, so that one that breaks off is seen to."""
        headers = {"Content-Disposition": 'attachment; filename="events.csv"'}
        if self.request_version != "HTTP/1.1":
            with tempfile.TemporaryFile() as whole:
                whole.writelines(pieces)
                self._begin("text/csv", headers | {"Content-Length": str(whole.tell())})
                whole.seek(0)
                return shutil.copyfileobj(whole, self.wfile)
        self._begin("text/csv", headers | {"Transfer-Encoding": "chunked"})
        with suppress(sqlite3.Error):
            for piece in chain(pieces, [b""]):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def _answer(self, path: str, filters: Filters, now: float) -> None:
        if path == "/page.js":
            return self._send("text/javascript", files("zoo.edge").joinpath("templates/page.js").read_bytes())
        with explained(self.server.archive.path), closing(self.server.archive.reader()) as database:
            if path == "/":
                return self._send("text/html", render(database, filters, now, self.server.problem()).encode())
            self._download(_csv(database, filters, select(database, filters)))

    def do_GET(self) -> None:
        address, now, failure = urlsplit(self.path), time.time(), HTTPStatus.BAD_REQUEST
        if not self.server.answers_to(self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
        if address.path not in ("/", "/events.csv", "/page.js"):
            return self.send_error(HTTPStatus.NOT_FOUND)
        with suppress(ConnectionError, TimeoutError):
            try:
                filters, failure = read_filters(address.query, now), HTTPStatus.SERVICE_UNAVAILABLE
                self._answer(address.path, filters, now)
            except ZooError as error:
                self.send_error(failure, explain=str(error).rstrip("."))


class Page(ThreadingHTTPServer):
    """`problem` tells why nothing is being collected, if that is so."""

    def __init__(
        self, archive: Archive, host: str, port: int, problem: Callable[[], str | None] = lambda: None
    ) -> None:
        self.problem = problem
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
