"""A connection to an MQTT broker that keeps coming back, and says why it is down."""

import os
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from zoo.errors import ZooError
from zoo.progress import say

PORTS = {"mqtt": 1883, "mqtts": 8883}
LOOPBACK = ("localhost", "127.0.0.1", "::1")
KEEPALIVE_S, ANSWER_S, POLL_S, MAX_RETRY_S = 30, 10, 0.05, 30
FOR_EVER = 0xFFFFFFFF
Acknowledged = Callable[[Any], None]  # It is given the broker's reason code.
CREDENTIALS = "ZOO_MQTT_USERNAME and ZOO_MQTT_PASSWORD"


class Refused(ZooError):
    """Trying again will not help until someone changes a setting."""


class Unreachable(ZooError):
    """Trying again may help."""


class Link:
    """A `lasting` session is kept by the broker, with its messages, while the client is away."""

    def __init__(self, url: str, client_id: str, ca_file: Path | None, plain_password: bool, lasting: bool) -> None:
        if "@" in url:
            raise ZooError(f"Other users of a machine can read a command. Put the credentials in {CREDENTIALS}.")
        try:
            parts = urlsplit(url)
            self.host, self.port = parts.hostname or "", parts.port or PORTS[parts.scheme]
            self.host.encode("idna")
        except (KeyError, ValueError):
            self.host = ""
        if not self.host or parts.scheme not in PORTS or set("+#?") & set(url):
            raise ZooError(f"A broker is mqtts://HOST[:PORT][/TOPIC], or mqtt:// without TLS, not '{url}'.")
        self.url, self.prefix, self._lasting = url, parts.path.strip("/") or "sound-zoo", lasting
        self.client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5)
        password = os.environ.get("ZOO_MQTT_PASSWORD")
        if username := os.environ.get("ZOO_MQTT_USERNAME"):
            self.client.username_pw_set(username, password)
        if parts.scheme == "mqtts":
            try:
                self.client.tls_set_context(ssl.create_default_context(cafile=ca_file))
            except OSError as error:
                raise ZooError(f"{ca_file} cannot be read as a certificate in PEM form: {error.strerror}.") from None
        elif ca_file:
            raise ZooError("--ca-file is for TLS, so the address must start with mqtts://.")
        elif password and self.host not in LOOPBACK and not plain_password:
            raise ZooError("mqtt:// would send the password in the clear. Use mqtts://, or pass --plain-password.")
        self.subscriptions: list[str] = []
        self.on_open: list[Callable[[], None]] = []
        self.problem: str | None = None
        self._answers: deque[Any] = deque(maxlen=8)
        self._receive_maximum = 1
        self._queued: deque[tuple[str, str | bytes, bool, Acknowledged]] = deque()
        self._in_flight: dict[int, Acknowledged] = {}  # By packet number. After a lost connection paho resends these.
        self.client.on_publish = self._acknowledged
        self.client.on_connect = self._connected
        self.client.on_subscribe = lambda _client, _data, _mid, reasons, _: self._answers.append(reasons)

    def _connected(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._receive_maximum = getattr(properties, "ReceiveMaximum", 0xFFFF)
        self._answers.append([reason])

    def publish(
        self, topic: str, payload: str | bytes, retain: bool = False, then: Acknowledged = lambda _: None
    ) -> None:
        """At least once, in order, and within the broker's Receive Maximum, which paho ignores."""
        self._queued.append((topic, payload, retain, then))
        self._send()

    @property
    def is_idle(self) -> bool:
        return not (self._queued or self._in_flight)

    def _send(self) -> None:
        while self._queued and len(self._in_flight) < self._receive_maximum:
            topic, payload, retain, then = self._queued.popleft()
            self._in_flight[self.client.publish(topic, payload, 1, retain).mid] = then

    def _acknowledged(self, _client: Any, _data: Any, packet: int, reason: Any, _: Any) -> None:
        self._in_flight.pop(packet, lambda _: None)(reason)
        self._send()

    def _expect(self, refusal: str) -> None:
        deadline = time.monotonic() + ANSWER_S
        while not self._answers:
            if (self.client.loop(POLL_S) and not self._answers) or time.monotonic() > deadline:
                raise ConnectionError("it gave no answer; does that port expect TLS, or another protocol?")
        for reason in self._answers.pop():
            if reason in ("Server unavailable", "Server busy"):
                raise ConnectionError(str(reason))
            if reason.is_failure:
                raise Refused(f"The broker at {self.url} refused {refusal}: {str(reason).lower()}.")

    def _open(self) -> None:
        session = Properties(PacketTypes.CONNECT)
        session.SessionExpiryInterval = FOR_EVER * self._lasting
        self._answers.clear()
        try:
            self.client.connect(self.host, self.port, KEEPALIVE_S, clean_start=not self._lasting, properties=session)
        except ssl.SSLCertVerificationError as error:
            advice = "Give the authority that signed it with --ca-file, and use the host name that it was made for."
            reason = error.verify_message.rstrip(".")
            raise Refused(f"The certificate of {self.url} is not trusted: {reason}. {advice}") from None
        if isinstance(connection := self.client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._expect(f"the user name or password in {CREDENTIALS}")
        self.client.subscribe([(name, 1) for name in self.subscriptions])
        self._expect(f"a subscription to {self.prefix}")
        for callback in self.on_open:
            callback()

    def open(self) -> None:
        try:
            self._open()
        except OSError as error:
            raise Unreachable(f"The broker at {self.url} cannot be reached: {error.strerror or error}.") from None

    def _note(self, problem: str | None) -> None:
        if problem != self.problem:
            say(f"Warning: {problem} Trying again." if problem else f"Connected to {self.url}.")
        self.problem = problem

    def connect(self, forgiving: bool = False) -> bool:
        """A broker that is away is a warning. One that refuses is an error, unless `forgiving`."""
        try:
            self.open()
        except Unreachable as error:
            self._note(str(error))
        except Refused as refusal:
            if not forgiving:
                raise
            self._note(str(refusal))
        else:
            self._note(None)
        return self.problem is None

    def serve(self, stop: threading.Event, tick: Callable[[], None] = lambda: None) -> None:
        """After `connect`: runs the callbacks, and `tick` while connected, on this one thread until `stop`."""
        retry_s = 0.25
        while not stop.is_set():
            if self.problem:
                retry_s = 0.25 if stop.wait(retry_s) or self.connect(True) else min(2 * retry_s, MAX_RETRY_S)
            elif self.client.loop(POLL_S):
                self._note(f"The connection to {self.url} was lost.")
            else:
                tick()
