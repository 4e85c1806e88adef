"""From a stream of audio to events: windows that follow each other and share a label become one."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean

from zoo.audio.level import a_weighted_power, decibels
from zoo.audio.sources import Wave
from zoo.audio.windows import spans
from zoo.edge.capture import Stretch
from zoo.edge.messages import UNKNOWN, Event
from zoo.errors import ZooError
from zoo.inference.model import Model

MAX_EVENT_S = 60  # A sound that goes on is reported this often.


@dataclass
class _Open:
    """An event so far, in seconds from the start of its stretch, with each window's confidence and power."""

    start: float
    end: float
    confidences: list[float]
    powers: list[float]


@dataclass
class Monitor:
    """`window` and `hop` are in samples. `calibration_db` is the sound pressure level that gives 0 dBFS."""

    model: Model
    device: str
    place: str
    window: int
    hop: int
    min_confidence: float = 0.0
    calibration_db: float | None = None

    def _event(self, stretch: Stretch, label: str | None, sound: _Open) -> Event:
        event = Event(
            id="-",
            device=self.device,
            place=self.place,
            start=datetime.fromtimestamp(round(stretch.utc + sound.start, 3), UTC),
            end=datetime.fromtimestamp(round(stretch.utc + sound.end, 3), UTC),
            offset_s=round(stretch.offset_s + sound.start, 3),
            label=UNKNOWN if label is None else label,
            known=label is not None,
            confidence=None if label is None else round(fmean(sound.confidences), 3),
            level_db=round(decibels(fmean(sound.powers)) + (self.calibration_db or 0), 1),
            level_unit="dBFS" if self.calibration_db is None else "dB SPL",
        )
        # The id follows from the content, so a recording that is played again from the same start doubles nothing.
        event.id = str(uuid.uuid5(uuid.NAMESPACE_OID, event.model_dump_json()))
        return event

    def _heard(self, wave: Wave) -> dict[str | None, float]:
        """Each label's confidence, or None's if there is no label."""
        prediction = self.model.predict(wave, self.model.config.sample_rate)
        scores = {label: prediction.probability(label) for label in prediction.labels if prediction.known}
        return {label: p for label, p in scores.items() if p >= self.min_confidence} or {None: 0.0}

    def _ended(self, waves: Iterable[Wave], sounds: dict[str | None, _Open]) -> Iterator[tuple[str | None, _Open]]:
        """Keeps `sounds` up to date, and yields each that leaves it."""
        rate = self.model.config.sample_rate
        for number, (first, wave) in enumerate(spans(waves, rate, self.window, self.hop)):
            # The last window steps back to be whole, and speaks only for what is new in it.
            start, end = number * self.hop / rate, (first + len(wave)) / rate
            if end <= start:
                return
            heard, power = self._heard(wave), a_weighted_power(wave, rate)
            yield from [(label, sounds.pop(label)) for label in list(sounds) if label not in heard]
            for label, confidence in heard.items():
                sound = sounds.setdefault(label, _Open(start, end, [], []))
                sound.end = end
                sound.confidences.append(confidence)
                sound.powers.append(power)
                if round(end + self.hop / rate - sound.start, 3) > MAX_EVENT_S or self.hop > self.window:
                    yield label, sounds.pop(label)

    def events(self, stretches: Iterable[Stretch]) -> Iterator[Event]:
        """Each event as soon as it has ended, as it does when the input fails. None spans audio that went unheard."""
        for stretch in stretches:
            sounds: dict[str | None, _Open] = {}
            failure = None
            try:
                yield from (self._event(stretch, *sound) for sound in self._ended(stretch.waves, sounds))
            except ZooError as error:
                failure = error
            yield from (self._event(stretch, *sound) for sound in sounds.items())
            if failure:
                raise failure
