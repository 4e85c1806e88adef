"""From a stream of audio to events: windows that follow each other and share a label become one."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple

from zoo.audio.cleanup import audible
from zoo.audio.level import a_weighted_power, decibels
from zoo.audio.sources import SILENCE, Wave, peak
from zoo.audio.windows import spans
from zoo.edge.capture import Stretch
from zoo.edge.messages import UNKNOWN, Event
from zoo.errors import ZooError
from zoo.inference.model import Model

MAX_EVENT_S = 60  # A sound that goes on is reported this often.
PARTLY_FILLED, DYING_AWAY = 0.8, 0.5  # Shares of a window.
Labels = dict[str | None, float]


@dataclass
class _Open:
    """An event so far, in seconds from the start of its stretch, with each window's confidence and power.

    Its windows reach `lead` before it and `trail` after it, where they are quiet.
    """

    start: float
    lead: float
    end: float = 0.0
    trail: float = 0.0
    confidences: list[float] = field(default_factory=list)
    powers: list[float] = field(default_factory=list)

    @property
    def power(self) -> float:
        return fmean(self.powers) * (1 + (self.lead + self.trail) / (self.end - self.start))


Sounds = dict[str | None, _Open]


class _Window(NamedTuple):
    """In seconds: it is quiet for `lead` before `onset`, and for `trail` before its `end`."""

    labels: Labels
    power: float
    onset: float
    lead: float
    end: float
    trail: float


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
            level_db=round(decibels(sound.power) + (self.calibration_db or 0), 1),
            level_unit="dBFS" if self.calibration_db is None else "dB SPL",
        )
        # The id follows from the content, so a recording that is played again from the same start doubles nothing.
        event.id = str(uuid.uuid5(uuid.NAMESPACE_OID, event.model_dump_json()))
        return event

    def _labels(self, wave: Wave, loud: Wave) -> Labels:
        """Each label's confidence, or None's if there is no label.

        A sound that fills only part of a window can look strange for that alone, so the `loud` part gets a second look.
        """
        prediction = self.model.predict(wave, self.model.config.sample_rate)
        if not prediction.known and len(loud) < PARTLY_FILLED * len(wave):
            prediction = self.model.predict(loud, self.model.config.sample_rate)
        scores = {label: prediction.probability(label) for label in prediction.labels if prediction.known}
        return {label: p for label, p in scores.items() if p >= self.min_confidence} or {None: 0.0}

    def _windows(self, waves: Iterable[Wave], sounds: Sounds) -> Iterator[_Window]:
        """Each window's labels, given the `sounds` that are going on by then."""
        rate, due = self.model.config.sample_rate, 0

        def onset(wave: Wave) -> int:
            """A new sound gets a window that starts with it, as its training clips did."""
            lead, pause = int(audible(wave, rate).argmax()), DYING_AWAY if sounds.keys() - {None} else 1 - PARTLY_FILLED
            return lead if lead > pause * len(wave) else 0

        for first, wave in spans(waves, rate, self.window, self.hop, cut=onset):
            # The last window steps back to be whole, and speaks only for what is new in it.
            if (old := due - first) >= len(wave):
                return
            due += self.hop if len(wave) == self.window else len(wave)
            new = wave[old:]
            loud = audible(new, rate)
            lead, trail = int(loud.argmax()), int(loud[::-1].argmax())
            going: Labels = {label: fmean(sound.confidences) for label, sound in sounds.items() if label is not None}
            # The last of a sound says less about it than the windows before did.
            fading = not lead and trail > (1 - DYING_AWAY) * len(new) and peak(new) >= SILENCE
            labels = going if going and fading else self._labels(wave, new[lead : len(new) - trail])
            lead, trail = (0, 0) if None in labels else (lead, trail)
            times = (samples / rate for samples in (first + old + lead, lead, first + len(wave), trail))
            yield _Window(labels, a_weighted_power(new, rate), *times)

    def _ended(self, waves: Iterable[Wave], sounds: Sounds) -> Iterator[tuple[str | None, _Open]]:
        """Keeps `sounds` up to date, and yields each that leaves it."""
        hop_s = self.hop / self.model.config.sample_rate
        for window in self._windows(waves, sounds):
            yield from [(label, sounds.pop(label)) for label in list(sounds) if label not in window.labels]
            for label, confidence in window.labels.items():
                sound = sounds.setdefault(label, _Open(window.onset, window.lead))
                sound.end = max(sound.end, window.end - window.trail)
                sound.trail = window.end - sound.end
                sound.confidences.append(confidence)
                sound.powers.append(window.power)
                if round(window.end + hop_s - sound.start, 3) > MAX_EVENT_S or self.hop > self.window:
                    yield label, sounds.pop(label)

    def events(self, stretches: Iterable[Stretch]) -> Iterator[Event]:
        """Each event as soon as it has ended, as it does when the input fails. None spans audio that was skipped."""
        for stretch in stretches:
            sounds: Sounds = {}
            failure = None
            try:
                yield from (self._event(stretch, *sound) for sound in self._ended(stretch.waves, sounds))
            except ZooError as error:
                failure = error
            yield from (self._event(stretch, *sound) for sound in sounds.items())
            if failure:
                raise failure
