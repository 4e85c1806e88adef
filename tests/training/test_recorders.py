"""Models on audio from another recorder: at another level, without an upper band, or too low to hear."""

import json
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
import torch
from sounds import RATE, noisy, write
from support import ROOT, audio_of, command, extractors_of, scene, small_backbone

from zoo import evaluate, load_model, run
from zoo.audio import normalize
from zoo.audio.cleanup import Cleanup
from zoo.augment.degrade import degraded
from zoo.config.combination import combinations
from zoo.config.recipe import read_grid
from zoo.data.clips import Clip, Event
from zoo.data.recordings import Windows
from zoo.export.write import write_onnx
from zoo.training.lost_events import without_lost_events

MN04 = {"name": "mn04", "weights": "none"}


@pytest.mark.parametrize("name", ["mn04", "yamnet", "whisper", "ast", "ced_tiny", "mfcc", "handcrafted"])
@pytest.mark.parametrize("detects", [False, True])
def test_a_front_end_gives_the_same_at_any_gain(name, detects):
    [extractor] = extractors_of(small_backbone(name), Cleanup(normalize=True), detects)
    usual, quiet, silent = (next(extractor.spectrograms(audio_of(noisy(seconds=2) * gain))) for gain in (1, 0.03, 0))
    assert np.abs(usual - quiet).max() < 0.01 * np.abs(usual).max()
    assert np.isfinite(silent).all()


@pytest.mark.parametrize("samples", [100, 320, 1000, 48_123])
def test_a_stream_is_normalized_as_a_whole_clip_is(samples, monkeypatch):
    monkeypatch.setattr(normalize, "HELD_BYTES", 2000)
    wave = noisy(seconds=4)[:samples] * np.linspace(0, 0.1, samples, dtype=np.float32) + 0.01
    streamed = np.concatenate(list(normalize.normalized_stream(np.array_split(wave, 7), RATE)))
    np.testing.assert_allclose(streamed, normalize.normalized_clip(wave, RATE), atol=1e-5)


@pytest.mark.parametrize("first", [True, False])
def test_a_pause_stays_quiet_beside_a_sound_however_far_off(first):
    [extractor] = extractors_of(small_backbone("yamnet"), Cleanup(normalize=True))
    sound, hiss = noisy(seconds=1), np.random.default_rng(0).normal(0, 1e-4, 70 * RATE).astype(np.float32)
    audio = audio_of(np.concatenate([sound, hiss] if first else [hiss, sound]))
    levels = np.concatenate(list(extractor.spectrograms(audio))).mean(axis=(1, 2, 3))
    assert np.median(levels) < levels.max() - 3


def test_background_beside_digital_silence_is_not_raised():
    noise = torch.randn(1, 8 * RATE, generator=torch.Generator().manual_seed(0)) / 300
    late = noise * (torch.arange(8 * RATE) > 7 * RATE)
    whole, part = (normalize.normalized_windows(one, RATE)[0, -RATE:].std().item() for one in (noise, late))
    assert part == pytest.approx(whole, rel=0.05)


def test_a_dropout_spares_the_events():
    events = [Event(2, 3, "a"), Event(2.5, 4.5, "b"), Event(8.5, 9.5, "a")]
    dataset, info = (
        SimpleNamespace(clips=[Clip("a.wav", (), start=1, end=9).holding(events)]),
        SimpleNamespace(seconds=8),
    )
    pause = Windows.longest_pause(SimpleNamespace(dataset=dataset, audio_info=[info]), 0)
    assert pause == (3.5 / 8, 7.5 / 8)
    views = np.array([degraded(noisy(seconds=8), RATE, 0, np.random.default_rng(seed), pause) for seed in range(40)])
    silent = np.flatnonzero((views.reshape(40, 80, -1) == 0).all(axis=2).any(axis=0))
    assert (silent.min(), silent.max()) == (35, 74)


def test_the_papers_recipes_keep_their_published_behaviour():
    for path in (ROOT / "recipes").glob("paper_*"):
        for file in [path] if path.is_file() else path.glob("[!_]*.yaml"):
            for one in combinations(read_grid(file)):
                assert not (one.parts["cleanup"]["normalize"] or one.train.degraded_views), file


def test_normalizing_is_the_default_and_can_be_turned_off():
    def only(**settings):
        [one] = combinations(read_grid({"data": "demo", "backbone": "mn04", **settings}))
        return one.parts["cleanup"]["normalize"], one.id == "mn04-linear"

    assert [only(), only(cleanup={"normalize": False})] == [(True, True), (False, False)]
    assert only(cleanup={"slow_down": 2})[0]
    assert not only(backbone="ast", head={"depths": "last"})[0]


