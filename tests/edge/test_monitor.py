import json
import subprocess
import sys
import time
import tracemalloc
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from sounds import RATE, noisy, tone, write
from support import TIMEOUT_S, command, read_rows

from zoo import load_model
from zoo.audio.level import a_weighted_power, decibels
from zoo.audio.sources import Samples
from zoo.edge import capture
from zoo.edge.monitor import Monitor, Sound
from zoo.edge.segmenters import segmenter_for
from zoo.errors import AudioError, ZooError

LOW, MID = 1966, 3633
SCENE = np.concatenate([noisy(LOW, 3), np.zeros(round(1.8 * RATE), "float32"), noisy(MID, 2.4)])
HEARD = [
    ("low", "08:00:00.000", "08:00:03.000"),
    ("nothing I know", "08:00:03.000", "08:00:04.800"),
    ("mid", "08:00:04.800", "08:00:07.200"),
]


@pytest.fixture
def events(capsys, exported, monkeypatch):
    # Windows of a longer tone differ more from the few training clips than those do among themselves.
    monkeypatch.setattr(
        "zoo.inference.onnx_backend.Output", lambda p, _, e: SimpleNamespace(probabilities=p, familiarity=1)
    )

    def listen(*options):
        status, out, err = command(capsys, "monitor", exported[1], "--start", "2030-05-17T10:00+02:00", *options)
        assert (status, err) == (0, "")
        return [json.loads(line) for line in out.splitlines()]

    return listen


def outline(events):
    return [(event["label"], event["start"][11:-1], event["end"][11:-1]) for event in events]


# The table of IEC 61672-1.
@pytest.mark.parametrize(
    ("hertz", "gain"), [(100, -19.1), (125.9, -16.1), (251.2, -8.6), (501.2, -3.2), (1000, 0), (1995, 1.2), (3981, 1.0)]
)
@pytest.mark.parametrize("seconds", [0.25, 0.975, 4])
def test_the_level_follows_the_a_curve(hertz, gain, seconds):
    assert decibels(a_weighted_power(2 * tone(hertz, seconds), RATE)) == pytest.approx(gain, abs=0.2)


def test_windows_merge_into_events_in_utc(events):
    heard = events("--input", write("a.wav", SCENE), "--name", "pole 7", "--place", "=Main St", "--csv", "e.csv")
    assert outline(heard) == HEARD
    assert [(one["known"], one["confidence"] is None) for one in heard] == [(True, False), (False, True), (True, False)]
    assert (heard[0]["level_db"], heard[1]["level_db"], heard[0]["level_unit"]) == (-4.8, -120, "dBFS")
    [louder, _] = events("--input", "a.wav", "--calibration-db", 120, "--known-only", "--csv", "e.csv")
    assert (louder["level_db"], louder["level_unit"]) == (115.2, "dB SPL")
    table = read_rows("e.csv")
    assert (len({row["id"] for row in table}), table[0]["place"], table[0]["device"]) == (5, "'=Main St", "pole 7")


