"""From a stream of audio to events with their time of day, place and level."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from zoo.audio.decode import resampled
from zoo.audio.level import decibels
from zoo.audio.meter import Meter
from zoo.audio.sources import Samples, Wave
from zoo.edge.capture import Stretch
from zoo.edge.messages import UNKNOWN, Event, Replay
from zoo.errors import ZooError
from zoo.inference.model import Model

STALLED_AFTER_S = 15
CHECKED_AFTER_S = 600  # Less of a live input may be a quiet spell, and says little of the recorder.


class Sound(NamedTuple):
    """In seconds from the start of its stretch. An unknown one has neither label nor confidence."""

    label: str | None
    start: float
    end: float
    confidence: float | None
    power: float


class Segmenter(Protocol):
    """It gives each sound in unbroken audio as soon as that has ended."""

    @property
    def model(self) -> Model: ...

    def __call__(self, waves: Iterable[Wave]) -> Iterator[Sound]: ...


@dataclass
class Monitor:
    """`calibration_db` is the sound pressure level that gives 0 dBFS.

    Another thread may set a `successor`, which takes over from the `segmenter` at the next block of audio. If that
    fails on the audio, the reason is added to `failures`, and the `original` goes on.
    """

    segmenter: Segmenter
    device: str
    place: str
    calibration_db: float | None = None
    replay: Replay | None = None
    missed_s: float = 0.0

    def __post_init__(self) -> None:
        self.original = self.successor = self.segmenter
        self.failures, self._heard_at = list[str](), time.monotonic()
        self._meter = Meter()

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._heard_at > STALLED_AFTER_S

    def watched(self, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
        """The input as it is, while noting when audio last came."""

        def noted(block: Samples) -> Samples:
            self._heard_at = time.monotonic() if len(block.wave) else self._heard_at
            return block

        yield from (stretch._replace(blocks=map(noted, stretch.blocks)) for stretch in stretches)
        self._heard_at = math.inf

    def _event(self, stretch: Stretch, before_s: float, sound: Sound) -> Event:
        event = Event(
            id="-",
            device=self.device,
            place=self.place,
            start=datetime.fromtimestamp(round(stretch.utc + before_s + sound.start, 3), UTC),
            end=datetime.fromtimestamp(round(stretch.utc + before_s + sound.end, 3), UTC),
            offset_s=round(stretch.offset_s + before_s + sound.start, 3),
            label=UNKNOWN if sound.label is None else sound.label,
            known=sound.label is not None,
            confidence=sound.confidence and round(sound.confidence, 3),
            level_db=round(decibels(sound.power) + (self.calibration_db or 0), 1),
            level_unit="dBFS" if self.calibration_db is None else "dB SPL",
            model=self.segmenter.model.title,
            replay=self.replay,
        )
        event.id = event.content_id
        return event

    def _check_range(self) -> None:
        self.segmenter.model.check_range("The input", self._meter)

    def _measure(self, block: Samples) -> None:
        """The input's rate is judged at once, and its sound when there is enough."""
        is_first = not self._meter.rate
        self._meter.add(block)
        if is_first:
            self.segmenter.model.check_range("The input", Meter(rate=self._meter.rate))
        if self._meter.seconds > CHECKED_AFTER_S:
            self._check_range()

    def _of_stretch(self, stretch: Stretch) -> Iterator[Event]:
        taken_s, ended, failure = 0.0, False, None

        def until_switch() -> Iterator[Samples]:
            nonlocal taken_s, ended, failure
            try:
                for block in stretch.blocks:
                    taken_s += len(block.wave) / block.rate
                    self._measure(block)
                    yield block
                    if self.successor is not self.segmenter:
                        return
            except ZooError as error:
                failure = error
            ended = True

        while not ended:
            self.segmenter, before_s = self.successor, taken_s
            waves = (block.wave for block in resampled(until_switch(), self.segmenter.model.config.sample_rate))
            try:
                yield from (self._event(stretch, before_s, sound) for sound in self.segmenter(waves))
            except ZooError as error:
                if self.segmenter is self.original:
                    raise
                self.successor = self.original if self.successor is self.segmenter else self.successor
                self.failures.append(str(error))
        if failure:
            raise failure

    def events(self, stretches: Iterable[Stretch]) -> Iterator[Event]:
        """Each event as soon as it has ended, as it does when the input fails. None spans audio that was skipped."""
        for stretch in stretches:
            yield from self._of_stretch(stretch)
        self._check_range()
