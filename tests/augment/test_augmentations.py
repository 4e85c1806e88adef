import numpy as np
import pytest
import torch
from sounds import RATE, noisy, pitch, tone
from support import small_backbone

from zoo.augment.conditions import conditions_of
from zoo.augment.pipeline import Pipeline
from zoo.errors import ZooError
from zoo.models.spec import describe
from zoo.registry import augmentations


def waveform(wave, **spec):
    return Pipeline([{"p": 1, **spec}]).waveform(wave, RATE, np.random.default_rng(0))


def everything(name, seed):
    pipeline, rng = Pipeline([{"name": name, "p": 1}]), np.random.default_rng(seed)
    wave = pipeline.waveform(noisy(), RATE, rng)
    images = torch.tensor(pipeline.spectrograms(wave.reshape(2, 1, 80, 100), rng, decibel=0.01))
    return torch.cat([example["x"] for example in pipeline.batch([{"x": x} for x in images.flatten(0, 2)], rng)])


SELF_CONTAINED = [name for name in augmentations.entries if name != "background"]


@pytest.mark.parametrize("name", SELF_CONTAINED)
def test_each_follows_its_seed_alone(name):
    assert torch.equal(everything(name, 1), everything(name, 1))
    assert not torch.equal(everything(name, 1), everything(name, 2))


@pytest.mark.parametrize("name", SELF_CONTAINED)
@pytest.mark.parametrize("wave", [tone(seconds=0.01), tone(seconds=0.25), np.zeros(RATE, "float32")])
def test_short_and_silent_clips_stay_finite(name, wave):
    changed = waveform(wave, name=name)
    assert (changed.shape, changed.dtype) == (wave.shape, np.float32)
    assert np.isfinite(changed).all()