def test_an_events_edges_and_level_leave_out_the_quiet_ends_of_its_windows(events):
    quiet = np.zeros(RATE // 2, "float32")
    write("a.wav", np.concatenate([quiet, noisy(LOW, 2.5), quiet, quiet, quiet, quiet]))
    [event] = events("--input", "a.wav", "--window-s", 2, "--known-only")
    assert outline([event]) == [("low", "08:00:00.500", "08:00:03.000")]
    assert event["level_db"] == pytest.approx(-4.8, abs=0.2)


def test_pcm_at_another_rate_in_stereo(events, monkeypatch):
    pcm = (soxr.resample(SCENE, RATE, 48_000) * 32767).astype("<i2").repeat(2).tobytes() + b"\0"
    Path("pcm").write_bytes(pcm)
    with Path("pcm").open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        heard = outline(events("--input", "-", "--rate", 48_000, "--channels", 2))
    assert (heard[0][:2], heard[-1][::2], "nothing I know" in [one[0] for one in heard]) == (
        HEARD[0][:2],
        HEARD[2][::2],
        True,
    )


def test_a_wav_on_a_pipe_is_heard_as_its_file_is(events, monkeypatch):
    path = write("a.wav", np.stack([soxr.resample(SCENE, RATE, 44_100)] * 2, axis=1), 44_100, subtype="PCM_24")
    with path.open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        assert outline(events("--input", "-")) == outline(events("--input", path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input -", "Standard input: it is FLAC, and a pipe takes only WAV or raw PCM."),
        ("--input a.flac --rate 8000", "a.flac: --rate is 8000, but its header says 16000."),
    ],
)
def test_audio_that_would_be_misheard_is_refused(capsys, exported, monkeypatch, options, message):
    with write("a.flac", SCENE).open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        status, out, err = command(capsys, "monitor", exported[1], *options.split())
    assert (status, out, err.count("\n"), message in err) == (1, "", 1, True)


def test_no_event_spans_the_time_off_or_over_a_minute(events):
    write("a.wav", np.tile(noisy(LOW), 130))
    cycled = events("--input", "a.wav", "--on-s", 3, "--off-s", 57)
    assert [(one["offset_s"], one["end"][14:19]) for one in cycled] == [(0, "00:03"), (60, "01:03"), (120, "02:03")]
    assert [one["offset_s"] for one in events("--input", "a.wav")] == [0, 60, 120]


def test_events_do_not_overlap_and_outlive_a_failing_input(exported):
    def failing():
        yield Samples(noisy(LOW, 3), RATE)
        raise AudioError("unplugged")

    monitor = Monitor(segmenter_for(load_model(exported[1]), 1), "a", "")
    ending = [np.zeros(2 * RATE, "float32"), noisy(LOW, 0.9)]
    monitor.segmenter._labels = lambda wave, _: {"sound" if wave.any() else None: 1.0}
    assert [one.offset_s for one in monitor.events([capture.Stretch(0, 0, (Samples(w, RATE) for w in ending))])] == [
        0,
        2,
    ]
    events = monitor.events([capture.Stretch(0, 0, failing())])
    assert next(events).end.timestamp() == 3
    with pytest.raises(AudioError, match="unplugged"):
        next(events)


def test_a_signal_closes_the_open_event_though_the_pipe_has_stalled(exported):
    words = [sys.executable, "-m", "zoo", "monitor", exported[1], "--input", "-"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(bytes(2 * RATE * 61))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["offset_s"] == 0
        time.sleep(0.5)
        process.terminate()
        assert (process.wait(TIMEOUT_S), json.loads(process.stdout.read())["offset_s"]) == (0, 60)


def test_silence_and_strange_sounds_are_unknown_to_both_back_ends(exported):
    hiss = np.random.default_rng(0).normal(0, 0.1, RATE).astype("float32")
    for model in (exported[0], load_model(exported[1])):
        own, *others = model.predict([noisy(LOW, 0.6, 3), np.zeros(RATE, "float32"), hiss, tone(7000)], RATE)
        assert (own.known, [one.known for one in others]) == (True, [False] * 3)


def test_a_successor_at_another_rate_takes_over_at_the_very_sample():
    class Whole:
        def __init__(self, rate):
            self.model = SimpleNamespace(title=str(rate), config=SimpleNamespace(sample_rate=rate))
            self.model.check_range = lambda *_: None

        def __call__(self, waves):
            yield Sound("all", 0, sum(map(len, waves)) / self.model.config.sample_rate, 1.0, 1.0)

    def blocks():
        for number in range(10):
            monitor.successor = Whole(32_000) if number == 3 else monitor.successor
            yield Samples(tone(seconds=0.5, rate=44_100), 44_100)

    events = (monitor := Monitor(Whole(RATE), "a", "")).events([capture.Stretch(0, 0, blocks())])
    assert [(one.model, one.start.timestamp(), one.end.timestamp()) for one in events] == [
        ("16000", 0, 2),
        ("32000", 2, 5),
    ]


def test_a_successor_that_fails_on_the_audio_gives_way_to_the_original(exported):
    def failing(waves):
        raise ZooError(f"It cannot take {len(next(waves))} samples.")

    monitor = Monitor(segmenter_for(load_model(exported[1])), "a", "")
    failing.model, monitor.successor = monitor.original.model, failing
    events = list(monitor.events([capture.Stretch(0, 0, (Samples(noisy(LOW), RATE) for _ in range(4)))]))
    assert (events[0].offset_s, events[-1].end.timestamp(), monitor.failures) == (
        1,
        4,
        ["It cannot take 16000 samples."],
    )


def test_a_log_of_release_0_2_0_goes_on_with_its_columns(events):
    Path("e.csv").write_text("id,device,place,start,end,offset_s,label,known,confidence,level_db,level_unit\n")
    for name in ("e.csv", "new.csv"):
        events("--input", write("a.wav", SCENE), "--csv", name)
    assert (list(read_rows("e.csv")[0].values())[-1], read_rows("new.csv")[0]["model"][:11]) == ("dBFS", "model.onnx@")


def test_memory_is_flat(exported):
    monitor, peaks, second = Monitor(segmenter_for(load_model(exported[1]), 2), "a", ""), [], noisy(LOW)
    for seconds in (120, 1200):
        tracemalloc.start()
        count = sum(1 for _ in monitor.events([capture.Stretch(0, 0, (Samples(second, RATE) for _ in range(seconds)))]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert count >= 20 and peaks[1] < 1.3 * peaks[0]


def test_a_monitor_that_falls_behind_says_how_much_it_missed(monkeypatch):
    clock, missed, driver = [1000.0], [], SimpleNamespace(PortAudioError=OSError)
    driver.query_devices = lambda *_: {"default_samplerate": RATE}

    def record(seconds, overflow=False):
        for _ in range(round(10 * seconds)):
            clock[0] += 0.1
            driver.callback(np.ones((1600, 1), "float32"), 1600, None, SimpleNamespace(input_overflow=overflow))

    def open_stream(*_, callback):
        driver.callback = callback
        record(1)
        return nullcontext()

    driver.InputStream = open_stream
    monkeypatch.setitem(sys.modules, "sounddevice", driver)
    monkeypatch.setattr(capture, "require", lambda *_: None)
    monkeypatch.setattr(capture, "time", SimpleNamespace(time=lambda: clock[0]))
    stretches = capture.Microphone(None, missed.append).stretches()
    assert len(list(islice(next(stretches).blocks, 10))) == 10
    record(31)
    second = next(stretches)
    assert (second.utc, second.offset_s, missed) == (pytest.approx(1031.1), pytest.approx(31.1), [pytest.approx(30.1)])
    clock[0] += 0.5
    record(0.1, overflow=True)
    assert (next(stretches).utc, missed[1:]) == (pytest.approx(1032.5), [pytest.approx(0.5)])


@pytest.mark.parametrize(
    "options",
    [
        "--input absent.wav",
        "--input - --start noon",
        "--input - --start 2030-01-01",
        "--input - --csv mine.csv",
        "--input - --mqtt=",
        "--input - --on-s 5",
        "--input - --start 1970-01-01T00:00+01:00",
    ],
)
def test_a_mistake_is_one_message_and_loses_nothing(capsys, exported, options):
    Path("mine.csv").write_text("a,b\n")
    status, out, err = command(capsys, "monitor", exported[1], *options.split())
    assert (status, out, err.count("\n"), Path("mine.csv").read_text()) == (1, "", 1, "a,b\n")
