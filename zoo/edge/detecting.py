"""A detector's events in a stream: the very ones that `zoo detect` finds in the same audio."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from zoo.audio.level import a_weighted_power
from zoo.audio.postprocessing import EventFinder
from zoo.audio.sources import Wave
from zoo.edge.monitor import Sound
from zoo.inference.detector import DetectorModel, frame_scores

LEVEL_FROM_S = 30  # The level of a longer event is that of its last so many seconds.
DELAY_FRAMES = 500  # An event's end is known a window, and the reach of its smoothing, later.


@dataclass
class Detecting:
    model: DetectorModel
    min_confidence: float = 0.0

    def __call__(self, waves: Iterable[Wave]) -> Iterator[Sound]:
        model, rate, recent, heard = self.model, self.model.config.sample_rate, deque[tuple[int, Wave]](), 0
        kept_s = LEVEL_FROM_S + DELAY_FRAMES * model.config.frame_s

        def noted() -> Iterator[Wave]:
            nonlocal heard
            for wave in waves:
                while recent and recent[0][0] + len(recent[0][1]) < heard - kept_s * rate:
                    recent.popleft()
                recent.extend([(heard, wave)] * bool(len(wave)))
                heard += len(wave)
                yield wave

        classes = model.postprocessing()
        for found in EventFinder(classes)(frame_scores(model.score(*window) for window in model.windows_of(noted()))):
            if found.score >= max(classes[found.label].threshold, self.min_confidence):
                event = model.event(found)
                start, end = round(max(event.start_s, event.end_s - LEVEL_FROM_S) * rate), round(event.end_s * rate)
                # Events that touch are known only once the last has ended. By then the first may no longer be held.
                start, end = (start, end) if end > recent[0][0] else (recent[0][0], recent[0][0] + end - start)
                wave = np.concatenate([own[max(start - first, 0) : max(end - first, 0)] for first, own in recent])
                yield Sound(event.label, event.start_s, event.end_s, event.score, a_weighted_power(wave, rate))
