"""From a stream of audio to events with their time of day, place and level."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from zoo.audio.level import decibels
from zoo.audio.sources import Wave
from zoo.edge.capture import Stretch
from zoo.edge.messages import UNKNOWN, Event
from zoo.errors import ZooError


class Sound(NamedTuple):
    """In seconds from the start of its stretch. An unknown one has neither label nor confidence."""

    label: str | None
    start: float
    end: float
    confidence: float | None
    power: float


# It gives each sound in unbroken audio as soon as that has ended.
Segmenter = Callable[[Iterable[Wave]], Iterator[Sound]]


@dataclass
class Monitor:
    """`calibration_db` is the sound pressure level that gives 0 dBFS."""

    segmenter: Segmenter
    device: str
    place: str
    calibration_db: float | None = None

    def _event(self, stretch: Stretch, sound: Sound) -> Event:
        event = Event(
            id="-",
            device=self.device,
            place=self.place,
            start=datetime.fromtimestamp(round(stretch.utc + sound.start, 3), UTC),
            end=datetime.fromtimestamp(round(stretch.utc + sound.end, 3), UTC),
            offset_s=round(stretch.offset_s + sound.start, 3),
            label=UNKNOWN if sound.label is None else sound.label,
            known=sound.label is not None,
            confidence=sound.confidence and round(sound.confidence, 3),
            level_db=round(decibels(sound.power) + (self.calibration_db or 0), 1),
            level_unit="dBFS" if self.calibration_db is None else "dB SPL",
        )
        # The id follows from the content, so a recording that is played again from the same start doubles nothing.
        event.id = str(uuid.uuid5(uuid.NAMESPACE_OID, event.model_dump_json()))
        return event

    def events(self, stretches: Iterable[Stretch]) -> Iterator[Event]:
        """Each event as soon as it has ended, as it does when the input fails. None spans audio that was skipped."""
        failures: list[ZooError] = []

        def until_failure(waves: Iterable[Wave]) -> Iterator[Wave]:
            try:
                yield from waves
            except ZooError as error:
                failures.append(error)

        for stretch in stretches:
            yield from (self._event(stretch, sound) for sound in self.segmenter(until_failure(stretch.waves)))
            if failures:
                raise failures[0]
