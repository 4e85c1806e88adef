"""Sound that lies outside the frequencies that a backbone takes in."""

import numpy as np
from numpy.typing import NDArray

from zoo.audio.spectrum import LOW_HZ
from zoo.data.audit.corpus import Corpus
from zoo.errors import Finding, examples

WELL_HEARD_HZ = 300  # From here up a backbone has bands enough to follow a sound's pitch.


def _classes(corpus: Corpus, outside: NDArray[np.bool_], share: float) -> str:
    """The names of those that have over that `share` of their clips `outside`."""
    targets = corpus.dataset.targets
    classes = np.flatnonzero(targets[outside].sum(axis=0) > share * targets.sum(axis=0))
    return examples([corpus.dataset.labels[i] for i in classes], separator=", ")


def _too_high(corpus: Corpus, backbone: str, highest_hz: float, slow_down: float) -> list[Finding]:
    hertz = np.array([info.prominent_hz for info in corpus.audio_info])
    above = hertz > highest_hz * slow_down
    if not (names := _classes(corpus, above, 1 / 3)):
        return []
    top = np.quantile(hertz[above], 0.9)
    factor = next((n for n in (1, 2, 3, 5, 10, 20, 50) if top / n < 0.7 * highest_hz), 100)
    summary = (
        f"{backbone} cannot hear above {highest_hz * slow_down / 1000:g} kHz, and {above.sum():,} of {len(above):,} "
        f"clips have their main sound there, up to {top / 1000:.0f} kHz. cleanup.slow_down={factor} brings it into "
        f"range. The classes are: {names}."
    )
    return [Finding(summary)]


def _too_low(corpus: Corpus, backbone: str, slow_down: float) -> list[Finding]:
    """A file whose rate is too low to hold anything higher counts too, with the middle of its band."""
    middles = [info.rate / 4 if info.rate / 4 < LOW_HZ else 0 for info in corpus.audio_info]
    found = np.array([info.prominent_low_hz for info in corpus.audio_info])
    hertz = np.where(found > 0, found, middles)
    below = (hertz > 0) & (hertz < LOW_HZ * slow_down)
    if not (names := _classes(corpus, below, 1 / 2)):
        return []
    typical = np.median(hertz[below])
    factor = next((n for n in (0.2, 0.1, 0.05, 0.02, 0.01) if typical / n >= WELL_HEARD_HZ), 0.005)
    where = f"at about {typical:.0f} Hz" if np.mean(found[below] > 0) > 0.5 else "to judge by their sample rate"
    summary = (
        f"{backbone} can hardly hear below {LOW_HZ * slow_down:g} Hz, and {below.sum():,} of {len(below):,} clips have "
        f"their main sound there, {where}. cleanup.slow_down={factor} speeds it up into range. "
        f"The classes are: {names}."
    )
    return [Finding(summary)]


def out_of_range(corpus: Corpus, backbone: str, highest_hz: float, slow_down: float) -> list[Finding]:
    """Warnings if a good part of some class has its main sound above or below what a backbone takes in."""
    return _too_high(corpus, backbone, highest_hz, slow_down) + _too_low(corpus, backbone, slow_down)
