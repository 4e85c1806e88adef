"""Mixes soundscapes: events cut from ESC-50 over UrbanSound8K's steady street sounds, with their exact times."""

import csv

import numpy as np
import soundfile

from zoo import datasets
from zoo.audio.decode import read

RATE, FRAME = 16_000, 320
EVENTS = ("cat", "coughing", "crow", "door_wood_knock", "glass_breaking", "rooster")
# The other classes are events themselves, and dog_bark and siren are among ESC-50's.
BACKGROUNDS = ("air_conditioner", "children_playing", "drilling", "engine_idling", "jackhammer", "street_music")


def sounds(wave):
    """The stretches of a clip within 20 dB of its loudest, with gaps under 0.3 s closed, that last 0.2 to 4 s."""
    power = np.square(wave[: len(wave) // FRAME * FRAME]).reshape(-1, FRAME).mean(axis=1)
    loud = np.flatnonzero(power > power.max() / 100)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > 15) + 1)
    return [wave[run[0] * FRAME : (run[-1] + 1) * FRAME] for run in runs if 10 <= run[-1] - run[0] < 200]


def sources(event_folds, background_folds):
    """Each class's sounds, and each source recording's background."""
    esc, urban, events, beds = datasets.create({"name": "esc50"}), datasets.create({"name": "urbansound8k"}), {}, {}
    for clip in esc.clips:
        if clip.labels[0] in EVENTS and clip.fold in event_folds:
            events.setdefault(clip.labels[0], []).extend(sounds(read(esc.segment(clip), RATE)))
    for clip in urban.clips:
        if clip.labels[0] in BACKGROUNDS and clip.fold in background_folds:
            beds.setdefault(clip.group, []).append(urban.segment(clip))
    return events, list(beds.values())


def _at_level(wave, decibels):
    return wave * 10 ** (decibels / 20) / max(np.sqrt(np.square(wave).mean()), 1e-6)


def _background(beds, samples, rng):
    """Clips of one source recording, each fading into the next."""
    own, wave, fade = beds[rng.integers(len(beds))], np.zeros(0), np.linspace(0, 1, RATE // 10) ** 0.5
    while len(wave) < samples:
        piece = _at_level(np.resize(read(own[rng.integers(len(own))], RATE), 4 * RATE), 0)
        piece[: len(fade)] *= fade
        piece[-len(fade) :] *= fade[::-1]
        wave = np.pad(wave, (0, len(piece) - len(fade) * bool(len(wave))))
        wave[-len(piece) :] += piece
    return wave[:samples]


def mix(folder, name, material, count, seconds, each, seed):
    """Writes `count` recordings with `each` events on average, 0 to 15 dB above the background. Returns their rows."""
    (events, beds), rng, rows = material, np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        level, file, placed = rng.uniform(-45, -33), f"{name}{number}.wav", []
        wave = _at_level(_background(beds, seconds * RATE, rng), level)
        for label in rng.choice(EVENTS, rng.poisson(each)).tolist():
            sound = _at_level(events[label][rng.integers(len(events[label]))], level + rng.uniform(0, 15))
            start = rng.integers(len(wave) - len(sound))
            times = start / RATE, (start + len(sound)) / RATE
            if not any(other == label and a < times[1] and times[0] < b for a, b, other in placed):
                wave[start : start + len(sound)] += sound
                placed.append((*times, label))
        soundfile.write(folder / file, wave.clip(-1, 1), RATE)
        rows += [(file, *event, name) for event in sorted(placed) or [("", "", "")]]
    return rows


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "start", "end", "label", "split"), *rows])
    return path
