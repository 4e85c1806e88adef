"""A monitor's side of `zoo deploy`: fetching a model, trying it, and handing it over. It runs on the link's thread."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pydantic import ValidationError

from zoo.edge.deployments import PART_BYTES, Deployment, History, history_topic, part_topic
from zoo.edge.link import Link
from zoo.edge.model_store import ModelStore
from zoo.edge.monitor import Monitor, Segmenter
from zoo.errors import ZooError
from zoo.progress import say, warn

SETTLE_S = 0.5  # The history of all devices and this one's own come one after the other.
PART_WAIT_S, RETRY_S = 3, 60
Build = Callable[[bytes, str, bool], Segmenter]  # From a file's bytes and name, and whether to try it first.


class Updater:
    def __init__(self, link: Link, store: ModelStore, monitor: Monitor, build: Build) -> None:
        self._link, self._store, self._monitor, self._build = link, store, monitor, build
        self._trial = list[tuple[Deployment, Future[Segmenter]]]()
        self._asked: tuple[Deployment, int] | None = None
        self._answered_at, self._resume_at = math.inf, 0.0
        self._fetched_whole: Deployment | None = None
        self._setback: tuple[int | None, str | None] = None, None  # A failure that may pass.
        self._settled = False
        for device in (None, monitor.device):
            link.subscriptions.append(name := history_topic(link.prefix, device))
            link.client.message_callback_add(name, self._history_came)
        link.client.message_callback_add(part_topic(link.prefix, "+", "+"), self._part_came)
        link.client.on_unsubscribe = lambda *_: setattr(self, "_answered_at", time.monotonic())
        link.on_open.append(lambda: setattr(self, "_asked", None))
        if running := store.record.running:
            try:
                monitor.segmenter = monitor.successor = self._loaded(running, trial=False)
                say(f"Running {running.model}, which was deployed to this device.")
            except (ZooError, OSError) as error:
                warn(f"The deployed {running.model} cannot be run: {error}")
                store.path(running).unlink(missing_ok=True)
                store.record.running = None

    def status(self) -> dict[str, Any]:
        record = self._store.record
        latest = next((one.number for one in record.in_force()), -1)
        failed, why = (latest, record.refused[latest]) if latest in record.refused else self._setback
        running = record.running.number if record.running else None
        return {"accepts_updates": True, "deployment": running, "failed": failed, "update_error": why}

    def _history_came(self, _client: Any, _data: Any, message: Any) -> None:
        try:
            history = History.model_validate_json(message.payload or "{}")
        except ValidationError as error:
            self._setback = None, f"The message on {message.topic[:200]} is of no use: {error.errors()[0]['msg']}."
            return warn(self._setback[1])
        self._store.record.histories[message.topic] = history
        self._resume_at, self._setback, self._settled = time.monotonic() + SETTLE_S, (None, None), False

    def _part_came(self, _client: Any, _data: Any, message: Any) -> None:
        if self._asked and message.topic == part_topic(self._link.prefix, self._asked[0].sha256, self._asked[1]):
            (deployment, part), self._asked = self._asked, None
            if len(message.payload) != min(PART_BYTES, deployment.size - part * PART_BYTES):
                return self._refuse(deployment, f"Its part {part + 1} of {deployment.parts} has the wrong size.")
            try:
                self._store.add_part(deployment, message.payload)
            except OSError as error:
                self._postpone(deployment, f"It cannot be stored: {error.strerror}.")

    def _ask(self, deployment: Deployment, part: int) -> None:
        """A broker sends what it retains as soon as it is subscribed to."""
        self._asked, self._answered_at = (deployment, part), math.inf
        self._fetched_whole = self._fetched_whole if part else deployment
        self._link.client.subscribe(name := part_topic(self._link.prefix, deployment.sha256, part))
        self._link.client.unsubscribe(name)

    def _refuse(self, deployment: Deployment, why: str) -> None:
        self._store.record.refused[deployment.number] = told = f"{deployment.model} was refused. {why}"[:2000]
        warn(told)

    def _postpone(self, deployment: Deployment | None, why: str) -> None:
        self._setback = (
            deployment.number if deployment else None,
            f"{deployment.model if deployment else 'A rollback'} waits. {why}",
        )
        self._asked, self._resume_at = None, time.monotonic() + RETRY_S

    def _loaded(self, deployment: Deployment, trial: bool = True) -> Segmenter:
        if not deployment.is_of(content := self._store.path(deployment).read_bytes()):
            raise _Damaged("Its size or checksum is not that of the file that was sent.")
        return self._build(content, deployment.model.rpartition("@")[0], trial)

    def _try(self, deployment: Deployment) -> None:
        def work() -> None:
            try:
                outcome.set_result(self._loaded(deployment))
            except Exception as error:
                outcome.set_exception(error)

        self._trial.append((deployment, outcome := Future[Segmenter]()))
        threading.Thread(target=work, daemon=True).start()

    def _switch(self, deployment: Deployment | None, segmenter: Segmenter) -> None:
        self._store.now_running(deployment)
        self._monitor.successor, self._setback = segmenter, (None, None)
        say(f"Switching to {segmenter.model.title}.")

    def _conclude(self, deployment: Deployment, outcome: Future[Segmenter]) -> None:
        if (error := outcome.exception()) is None:
            if deployment == self._store.record.wanted():
                self._switch(deployment, outcome.result())
        elif isinstance(error, _Damaged) and deployment != self._fetched_whole:  # A power cut may have spoilt it.
            self._store.path(deployment).unlink()
        elif isinstance(error, OSError):
            self._postpone(deployment, f"Its trial could not be held: {error}.")
        else:
            self._refuse(deployment, str(error))

    def _advance(self, wanted: Deployment | None) -> None:
        if self._trial:
            if self._trial[0][1].done():
                self._conclude(*self._trial.pop())
        elif wanted == self._store.record.running:
            self._store.save()
            self._asked, self._settled = None, True
        elif wanted is None:
            self._switch(None, self._monitor.original)
        elif self._asked and self._asked[0] == wanted:
            if time.monotonic() > self._answered_at + PART_WAIT_S:
                self._postpone(wanted, f"The broker does not give its part {self._asked[1] + 1} of {wanted.parts}.")
        elif (part := self._store.next_part(wanted)) is not None:
            self._ask(wanted, part)
        else:
            self._try(wanted)

    def tick(self) -> None:
        while self._monitor.failures:
            why, record = self._monitor.failures.pop(), self._store.record
            if record.running and self._monitor.successor is self._monitor.original:
                self._refuse(record.running, f"It failed on this device's audio. {why}")
                record.running, self._settled = None, False
        if not self._settled and time.monotonic() >= self._resume_at:
            wanted = self._store.record.wanted()
            try:
                self._advance(wanted)
            except OSError as error:
                self._postpone(wanted, f"It cannot be stored: {error.strerror}.")


class _Damaged(ZooError):
    pass
