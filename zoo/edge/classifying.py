"""A classifier's events in a stream: windows that follow each other and share a label become one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from zoo.audio.cleanup import audible
from zoo.audio.level import a_weighted_power
from zoo.audio.sources import SILENCE, Wave, peak
from zoo.audio.windows import spans
from zoo.edge.monitor import Sound
from zoo.inference.classifier import ClassifierModel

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
class Classifying:
    """`window` and `hop` are in samples."""

    model: ClassifierModel
    window: int
    hop: int
    min_confidence: float = 0.0

    def _labels(self, wave: Wave, loud: Wave) -> Labels:
        """Each label's confidence, or None's if there is no label.

        A sound that fills only part of a window can look strange for that alone, so the `loud` part gets a second look.
        """
        prediction = self.model.predict_window(wave)
        if not prediction.known and len(loud) < PARTLY_FILLED * len(wave):
            prediction = self.model.predict_window(loud)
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

    def __call__(self, waves: Iterable[Wave]) -> Iterator[Sound]:
        sounds: Sounds = {}
        for label, own in chain(self._ended(waves, sounds), sounds.items()):
            yield Sound(label, own.start, own.end, None if label is None else fmean(own.confidences), own.power)