@pytest.mark.parametrize("method", ["overlap_add", "signalsmith"])
def test_a_tone_stretched_keeps_its_pitch_and_shifted_doubles_it(method):
    burst = np.concatenate([tone(seconds=1), np.zeros(RATE, "float32")])
    faster = waveform(burst, name="time_stretch", min_rate=2, max_rate=2, method=method)
    assert pitch(faster[: RATE // 2]) == pytest.approx(440, abs=5)
    assert faster[9600:14400].std() < 0.02 < faster[1600:6400].std()
    higher = waveform(burst, name="pitch_shift", min_semitones=12, max_semitones=12, method=method)
    assert pitch(higher) == pytest.approx(880, abs=8)
    assert higher[18_000:].std() < 0.02 < higher[12_000:15_000].std()


def test_gain_and_noise_have_their_stated_levels():
    np.testing.assert_allclose(waveform(tone(), name="gain", min_gain_db=-20, max_gain_db=-20), tone() / 10, atol=1e-6)
    added = waveform(tone(), name="noise", min_snr_db=20, max_snr_db=20) - tone()
    assert added.std() == pytest.approx(tone().std() / 10, rel=0.03)


@pytest.mark.parametrize(("off", "whole_axis"), [("max_time_share", 3), ("max_freq_share", 2)])
def test_masks_differ_between_windows_and_lie_on_their_axis(off, whole_axis):
    images = torch.randn(8, 1, 128, 200).numpy()
    pipeline = Pipeline([{"name": "specaugment", off: 0}])
    masked = torch.tensor(pipeline.spectrograms(images, np.random.default_rng(0)) != images)
    assert torch.equal(masked.any(dim=whole_axis), masked.all(dim=whole_axis))
    assert len(masked.any(dim=whole_axis).unique(dim=0)) > 5


def test_mixup_blends_labels_as_it_blends_clips_of_any_length():
    examples = [{"x": torch.full((i + 1, 3), float(i)), "target": torch.eye(6)[i]} for i in range(6)]
    mixed = Pipeline([{"name": "mixup", "p": 1, "alpha": 5}]).batch(examples, np.random.default_rng(0))
    assert any(example["target"].max() < 0.9 for example in mixed)
    for index, example in enumerate(mixed):
        torch.testing.assert_close(example["x"], (example["target"] @ torch.arange(6.0)).expand(index + 1, 3))


def test_a_backward_range_is_refused():
    with pytest.raises(ZooError, match="min_rate is above max_rate"):
        Pipeline([{"name": "time_stretch", "min_rate": 2}])


@pytest.mark.parametrize("name", ["time_stretch", "pitch_shift"])
def test_signalsmith_reads_an_array_by_its_strides(name):
    pytest.importorskip("audiomentations")
    step, wave = augmentations.create({"name": name, "method": "signalsmith"}), tone()
    strided = np.column_stack([wave, -wave])[:, 0]
    one, other = (step.waveform(x, RATE, np.random.default_rng(0)) for x in (wave, strided))
    assert pitch(one) == pitch(other)


def test_reverberation_starts_with_the_sound_and_falls_by_60_db_in_its_time():
    click = np.eye(1, 2 * RATE, 4000, "float32")[0]
    wet = waveform(click, name="reverb", min_rt60_s=1, max_rt60_s=1, min_direct_db=0, max_direct_db=0)
    assert (np.abs(wet).argmax(), wet[4000] ** 2) == (4000, pytest.approx(0.5, abs=0.01))
    assert 20 * np.log10(wet[4001:5601].std() / wet[12_001:13_601].std()) == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize(("hertz", "gain"), [(100, 0), (300, 0.707), (1000, 1), (3400, 0.707), (7000, 0)])
def test_the_telephone_band(hertz, gain):
    [spec] = [spec for title, spec in conditions_of("bandwidth").items() if "Telephone" in title]
    assert waveform(tone(hertz), **spec)[2000:-2000].std() / tone(hertz).std() == pytest.approx(gain, abs=0.02)


def test_a_warp_moves_a_tone_and_a_click_by_no_more_than_its_shares():
    image = np.zeros((200, 1, 100, 200), "float32")
    image[:, :, 50], image[..., 100] = 1, 1
    pipeline = Pipeline([{"name": "warp", "max_freq_share": 0.1, "max_time_share": 0.2, "max_shift_share": 0}])
    warped = pipeline.spectrograms(image, np.random.default_rng(0))[:, 0]
    for axis, place, share in ((2, 50, 0.1), (1, 100, 0.2)):
        moved = warped.mean(axis=axis).argmax(axis=1)
        assert (moved.min(), moved.max()) == pytest.approx((place / (1 + share), place / (1 - share)), abs=2)


@pytest.mark.parametrize("name", ["mn04", "yamnet", "resnet18", "ast", "whisper", "ced_tiny"])
def test_a_front_end_knows_its_decibel(name):
    front, noise = describe(small_backbone(name)).front_end(), np.random.default_rng(0).normal(0, 0.1, 32_000)
    front.set_window(2)
    wave = np.resize(noise, front.size).astype("float32")
    wave[front.size // 2 :] /= 2
    image = front(wave)[0, 0, 30:60]
    louder, quieter = image[:, 2 : image.shape[1] // 2 - 3], image[:, image.shape[1] // 2 + 3 : -2]
    assert (louder.mean() - quieter.mean()) / front.decibel == pytest.approx(6, abs=0.7)


def test_an_equaliser_keeps_to_its_gain_and_leaves_silence_alone():
    image = np.zeros((200, 1, 20, 4), "float32")
    image[..., 0] = -5
    pipeline = Pipeline([{"name": "equaliser", "max_gain_db": 10, "max_ripple_db": 0}])
    changed = pipeline.spectrograms(image, np.random.default_rng(0), decibel=0.05)
    np.testing.assert_allclose(changed[..., 0], -5)
    assert (changed[..., 1:].min(), changed[..., 1:].max()) == pytest.approx((-0.5, 0.5), abs=0.02)
    with pytest.raises(ZooError, match="equaliser needs a backbone whose input is a log spectrogram"):
        pipeline.spectrograms(image, np.random.default_rng(0))