def test_the_results_say_when_level_is_the_signal(capsys):
    for seed in range(60):
        label, gain = [("near", 1), ("far", 0.1)][seed % 2]
        write(f"clips/{label}/{seed}.wav", gain * noisy(seconds=0.5, seed=seed), subtype="FLOAT")
    settings = ["backbone=mfcc", "split.test=0.2", "data.infer_groups=false"]
    [normalized], [plain] = run("clips", settings), run("clips", [*settings, "cleanup.normalize=false"], out="plain")
    assert any("cleanup.normalize=false" in warning for warning in normalized["warnings"])
    assert capsys.readouterr().err.count("cleanup.normalize=false") == 1
    assert (plain["metrics"]["accuracy"], plain["warnings"]) == (1, [])


def call(label, seed):
    """`both` has a loud tone at 11 kHz, and its low tone is a little lower than that of `low`."""
    rng, time = np.random.default_rng([seed, len(label)]), np.arange(32_000) / 32_000
    wave = 0.05 * np.sin(2 * np.pi * rng.uniform(0.97, 1.03) * {"low": 1200, "both": 1000}[label] * time)
    wave += (0.2 if label == "both" else 0) * np.sin(2 * np.pi * 11_000 * time)
    return (wave + rng.normal(0, rng.uniform(0.002, 0.01), len(time))).astype(np.float32)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A folder with clips at 32 kHz, and a model of them, saved and exported."""
    folder = tmp_path_factory.mktemp("wide")
    for label in ("low", "both"):
        for seed in range(20):
            write(folder / f"clips/{label}/{seed}.wav", call(label, seed), 32_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(folder / "cache"))
        run(folder / "clips", ["split.folds=2", "data.infer_groups=false"], backbone=MN04, out=folder / "run")
    write_onnx(load_model(folder / "run/best").backend.predictor, folder / "model.onnx")
    return folder


@pytest.mark.parametrize("model", ["run/best", "model.onnx"])
def test_no_class_appears_for_a_missing_band_or_another_level(wide, model):
    loaded, calls = load_model(wide / model), [call("both", seed) for seed in range(50, 60)]
    narrow = loaded.predict([soxr.resample(wave, 32_000, RATE) for wave in calls], RATE)
    quiet = loaded.predict([wave / 100 for wave in calls], 32_000)
    assert {one.label for one in narrow + quiet} == {"both"}


def test_an_offset_from_zero_is_no_sound(wide):
    model, hiss = load_model(wide / "model.onnx"), np.random.default_rng(0).normal(0, 1e-4, 32_000)
    assert not model.predict(hiss + 0.01, 32_000).known
    plain, offset = model.embed([call("low", 0), call("low", 0) + 0.1], 32_000)
    np.testing.assert_allclose(offset, plain, atol=1e-3 * plain.max())


@pytest.mark.parametrize("model", ["run/best", "model.onnx"])
@pytest.mark.parametrize("use", ["predict", "timeline", "embed"])
def test_input_outside_the_range_is_reported_once(wide, model, use, capsys):
    method = getattr(load_model(wide / model), use)
    for path in (wide / "clips").glob("*/*.wav"):
        method(path)
    assert not capsys.readouterr().err
    for seed in range(5):
        method(write("narrow.wav", noisy(seed=seed) / 5))
        method(call("low", seed) / 100, 32_000)
    band, level = capsys.readouterr().err.splitlines()
    assert "narrow.wav lacks the band from 8 kHz to 15 kHz" in band
    assert "the array is quieter" in level


def test_evaluate_and_the_monitor_report_a_missing_band(wide, capsys):
    for label in ("low", "both"):
        for seed in range(3):
            write(f"narrow/{label}/{seed}.flac", soxr.resample(call(label, seed), 32_000, RATE))
    evaluate(wide / "model.onnx", "narrow")
    assert capsys.readouterr().err.count(".flac lacks the band from 8 kHz") == 1
    for path, count in (("narrow/low/0.flac", 1), (wide / "clips/low/0.wav", 0)):
        status, _, err = command(capsys, "monitor", wide / "model.onnx", "--input", path)
        assert (status, err.count("training audio")) == (0, count)


@pytest.mark.parametrize("saved_rate", [RATE, 44_100])
def test_no_class_appears_for_a_band_that_the_training_audio_lacked(saved_rate):
    rng, time = np.random.default_rng(0), np.arange(32_000) / 32_000

    def wideband(label):
        tone = 0.1 * np.sin(2 * np.pi * rng.uniform(900, 1100) * time)
        return tone + rng.normal(0, {"tone": 0.003, "hiss": 0.05}[label], len(time))

    for label, take in product(("tone", "hiss"), range(12)):
        narrow = soxr.resample(wideband(label), 32_000, RATE)
        write(f"clips/{label}/{take}.wav", soxr.resample(narrow, RATE, saved_rate), saved_rate)
    model = load_model(run("clips", ["split.test=0.25", "data.infer_groups=false"], backbone=MN04).best_model)
    wave = wideband("tone")
    with_insects = wave + 0.03 * np.sin(2 * np.pi * 12_000 * time)
    alone, beside = model.embed([wave, with_insects], 32_000)
    assert np.linalg.norm(alone - beside) < 0.03 * np.linalg.norm(alone)
    assert model.predict(with_insects, 32_000).label == "tone"
    if saved_rate == RATE:
        write_onnx(model.backend.predictor, Path("model.onnx"))
        np.testing.assert_allclose(
            load_model("model.onnx").embed(with_insects, 32_000), beside, atol=1e-3 * beside.max()
        )


def test_a_model_with_a_range_has_format_4(wide):
    assert json.loads((wide / "run/best/config.json").read_text())["format_version"] == 4


def test_a_detector_finds_the_same_at_any_level_and_nothing_in_silence(detecting, detector_file, capsys):
    wave = scene([(1, 1.6, "low"), (4, 4.8, "high")], 8, seed=9)
    dither = np.round(np.random.default_rng(0).normal(0, 0.3, 8 * RATE)) / 32768
    for model in map(load_model, (detecting.best_model, detector_file)):
        found = [[event.label for event in model.detect(one, RATE)] for one in (wave, wave / 100, dither, 0 * wave)]
        assert found == [["low", "high"], ["low", "high"], [], []]
        assert capsys.readouterr().err.count("is quieter") == 1


def test_a_detector_is_not_taught_an_event_that_a_view_has_lost():
    target, clean = torch.zeros(200, 2, 2), torch.rand(100, 32, generator=torch.Generator().manual_seed(0))
    target[20:40, 0], target[100:120, 1] = 1, 1
    clean[10:20, [5, 30]] += 4
    clean[50:60, 30] += 4
    kept = without_lost_events(target, clean, clean * (torch.arange(32) < 20))
    assert kept[:, 0].equal(target[:, 0]) and not kept[:, 1].any()


def moans(starts, first_hz, last_hz, seconds, seed, rate=250):
    wave, time = np.random.default_rng(seed).normal(0, 0.003, seconds * rate), np.arange(3 * rate) / rate
    cycles = first_hz * time + (last_hz - first_hz) * time**2 / 6
    for start in starts:
        wave[start * rate :][: len(time)] += 0.05 * np.hanning(len(time)) ** 0.3 * np.sin(2 * np.pi * cycles)
    return wave


def test_infrasound_is_named_and_classified_when_sped_up():
    for label, ends in {"up": (16, 20), "down": (28, 24)}.items():
        for seed in range(16):
            write(f"whales/{label}/{seed}.wav", moans([1 + seed % 3], *ends, 8, [seed, ends[0]]), 250)
    settings = ["split.folds=2", "data.infer_groups=false", "backbone=tiny"]
    [plain] = run("whales", settings, out="plain")
    assert any("cleanup.slow_down=0.05 speeds it up" in warning for warning in plain["warnings"])
    results = run("whales", [*settings, "cleanup.slow_down=0.05"], out="fast")
    assert results[0]["metrics"]["accuracy"] == 1
    assert not any("slow_down" in warning for warning in results[0]["warnings"])
    write_onnx(load_model(results.best_model).backend.predictor, results.folder / "model.onnx")
    for model in map(load_model, (results.best_model, results.folder / "model.onnx")):
        timeline = model.timeline(np.r_[moans([2], 16, 20, 8, 20), moans([2], 28, 24, 8, 21)], 250)
        assert [(one.label, one.start_s, one.end_s) for one in timeline] == [("up", 0, 8), ("down", 8, 16)]


def test_a_detector_of_infrasound_gives_the_recording_s_times():
    for seed in range(5):
        starts = np.arange(10, 300, 25) + np.random.default_rng(seed).integers(10, size=12)
        path = write(f"sea/{seed}.wav", moans(starts, 16, 28, 640, seed), 250)  # Some windows have no call.
        path.with_suffix(".txt").write_text("".join(f"{start}\t{start + 3}\tmoan\n" for start in starts))
    settings = ["backbone=tiny", "split.test=0.2", "train.epochs=4", "data.infer_groups=false"]
    results = run("sea", [*settings, "cleanup.slow_down=0.05", "data.tolerance_s=1"])  # A frame is 0.8 s long.
    assert results[0]["metrics"]["event_f1"] > 0.9
    write_onnx(load_model(results.best_model).backend.predictor, results.folder / "model.onnx")
    for model in map(load_model, (results.best_model, results.folder / "model.onnx")):
        events = model.detect(moans([40, 390], 16, 28, 400, 9), 250)
        assert np.array([(one.start_s, one.end_s) for one in events]) == pytest.approx(
            np.array([(40, 43), (390, 393)]), abs=1
        )
