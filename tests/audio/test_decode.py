from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from sounds import RATE, noisy, pitch, tone, write

from zoo.audio.decode import blocks, read
from zoo.audio.sources import Segment, as_source
from zoo.errors import AudioError, ZooError


def heard(audio, rate=None):
    return read(as_source(audio, rate), RATE)


def encode(path, wave):
    if path.endswith(".m4a"):
        with av.open(path, "w", options={"movflags": "faststart"}) as container:
            track = container.add_stream("aac", rate=RATE, layout="mono")
            frame = av.AudioFrame.from_ndarray(wave[None], format="fltp", layout="mono")
            frame.rate, frame.pts = RATE, 0
            container.mux(track.encode(frame) + track.encode(None))
        return Path(path)
    return write(path, wave)


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 96_000])
def test_each_rate_is_resampled_from_its_own(rate):
    for wave in (heard(write("a.wav", tone(rate=rate), rate)), heard(tone(rate=rate), rate)):
        np.testing.assert_allclose(wave[200:-200], tone()[200:-200], atol=1e-3)


def test_an_array_without_a_rate_is_refused():
    with pytest.raises(ZooError, match="sample_rate"):
        heard(tone())


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "IMA_ADPCM", "MS_ADPCM"])
def test_every_encoding_has_the_same_scale(subtype):
    np.testing.assert_allclose(heard(write("a.wav", tone(), subtype=subtype))[100:RATE], tone()[100:], atol=0.03)


def test_scale_follows_the_type_and_never_the_peak():
    wave = tone()
    for array in ((wave * 2**15).astype("int16"), (wave * 2**31).astype("int32"), (wave * 128 + 128).astype("uint8")):
        np.testing.assert_allclose(heard(array, RATE), wave, atol=0.01)
    for hot in (heard(wave * 2.04, RATE), heard(write("a.wav", wave * 2.04, subtype="FLOAT"))):
        assert hot.max() == pytest.approx(1.02, abs=1e-3)
    with pytest.raises(AudioError, match="int64"):
        heard(np.arange(100), RATE)
    with pytest.raises(AudioError, match="full scale at 1"):
        heard(wave * 2**15, RATE)


def test_stereo_in_any_layout_is_one_clip():
    stereo = np.stack([np.zeros(RATE, "float32"), tone()])
    strided = np.repeat(stereo, 2, axis=1)[:, ::2]
    for audio in (stereo, stereo.T, strided, write("a.wav", stereo.T)):
        np.testing.assert_allclose(heard(audio, RATE), tone() / 2, atol=1e-4)
    np.testing.assert_array_equal(heard(np.repeat(tone(), 2)[::2], RATE), tone())


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a"])
def test_formats_and_their_segments(suffix):
    path = encode(f"a.{suffix}", np.concatenate([tone(440, 3), tone(1000, 2), tone(3000, 1)]))
    whole, part = heard(path), read(Segment(path, 3.0, 5.0), RATE)
    assert len(whole) == pytest.approx(6 * RATE, abs=1100)
    assert (len(part), pitch(part)) == (2 * RATE, 1000)
    np.testing.assert_allclose(part, whole[3 * RATE : 5 * RATE], atol=0.02)
    with pytest.raises(AudioError, match="past its end"):
        read(Segment(path, 5.0, 9.0), RATE)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a"])
def test_a_truncated_file_is_named(suffix):
    path = encode(f"cut.{suffix}", noisy(seconds=8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match=rf"cut\.{suffix}: .*(truncated|damaged)"):
        heard(path)


def test_a_streamed_wav_with_no_declared_length_is_whole():
    content = bytearray(write("a.wav", tone()).read_bytes())
    content[4:8] = content[40:44] = b"\xff\xff\xff\xff"
    Path("a.wav").write_bytes(content)
    assert len(heard("a.wav")) == RATE


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: write(path, np.zeros(0)), "no samples"),
        (lambda path: write(path, np.full(100, np.nan), subtype="FLOAT"), "NaN"),
        (lambda path: path.write_text("not a sound"), "not WAV"),
        (lambda path: path.write_text("ffconcat version 1.0\nfile good.wav\n"), "not WAV"),
        (lambda path: path.touch(), "empty"),
        (lambda path: None, "No such file"),
        (lambda path: write(path, tone(), 10), "sample rate"),
        (lambda path: write(path, tone(), 5_000_000), "sample rate"),
    ],
)
def test_bad_audio_names_the_file_and_the_cause(make, cause):
    write("good.wav", tone())
    make(Path("bad.wav"))
    with pytest.raises(AudioError, match=rf"bad\.wav: .*{cause}"):
        heard("bad.wav")


def test_a_long_file_streams_in_blocks_that_join_exactly():
    path = write("long.wav", tone(seconds=60, rate=44_100), 44_100)
    parts = [block.wave for block in blocks(Segment(path), RATE)]
    assert max(map(len, parts)) < 15 * RATE
    np.testing.assert_allclose(np.concatenate(parts)[200:-200], tone(seconds=60)[200:-200], atol=1e-3)


def test_untouched_urbansound8k_files(reference):
    for path in reference("urbansound8k-originals").iterdir():
        assert len(heard(path)) == pytest.approx(soundfile.info(path).duration * RATE, abs=1)


def test_a_tensor_is_an_array():
    torch = pytest.importorskip("torch")
    np.testing.assert_array_equal(heard(torch.tensor(np.stack([tone()] * 2), requires_grad=True), RATE), tone())
