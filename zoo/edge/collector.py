"""Taking monitors' messages from the broker into the archive."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from zoo.edge.archive import Archive
from zoo.edge.database import Locked
from zoo.edge.link import Link
from zoo.edge.messages import MAX_MESSAGE_BYTES, Event, Receipt, Status, topic
from zoo.progress import say

PACK_EVERY_S, PACKED_AT_ONCE = 5, 200
Result = TypeVar("Result")


class Stopped(Exception):
    """The collector was asked to stop while it waited."""


@dataclass
class Patience:
    """Waits out another program's lock on the database. `problem` says so meanwhile."""

    stop: threading.Event
    problem: str | None = None

    def __call__(self, work: Callable[[], Result]) -> Result:
        try:
            while True:
                try:
                    return work()
                except Locked as error:
                    if not self.problem:
                        say(f"Warning: {error} Events wait until it is released.")
                    self.problem = "Another program holds a lock on the database. Events wait until it is released."
                if self.stop.wait(0.2):
                    raise Stopped
        finally:
            self.problem = None


class Collector:
    """The client acknowledges a message when its callback returns, which is after the commit."""

    def __init__(self, link: Link, archive: Archive, patiently: Patience) -> None:
        self.link, self.archive, self._patiently, self._pack_at = link, archive, patiently, 0.0
        link.subscriptions = [f"{link.prefix}/+/{kind}" for kind in ("events", "status")]
        link.client.on_message = self._received

    def problem(self) -> str | None:
        """Why nothing is being collected, if that is so."""
        return self._patiently.problem or self.link.problem

    def tick(self) -> None:
        if time.monotonic() >= self._pack_at:
            self._patiently(lambda: self.archive.pack(PACKED_AT_ONCE))
            self._pack_at = time.monotonic() + PACK_EVERY_S

    def _received(self, _client: Any, _data: Any, message: Any) -> None:
        if not message.payload and message.topic.endswith("/status"):
            return  # Someone has cleared a retained status.
        reason = self._patiently(lambda: self._store(message))
        if reason and self._patiently(lambda: self.archive.set_aside(message.topic, message.payload, reason)):
            say(f"Warning: a message on {message.topic[:200]} was set aside: {reason}.")

    def _store(self, message: Any) -> str | None:
        """Returns why the message is of no use, if it is not."""
        if len(message.payload) > MAX_MESSAGE_BYTES:
            return f"it has over {MAX_MESSAGE_BYTES:,} bytes"
        kind = message.topic.rpartition("/")[2]
        try:
            content = (Event if kind == "events" else Status).model_validate_json(message.payload)
        except ValidationError as error:
            problem = error.errors()[0]
            return ": ".join([*map(str, problem["loc"]), problem["msg"]])
        # The broker's access rules are on topics, so that is what vouches for a device's name.
        if message.topic != topic(self.link.prefix, content.device, kind):
            return "its device is not the one of its topic"
        if isinstance(content, Status):
            self.archive.set_status(content)
            return None
        if not self.archive.add_event(content):
            return "another event has its id"
        # A receipt that is lost costs one more copy of the event, so it needs no acknowledgement of its own.
        self.link.client.publish(
            topic(self.link.prefix, content.device, "receipts"), Receipt(id=content.id).model_dump_json()
        )
        return None
