"""What travels between a monitor and a collector, and under which topics."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, PlainSerializer, model_validator

from zoo.registry import Strict

UNKNOWN = "nothing I know"
MAX_MESSAGE_BYTES = 16_384
STATUS_EVERY_S = 60
QUIET_AFTER_S = 3 * STATUS_EVERY_S  # A broker that dies sends no last will, so a quiet device is offline too.
Kind = Literal["events", "status", "receipts", "deployments"]
Unit = Literal["dBFS", "dB SPL"]


def timestamp(moment: datetime) -> str:
    """Always of one length, so that text sorts as time does."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _plausible(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("the year is out of range")
    return moment


Name = Annotated[str, Field(max_length=200)]
Time = Annotated[AwareDatetime, AfterValidator(_plausible), PlainSerializer(timestamp)]
Count = Annotated[int, Field(ge=0, lt=2**62)]


class Message(Strict):
    model_config = ConfigDict(extra="ignore")  # A sender may add fields within a version.
    version: Literal[1] = 1


class Replay(Strict):
    """Of audio that was played with its start given: digests of it and of the monitor's settings, and when that was."""

    recording: Name
    settings: Name
    time: Time


class Event(Message):
    """A stretch of time with one label. `offset_s` is its start within the monitor's input."""

    id: Annotated[str, Field(min_length=1, max_length=100)]
    device: Name
    place: Name
    start: Time
    end: Time
    offset_s: float
    label: Annotated[str, Field(max_length=2000)]
    known: bool
    confidence: Annotated[float, Field(ge=0, le=1)] | None
    level_db: Annotated[float, Field(ge=-400, le=400)]
    level_unit: Unit
    model: Name | None = Field(default=None, exclude_if=lambda model: model is None)
    replay: Replay | None = Field(default=None, exclude_if=lambda replay: replay is None)

    @property
    def content_id(self) -> str:
        """A monitor's id for it, so that audio that is played again in the same way doubles nothing."""
        content = self.model_copy(update={"id": "-"}).model_dump_json(exclude={"replay": {"time"}})
        return str(uuid.uuid5(uuid.NAMESPACE_OID, content))

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError("it ends before it starts")
        return self


COLUMNS = [name for name in Event.model_fields if name not in ("version", "replay")]


class Status(Message):
    """`waiting` events are in the outbox, and `dropped` did not fit in it. `missed_s` of audio was missed.

    A monitor whose input has `stalled` is not `online`. `deployment` is the number of the one that it runs, and
    `failed` that of a later one that it could not take, for the reason in `update_error`.
    """

    device: Name
    place: Name
    online: bool
    time: Time
    waiting: Count
    dropped: Count
    missed_s: float
    stalled: bool = False
    model: Name | None = None
    accepts_updates: bool = False
    deployment: Count | None = None
    failed: Count | None = None
    update_error: Annotated[str, Field(max_length=2000)] | None = None


class Receipt(Message):
    id: str


def topic(prefix: str, device: str, kind: Kind) -> str:
    """Escaping keeps a slash, plus or hash in a device's name from meaning anything to the broker."""
    return f"{prefix}/{quote(device, safe='')}/{kind}"
