"""Whole copies of clips that are too short for their spectral peaks to tell."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import lfilter
from sounds import RATE, noisy, tone, write

from zoo.audio import sketch
from zoo.audio.copies import find_copies
from zoo.audio.fingerprint import unpack
from zoo.audio.sources import Samples
from zoo.data.audit.corpus import audit
from zoo.data.readers.files import files
from zoo.store.overlap import identity_of, shared_audio, unsearchable
from zoo.store.training_clips import Identity, TrainingClip, _read, write_training_clips

COPIES = {
    "quieter": lambda wave: write("copy.wav", wave / 8, 8000),
    "resampled": lambda wave: write("copy.flac", soxr.resample(wave, 8000, 44_100), 44_100),
    "mp3 with padding": lambda wave: write("copy.mp3", np.pad(wave, (1105, 400)), 8000),
    "vorbis": lambda wave: write("copy.ogg", soxr.resample(wave / 2, 8000, 22_050), 22_050),
}


def take(seed, seconds=0.35):
    """One vowel by one voice at 8 kHz, with a take's own pitch and breath."""
    rng, length = np.random.default_rng(seed), round(seconds * 8000)
    cycles = np.cumsum(np.linspace(*rng.uniform(110, 130, 2), length)) / 8000
    wave = np.diff(np.floor(cycles), prepend=0) + rng.normal(0, 0.04, length)
    for hertz in (600, 1200, 2500):
        wave = lfilter([1], [1, -1.9 * np.cos(2 * np.pi * hertz / 8000), 0.9], wave)
    wave *= np.hanning(length)
    return (0.5 * wave / np.abs(wave).max()).astype("float32")


def identity(wave, rate=8000):
    return identity_of(Samples(wave, rate))


def read(path):
    return identity(*soundfile.read(path, dtype="float32"))


@pytest.mark.parametrize("copy", COPIES)
def test_a_short_copy_matches_its_original_and_no_other_take(copy):
    takes = [take(seed) for seed in range(30)]
    copies = [read(COPIES[copy](wave)) for wave in takes[:10]]
    assert shared_audio(copies, list(map(identity, takes))) == [[row] for row in range(10)]


def test_spoken_digits_match_their_copies_and_not_each_other(real_data):
    waves = [soundfile.read(path, dtype="float32")[0] for path in sorted(real_data("digits").glob("audio/*.flac"))]
    copies = [read(COPIES["mp3 with padding"](wave)) for wave in waves[::10]]
    found = find_copies([one.peaks for one in (*map(identity, waves), *copies)])
    assert len(set(found[: len(waves)])) == len(waves)
    assert np.mean(found[len(waves) :] == found[: len(waves) : 10]) > 0.95


def test_steady_tones_and_noises_are_not_copies():
    waves = [tone(hertz, 0.4) * np.hanning(6400).astype("float32") for hertz in range(1000, 1020)]
    waves += [noisy(1000, 0.4, seed) for seed in range(20)]
    waves += list(np.random.default_rng(0).normal(0, 0.1, (20, 6400)).astype("float32"))
    assert len(set(find_copies([identity(wave, RATE).peaks for wave in waves]))) == len(waves)


def test_many_sketches_are_compared_in_buckets(monkeypatch):
    rng = np.random.default_rng(0)
    sketches = (20 * np.tile(rng.normal(size=(500, 512)), (2, 1)) + rng.normal(0, 8, (1000, 512))).astype("int8")
    monkeypatch.setattr(sketch, "COMPARED_AT_ONCE", 200)
    monkeypatch.setattr(sketch, "BUCKET", 50)
    pairs = {pair for pair in sketch.matching_sketches(sketches) if pair[0] != pair[1]}
    assert len(pairs) > 490
    assert all(copy - original == 500 for copy, original in pairs)


def test_clips_that_cannot_be_searched_are_named():
    short, long = identity(take(0)), identity(noisy(seconds=5), RATE)
    without_sketch = short._replace(peaks=unpack(short.peaks)[0])
    pure, silent = identity(tone(), RATE), identity(np.zeros(4000, "float32"))
    assert unsearchable([short, long, silent, without_sketch, pure, Identity("digest")]) == [3, 4, 5]


def test_a_waveform_has_the_identity_that_the_audit_gives_its_file():
    paths = write("f/a/short.wav", take(0), 8000), write("f/b/long.wav", np.tile(noisy(seconds=4), 5), 44_100)
    for path, info in zip(paths, audit(files(path="f")).audio_info, strict=True):
        assert (read(path).digest, read(path).peaks.tolist()) == (info.digest, info.identity.peaks.tolist())


def test_stored_clips_match_with_or_without_their_sketches(tmp_path):
    short, longer = take(0), take(1, seconds=2.5)
    sketched = identity(longer)
    learnt = identity(short), sketched._replace(peaks=unpack(sketched.peaks)[0])
    write_training_clips(tmp_path, list(map(TrainingClip, learnt)))
    stored = [clip.identity for clip in _read(tmp_path)]
    assert shared_audio([identity(short / 2), identity(longer / 2)], stored) == [[0], [1]]
