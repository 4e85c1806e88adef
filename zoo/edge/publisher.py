"""Sending an outbox's events, again and again if need be, until each is known to have arrived."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import ValidationError

from zoo.edge.link import POLL_S, Link
from zoo.edge.messages import STATUS_EVERY_S, Event, Kind, Receipt, Status, topic
from zoo.edge.monitor import Monitor
from zoo.edge.outbox import Outbox
from zoo.edge.updater import Updater
from zoo.progress import say

IN_FLIGHT = 100
FIRST_RESEND_S, LAST_RESEND_S = 2.0, 60.0


class Publisher:
    """An event leaves the outbox on the collector's receipt or, with `trust_broker`, on the broker's word."""

    def __init__(
        self, link: Link, outbox: Outbox, monitor: Monitor, trust_broker: bool, updater: Updater | None
    ) -> None:
        self.link, self.outbox, self._trust_broker = link, outbox, trust_broker
        self._monitor, self._updater, self._told = monitor, updater, dict[str, Any]()
        self._sent: dict[str, float] = {}  # When each event that awaits confirmation was sent.
        self._last = 0
        self.refusal: str | None = None
        self._unacknowledged: set[str] = set()  # The link resends these itself.
        self._arrived: set[str] = set()
        self._resend_s, self._status_at, self._warn_at = FIRST_RESEND_S, 0.0, 0.0
        self._ticked, self._stop = 0.0, threading.Event()
        link.subscriptions.append(self._topic("receipts"))
        link.on_open.append(self._opened)
        link.client.on_message = self._received
        link.client.on_pre_connect = lambda client, _: client.will_set(
            self._topic("status"), self._status(False), 1, True
        )
        link.connect()
        self._serving = ThreadPoolExecutor(1).submit(link.serve, self._stop, self._tick)

    def _topic(self, kind: Kind) -> str:
        return topic(self.link.prefix, self._monitor.device, kind)

    def _state(self) -> dict[str, Any]:
        """That part of a status whose every change is told at once."""
        own = {"stalled": self._monitor.stalled, "model": self._monitor.successor.model.title}
        return own | (self._updater.status() if self._updater else {})

    def _status(self, connected: bool) -> str:
        monitor, state = self._monitor, self._state()
        state |= {"online": connected and not state["stalled"], "stalled": connected and state["stalled"]}
        state |= {
            "waiting": self.outbox.waiting,
            "dropped": self.outbox.dropped,
            "missed_s": round(monitor.missed_s, 1),
        }
        return Status(device=monitor.device, place=monitor.place, time=datetime.now(UTC), **state).model_dump_json()

    def _opened(self) -> None:
        self._resend_s, self._status_at = FIRST_RESEND_S, 0.0

    def _received(self, _client: Any, _data: Any, message: Any) -> None:
        with suppress(ValidationError):
            self._arrived.add(Receipt.model_validate_json(message.payload).id)

    def _acknowledged(self, event: str, reason: Any) -> None:
        self._unacknowledged.discard(event)
        if reason.is_failure:
            advice = "May this user speak as that --name?"
            self.refusal = f"The broker refuses {self._topic('events')}: {str(reason).lower()}. {advice}"
            self._warn(self.refusal)
        elif event and self._trust_broker:
            self._arrived.add(event)

    def _warn(self, message: str) -> None:
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + STATUS_EVERY_S
            say(f"Warning: {message}")

    def _tick(self) -> None:
        now = time.monotonic()
        if self._updater:
            self._updater.tick()
        if now - self._ticked < POLL_S / 2:  # Receipts are committed several at a time.
            return
        self._ticked = now
        if self._arrived:
            self.outbox.remove(self._arrived)
            self._forget(self._arrived)
            self._arrived.clear()
            self._resend_s = FIRST_RESEND_S
        if (state := self._state()) != self._told or now >= self._status_at:
            self._told = state
            self.link.publish(self._topic("status"), self._status(True), True, partial(self._acknowledged, ""))
            self._status_at = now + STATUS_EVERY_S
        pending = self._unacknowledged
        if overdue := [event for event, at in self._sent.items() if now - at > self._resend_s and event not in pending]:
            self._resend_s = min(2 * self._resend_s, LAST_RESEND_S)
            self._forget(overdue)
        # Going round the outbox, not back to its head, keeps an event that is never confirmed from holding up the rest.
        if len(self._sent) < min(IN_FLIGHT, self.outbox.waiting):
            for number, event, payload in self.outbox.after(self._last, IN_FLIGHT) or self.outbox.after(0, IN_FLIGHT):
                if len(self._sent) == IN_FLIGHT:
                    break
                self._last = number
                if event not in self._sent:
                    self._unacknowledged.add(event)
                    self.link.publish(self._topic("events"), payload, then=partial(self._acknowledged, event))
                    self._sent[event] = now

    def _forget(self, events: Iterable[str]) -> None:
        for event in events:
            self._sent.pop(event, None)

    def put(self, event: Event) -> None:
        if self.outbox.put(event):
            self._warn(f"The outbox is full, so its oldest events are being dropped: {self.outbox.dropped:,} so far.")
        if self._serving.done():
            self._serving.result()

    def close(self, patience_s: float, hurry: threading.Event) -> None:
        """Waits while the outbox gets shorter every `patience_s` and there is no `hurry`. Then says goodbye."""
        try:
            waiting, since = self.outbox.waiting, time.monotonic()
            while self.outbox.waiting and time.monotonic() - since < patience_s and not self._serving.done():
                if hurry.wait(POLL_S):
                    break
                if self.outbox.waiting < waiting:
                    waiting, since = self.outbox.waiting, time.monotonic()
        finally:
            self._stop.set()
            self._serving.result()
        if not self.link.problem:
            self.link.publish(self._topic("status"), self._status(False), retain=True)
            deadline = time.monotonic() + 2
            while not self.link.is_idle and self.link.client.is_connected() and time.monotonic() < deadline:
                self.link.client.loop(POLL_S)
            self.link.client.disconnect()
