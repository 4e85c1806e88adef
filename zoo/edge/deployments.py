"""Models that an operator has sent, as the broker retains them: a short history, and each file in parts."""

import hashlib
import math
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from zoo.edge.messages import Count, Message, Name, topic
from zoo.registry import Strict

MAX_MODEL_BYTES = 500_000_000
PART_BYTES = 120_000  # Within the packets of hosted brokers, and little to lose with a connection.


class Deployment(Strict):
    """A later one has a higher `number`."""

    number: Count
    model: Name
    size: Annotated[int, Field(gt=0, le=MAX_MODEL_BYTES)]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

    @property
    def parts(self) -> int:
        return math.ceil(self.size / PART_BYTES)

    def is_of(self, content: bytes) -> bool:
        return len(content) == self.size and hashlib.sha256(content).hexdigest() == self.sha256


class History(Message):
    """Of all devices, or of one. `undone` are the numbers of the deployments that were rolled back."""

    deployments: Annotated[list[Deployment], Field(max_length=100)] = []
    undone: Annotated[list[Count], Field(max_length=1000)] = []


def in_force(histories: Iterable[History]) -> list[Deployment]:
    """The latest first."""
    histories = list(histories)
    undone = {number for history in histories for number in history.undone}
    standing = {one.number: one for history in histories for one in history.deployments if one.number not in undone}
    return [standing[number] for number in sorted(standing, reverse=True)]


def history_topic(prefix: str, device: str | None) -> str:
    return f"{prefix}/deployments" if device is None else topic(prefix, device, "deployments")


def part_topic(prefix: str, sha256: str, part: int | str) -> str:
    return f"{prefix}/models/{sha256}/{part}"
