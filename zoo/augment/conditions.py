"""Fixed changes to test audio, which show how a model fares in another place or on another device."""

from collections.abc import Mapping, Sequence
from typing import Any

from zoo.errors import ZooError, suggest
from zoo.registry import augmentations

Spec = dict[str, Any]


def _fixed(name: str, **values: float) -> Spec:
    return {"name": name} | {f"{end}_{key}": value for key, value in values.items() for end in ("min", "max")}


def _band(low: float, high: float) -> Spec:
    return _fixed("filter", highpass_hz=low, lowpass_hz=high, order=8) | {"max_ripple_db": 0}


CONDITIONS: dict[str, dict[str, Spec]] = {
    "noise": {f"White noise at {snr} dB SNR": _fixed("noise", snr_db=snr) for snr in (20, 10, 0)},
    "bandwidth": {
        "Up to 4 kHz": _band(1, 4000),
        "Telephone, 300 to 3,400 Hz": _band(300, 3400),
        "Up to 2 kHz": _band(1, 2000),
    },
    "level": {f"Level {gain:+} dB": _fixed("gain", gain_db=gain) for gain in (-20, -40, 20)},
    "reverb": {
        f"Reverberation of {rt60} s": _fixed("reverb", rt60_s=rt60, direct_db=direct)
        for rt60, direct in ((0.3, 5), (0.8, 0), (1.5, -10))
    },
}


def conditions_of(asked: Any) -> dict[str, Spec]:
    """By title. `asked` is `all`, a kind of condition, an augmentation of the waveform, or a list of these."""
    if isinstance(asked, Sequence) and not isinstance(asked, str):
        return {title: spec for one in asked for title, spec in conditions_of(one).items()}
    if asked is None or asked == "all":
        return conditions_of([*CONDITIONS] if asked else [])
    if isinstance(asked, str) and asked in CONDITIONS:
        return CONDITIONS[asked]
    if not isinstance(asked, Mapping) and asked not in augmentations.entries:
        raise ZooError(f"conditions: there is no '{asked}'. {suggest(str(asked), ['all', *CONDITIONS])}")
    spec = augmentations.known(asked)
    return {" ".join(value if key == "name" else f"{key}={value}" for key, value in spec.items()): spec}
