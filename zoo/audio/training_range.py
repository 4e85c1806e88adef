"""The level and bandwidth of a model's training audio, and how a recording lies outside them."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import PositiveFloat, PositiveInt

from zoo.audio.meter import Meter
from zoo.audio.sources import SILENCE
from zoo.registry import Strict

LEVEL_MARGIN_DB = 6
BAND_MARGIN = 0.85  # A recording that has this share of a bandwidth is taken to have all of it.
PASSBAND = 0.96  # The share of a lower rate's band that resampling keeps.
# Where the sound ends in audio that once had a rate of 8, 16 or 22.05 kHz. Few steps let folds share their features.
UPSAMPLED_EDGES_HZ = 4400, 8800, 12_000


def highest_sound_hz(rates: Iterable[int], bandwidths_hz: Iterable[float]) -> float:
    """A frequency above which recordings of these rates and bandwidths hold nothing."""
    widest = max(bandwidths_hz, default=math.inf)
    return min([PASSBAND * max(rates) / 2, *(edge for edge in UPSAMPLED_EDGES_HZ if widest <= edge)])


def peak_db(peak: float) -> float:
    return 20 * math.log10(max(peak, 1e-10))


def _hertz(value: float) -> str:
    return f"{round(value / 1000, 1):g} kHz" if value >= 1000 else f"{value:.0f} Hz"


class Mismatch(NamedTuple):
    """Recordings that are outside the range in the same way have one `kind`."""

    kind: str
    description: str


class TrainingRange(Strict):
    """The limits are those of the most extreme training clips, so that none of them is outside."""

    min_peak_db: float
    max_peak_db: float
    min_sample_rate: PositiveInt
    min_bandwidth_hz: PositiveFloat
    bandwidth_hz: PositiveFloat  # What a quarter of the clips reach, up to the top of the backbone's range.

    def _lacks_band(self, meter: Meter) -> bool:
        """By its rate, or by its sound. Many training sets have a few clips with a high rate and a narrow band."""
        by_rate = meter.rate < BAND_MARGIN * min(self.min_sample_rate, 2 * self.bandwidth_hz)
        by_sound = meter.bandwidth_hz < BAND_MARGIN * min(self.min_bandwidth_hz, self.bandwidth_hz)
        return by_rate or (by_sound and meter.peak >= SILENCE)

    def mismatches(self, meter: Meter) -> Iterator[Mismatch]:
        if meter.rate and self._lacks_band(meter):
            edge = meter.rate / 2 if meter.bandwidth_hz > BAND_MARGIN * meter.rate / 2 else meter.bandwidth_hz
            yield Mismatch(
                f"band {round(2 * math.log2(edge))} at {meter.rate} Hz",
                f"lacks the band from {_hertz(edge)} to {_hertz(self.bandwidth_hz)}, which the model's training audio "
                "has. Sounds that lie or differ there may be missed or confused",
            )
        level = peak_db(meter.peak)
        levels = f"it peaks at {level:.0f} dBFS, and that at {self.min_peak_db:.0f} to {self.max_peak_db:.0f} dBFS"
        if meter.peak and level < self.min_peak_db - LEVEL_MARGIN_DB:
            yield Mismatch("quiet", f"is quieter than the model's training audio: {levels}. Check the recording level")
        if level > self.max_peak_db + LEVEL_MARGIN_DB:
            yield Mismatch("loud", f"is louder than the model's training audio: {levels}. Check the recording level")
