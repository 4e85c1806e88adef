import numpy as np
import pytest
import soxr
from sounds import pitch, tone, write

from zoo.audio.decode import MAX_RESAMPLED, blocks, read
from zoo.audio.meter import Meter
from zoo.audio.sources import Samples, Segment
from zoo.audio.spectrum import loudest_spectrum, low_spectrum, prominent_low_hz
from zoo.audio.training_range import TrainingRange

LIMITS = TrainingRange(
    min_peak_db=-30.0, max_peak_db=-15.0, min_sample_rate=44_100, min_bandwidth_hz=20_000.0, bandwidth_hz=15_000.0
)


def noise(rate, seconds=2.0, level=0.02):
    return np.random.default_rng(0).normal(0, level, round(seconds * rate)).astype(np.float32)


def measured(wave, rate):
    meter = Meter()
    meter.add(Samples(wave, rate))
    return meter


@pytest.mark.parametrize("level", [0.1, 1e-4])
@pytest.mark.parametrize("original", [8000, 16_000, 22_050, 44_100])
def test_the_bandwidth_is_that_of_the_original_rate(original, level):
    wave = soxr.resample(noise(original, level=level), original, 44_100)
    assert measured(wave, 44_100).bandwidth_hz == pytest.approx(original / 2, rel=0.1)


def test_a_tone_over_noise_has_the_whole_band():
    assert measured(tone(440) + noise(16_000, 1, 1e-3), 16_000).bandwidth_hz == 8000


@pytest.mark.parametrize(
    ("wave", "rate", "expected"),
    [
        (noise(44_100), 44_100, []),
        (noise(32_000), 32_000, []),
        (0 * noise(44_100), 44_100, []),
        (noise(16_000), 16_000, ["lacks the band from 8 kHz to 15 kHz"]),
        (soxr.resample(noise(8000), 8000, 48_000), 48_000, ["lacks the band from 4."]),
        (noise(44_100) / 100, 44_100, ["is quieter"]),
        (noise(44_100) * 10, 44_100, ["is louder"]),
    ],
)
def test_how_a_recording_lies_outside_the_range(wave, rate, expected):
    found = [one.description for one in LIMITS.mismatches(measured(wave, rate))]
    assert len(found) == len(expected) and all(map(str.startswith, found, expected))


def test_a_file_at_100_hz_is_read_in_small_blocks(tmp_path):
    path = write(tmp_path / "low.wav", tone(20, 400, 100), 100)
    assert pitch(read(Segment(path), 1600), 1600) == pytest.approx(20)
    assert max(len(block.wave) for block in blocks(Segment(path), 32_000)) <= 1.01 * MAX_RESAMPLED


@pytest.mark.parametrize("rate", [250, 2000, 44_100])
def test_a_low_call_stands_out_and_hum_and_rumble_do_not(rate):
    def found(wave):
        return prominent_low_hz(low_spectrum(wave, rate), loudest_spectrum(wave), rate)

    hiss, call = noise(rate, 6, 0.005), np.pad(tone(22, 2, rate) * np.hanning(2 * rate) / 10, 2 * rate)
    assert found(hiss + call) == pytest.approx(22, abs=3)
    assert [found(wave) for wave in (hiss, hiss + tone(50, 6, rate), hiss.cumsum())] == [0, 0, 0]
