"""Taking monitors' messages from the broker into the archive."""

from typing import Any

from pydantic import ValidationError

from zoo.edge.archive import Archive
from zoo.edge.link import Link
from zoo.edge.messages import MAX_MESSAGE_BYTES, Event, Receipt, Status, topic
from zoo.progress import say


class Collector:
    """The client acknowledges a message when its callback returns, which is after the commit."""

    def __init__(self, link: Link, archive: Archive) -> None:
        self.link, self.archive = link, archive
        link.subscriptions = [f"{link.prefix}/+/{kind}" for kind in ("events", "status")]
        link.client.on_message = self._received

    def _received(self, _client: Any, _data: Any, message: Any) -> None:
        if not message.payload and message.topic.endswith("/status"):
            return  # Someone has cleared a retained status.
        reason = self._store(message)
        if reason and self.archive.set_aside(message.topic, message.payload, reason):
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
            self.archive.set_status(content, message.retain)
            return None
        if not self.archive.add_event(content):
            return "another event has its id"
        # A receipt that is lost costs one more copy of the event, so it needs no acknowledgement of its own.
        self.link.client.publish(
            topic(self.link.prefix, content.device, "receipts"), Receipt(id=content.id).model_dump_json()
        )
        return None
