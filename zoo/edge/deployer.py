"""An operator's side of `zoo deploy`. A history is published last, so an interrupted deployment changes nothing."""

import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from zoo.edge.deployments import PART_BYTES, Deployment, History, history_topic, in_force, part_topic
from zoo.edge.link import POLL_S, Link
from zoo.edge.messages import Status, topic
from zoo.errors import ZooError
from zoo.parallel import chunks
from zoo.progress import progress

RETAINED_S = 0.7  # What the broker retains has all come after this long without a message.
KEPT_DEPLOYMENTS, KEPT_UNDONE, ABANDONED_S, COUNT = 3, 100, 86_400, "parts"
Outcome = tuple[bool | None, str]  # Whether a device did as it was asked, or None if that is not known yet.


class Deployer:
    """For one `device`, or for all."""

    def __init__(self, link: Link, device: str | None) -> None:
        self._link, self._device, prefix = link, device, link.prefix
        self._histories, self._statuses, self._files = (
            dict[str, History](),
            dict[str, Status](),
            dict[str, tuple[int, ...]](),
        )
        self._own = history_topic(prefix, device)
        self._undone: int | None = None
        link.subscriptions = [history_topic(prefix, None), f"{prefix}/+/deployments", f"{prefix}/+/status"]
        link.subscriptions.append(part_topic(prefix, "+", COUNT))
        link.client.on_message = self._received
        link.open()
        self._heard_at = time.monotonic()
        self._until(lambda: time.monotonic() > self._heard_at + RETAINED_S)

    def _received(self, _client: Any, _data: Any, message: Any) -> None:
        *_, owner, kind = message.topic.split("/")
        self._heard_at = time.monotonic() if message.retain else self._heard_at
        with suppress(ValidationError, ValueError):
            if kind == "status":
                status = Status.model_validate_json(message.payload)
                self._statuses |= (
                    {status.device: status} if message.topic == topic(self._link.prefix, status.device, kind) else {}
                )
            elif kind == COUNT:
                parts, began = map(int, message.payload.split())
                self._files[owner] = parts, began
            else:
                self._histories[message.topic] = History.model_validate_json(message.payload)

    def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._link.client.loop(POLL_S):
                raise ZooError(f"The connection to {self._link.url} was lost. Run the same command again.")

    def _retain(
        self, messages: Iterable[tuple[str, str | bytes]], advance: Callable[[int], None] = lambda _: None
    ) -> None:
        for some in chunks(messages, 8):
            reasons: list[Any] = []
            for name, payload in some:
                self._link.publish(name, payload, True, reasons.append)
            self._until(lambda: self._link.is_idle)
            if refusal := next((reason for reason in reasons if reason.is_failure), None):
                raise ZooError(f"The broker refuses {some[0][0]}: {str(refusal).lower()}. Is this the operator's user?")
            advance(len(some))

    def _in_force(self, device: str | None) -> list[Deployment]:
        names = history_topic(self._link.prefix, None), history_topic(self._link.prefix, device)
        return in_force(self._histories[name] for name in names if name in self._histories)

    def _publish(self, added: list[Deployment], undone: list[int]) -> None:
        before, prefix = self._histories.get(self._own, History()), self._link.prefix
        history = History(deployments=added + before.deployments, undone=(before.undone + undone)[-KEPT_UNDONE:])
        running, standing = {status.deployment for status in self._statuses.values()}, in_force([history])[:100]
        history.deployments = [one for n, one in enumerate(standing) if n < KEPT_DEPLOYMENTS or one.number in running]
        self._retain([(self._own, history.model_dump_json())])
        self._histories[self._own] = history
        needed = {one.sha256 for history in self._histories.values() for one in history.deployments}
        for sha256 in self._files.keys() - needed:
            parts, began = self._files[sha256]  # One that no history has named yet may still be on its way.
            if time.time() - began > ABANDONED_S or any(one.sha256 == sha256 for one in before.deployments):
                self._retain((part_topic(prefix, sha256, part), b"") for part in [*range(parts), COUNT])

    def send(self, content: bytes, model: str) -> None:
        numbers = (
            n for own in self._histories.values() for n in [*own.undone, *(one.number for one in own.deployments)]
        )
        number, sha256 = max([time.time_ns() // 10**6, *numbers]) + 1, hashlib.sha256(content).hexdigest()
        deployment, prefix = Deployment(number=number, model=model, size=len(content), sha256=sha256), self._link.prefix
        self._retain(
            [(part_topic(prefix, sha256, COUNT), f"{deployment.parts} {time.time():.0f}")]
        )  # To clear them by.
        with progress("Sending", deployment.parts) as advance:
            starts = enumerate(range(0, len(content), PART_BYTES))
            self._retain(((part_topic(prefix, sha256, n), content[at : at + PART_BYTES]) for n, at in starts), advance)
        self._publish([deployment], [])
        self._sent, self._undone = deployment, None

    def roll_back(self) -> str:
        """Returns the model that is withdrawn."""
        if not (standing := self._in_force(self._device)):
            whom = self._device or "all devices. For one that was sent to a single device, add --device"
            raise ZooError(f"There is no deployment to undo for {whom}.")
        self._publish([], [standing[0].number])
        self._undone = standing[0].number
        return standing[0].model

    def _outcome(self, status: Status | None) -> Outcome:
        if status is None:
            return False, "has never been seen. Is that its --name? If it comes, it gets this"
        if not (status.online or status.stalled):
            return True, "is offline, and gets this when it returns"
        if not status.accepts_updates:
            return self._device is None, "runs without --accept-updates"
        if self._undone is not None:
            return (
                (None, "has not gone back yet") if status.deployment == self._undone else (True, f"runs {status.model}")
            )
        if status.failed == self._sent.number:
            return False, f"still runs {status.model}: {status.update_error}"
        switched = (status.deployment, status.model) == (self._sent.number, self._sent.model)
        return (True, f"runs {status.model}") if switched else (None, "has not answered yet")

    def outcomes(self, wait_s: float) -> dict[str, Outcome]:
        """Each device's, once all that are online have answered or `wait_s` has passed."""

        def each() -> dict[str, Outcome]:
            devices = [self._device] if self._device else sorted(self._statuses)
            return {device: self._outcome(self._statuses.get(device)) for device in devices}

        deadline = time.monotonic() + wait_s
        with suppress(ZooError):  # It has been sent, whatever becomes of the connection.
            self._until(lambda: time.monotonic() > deadline or all(done is not None for done, _ in each().values()))
        return each()
