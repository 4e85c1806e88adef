"""Sound that lies outside the frequencies that a backbone takes in."""

import numpy as np

from zoo.data.audit.corpus import Corpus
from zoo.errors import examples


def out_of_range(corpus: Corpus, backbone: str, highest_hz: float, slow_down: float) -> list[str]:
    """A warning if a good part of some class has its main sound above what a backbone takes in."""
    hertz, targets = np.array([info.prominent_hz for info in corpus.audio_info]), corpus.dataset.targets
    above = hertz > highest_hz * slow_down
    classes = np.flatnonzero(targets[above].sum(axis=0) > targets.sum(axis=0) / 3)
    if not len(classes):
        return []
    top = np.quantile(hertz[above], 0.9)
    factor = next((n for n in (2, 3, 5, 10, 20, 50) if top / n < 0.7 * highest_hz), 100)
    names = examples([corpus.dataset.labels[i] for i in classes], separator=", ")
    return [
        f"{backbone} cannot hear above {highest_hz * slow_down / 1000:g} kHz, and {above.sum():,} of {len(above):,} "
        f"clips have their main sound there, up to {top / 1000:.0f} kHz. cleanup.slow_down={factor} brings it into "
        f"range. The classes are: {names}."
    ]
