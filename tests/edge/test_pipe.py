import io
import os
import struct
import tracemalloc
from itertools import chain, repeat

import numpy as np
import pytest
import soundfile
from sounds import tone

from zoo.audio.pipe import read_pipe
from zoo.edge import capture
from zoo.errors import AudioError

RATE = 44_100
STEREO = np.stack([tone(500, 0.1, RATE), tone(3000, 0.1, RATE)], axis=1)[:4409]
PCM = (STEREO * 32768).round().astype("<i2").tobytes()


class Pipe(io.RawIOBase):
    """Each read gives one of the `pieces`."""

    def __init__(self, pieces):
        self.pieces = iter(pieces)

    def read(self, _):
        return next(self.pieces, b"")


def heard(content, rate=None, channels=None, piece=997):
    """The second channel, and its rates."""
    pipe = Pipe(content[at : at + piece] for at in range(0, len(content), piece))
    blocks = list(read_pipe(pipe, rate, channels, 2))
    return np.concatenate([block.wave for block in blocks]), {block.rate for block in blocks}


def encoded(format, subtype=None, wave=STEREO, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), wave, rate, subtype, format=format, **options)
    return file.getvalue()


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def header(size, magic=b"RIFF", before=b"", bits=16, frame_bytes=4):
    fmt = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 2, RATE, frame_bytes * RATE, frame_bytes, bits))
    return magic + b"\xff\xff\xff\xffWAVE" + before + fmt + b"data" + struct.pack("<I", size)


def assert_is_the_sound(content, times=1, atol=1e-4, **options):
    wave, rates = heard(content, **options)
    assert rates == {RATE}
    np.testing.assert_allclose(wave, np.tile(STEREO[:, 1], times), atol=atol)


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "ULAW", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_wav_is_read_by_its_header(format, subtype):
    assert_is_the_sound(encoded(format, subtype), atol=0.02 if subtype in ("PCM_U8", "ULAW") else 1e-4)


STREAMS = {
    "arecord": header(0x80000000) + PCM,
    "arecord S24_LE": header(0x80000000, bits=24, frame_bytes=8)
    + ((STEREO * 2**23).astype("<i4") & 0xFFFFFF).tobytes(),
    "sox": header(0x7FFFF000) + PCM,
    "ffmpeg": header(0xFFFFFFFF, before=chunk(b"LIST", b"INFOISFT\5\0\0\0Lavf\0")) + PCM,
    "ffmpeg RF64": header(0xFFFFFFFF, b"RF64", chunk(b"ds64", bytes(28))) + PCM,
    "no length": header(0) + PCM,
    "too short a length": header(400) + PCM,
    "too long a length": header(10**6) + PCM + b"\1",
    "a long chunk before": header(len(PCM), before=chunk(b"JUNK", bytes(100_001))) + PCM,
    "a chunk after": header(len(PCM)) + PCM + chunk(b"LIST", b"loud" * 500),
    "a tag after": header(len(PCM)) + PCM + b"TAG" + b"title" * 25,
    "big-endian": encoded("WAV", "PCM_24", endian="BIG"),
}


@pytest.mark.parametrize("name", STREAMS)
def test_what_recorders_write(name):
    assert_is_the_sound(STREAMS[name])


def test_a_header_may_come_a_byte_at_a_time():
    assert_is_the_sound(STREAMS["ffmpeg RF64"], piece=1)


def test_wavs_may_follow_each_other():
    names = "a chunk after", "sox", "big-endian", "a tag after", "arecord"
    assert_is_the_sound(b"".join(STREAMS[name] for name in names), times=len(names))
    odd = encoded("WAV", "PCM_24", STEREO[:, 1])
    assert_is_the_sound(odd + odd, times=2)


def test_a_stream_outlasts_the_length_that_its_recorder_made_up(monkeypatch):
    monkeypatch.setattr("zoo.audio.pipe.UNKNOWN_SIZE", 1000)
    pcm = PCM[:1000] + b"LIST\4\0\0\0" + PCM
    assert len(heard(header(1000) + pcm)[0]) == len(pcm) // 4


def test_memory_is_flat():
    tracemalloc.start()
    pieces = chain([header(0xFFFFFFFF)], repeat(PCM, 1000))
    count = sum(len(block.wave) for block in read_pipe(Pipe(pieces), None, None, None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000 * len(STEREO) and peak < 50 * len(PCM)


@pytest.mark.parametrize("opening", [b"", header(0xFFFFFFFF), header(10**6)])
def test_samples_are_heard_as_they_come(opening):
    reading, writing = os.pipe()
    with io.FileIO(reading) as pipe, io.FileIO(writing, "w") as recorder:
        blocks = next(capture.from_pipe(pipe, 0, RATE, 2)).blocks
        assert len(next(blocks).wave) == 0
        for data in (opening + PCM[:40], PCM[40:80]):
            recorder.write(data)
            assert next(len(block.wave) for block in blocks if len(block.wave)) == 10
        recorder.close()
        assert not any(len(block.wave) for block in blocks)


@pytest.mark.parametrize("opening", [b"", b"\xff\xff\xff\xff", b"\xff\xfb\x90\x00", b"\xff\xf1\x50\x80"])
def test_raw_pcm_may_open_like_a_frame_of_mp3_or_aac(opening):
    wave, rates = heard(opening + PCM)
    assert rates == {16_000}
    np.testing.assert_array_equal(wave, np.frombuffer(opening + PCM, "<i2") / 32768)


def test_a_rate_or_channels_must_agree_with_a_header():
    assert_is_the_sound(STREAMS["sox"], rate=RATE, channels=2)
    with pytest.raises(AudioError, match="--rate is 16000, but its header says 44100"):
        heard(STREAMS["sox"], rate=16_000)
    with pytest.raises(AudioError, match="--channels is 1, but its header says 2"):
        heard(STREAMS["sox"], channels=1)


@pytest.mark.parametrize(
    ("format", "rate", "name"),
    [
        *((name, RATE, name) for name in ("FLAC", "Ogg", "AIFF", "AU", "CAF", "NIST", "VOC")),
        *(("MP3", rate, "MP3") for rate in (8000, 16_000, 44_100, 48_000)),
        ("W64", RATE, "Wave64"),
    ],
)
def test_another_container_is_refused_by_name(format, rate, name):
    content = encoded(format, rate=rate)
    for stream in (content, header(len(PCM)) + PCM + content):
        with pytest.raises(AudioError, match=f"it is {name}.*ffmpeg -i FILE -f wav -"):
            heard(stream)


@pytest.mark.parametrize(
    ("format", "codec", "name"),
    [("mp3", "mp3", "MP3"), ("mp2", "mp2", "MP3 or MP2"), ("adts", "aac", "AAC"), ("matroska", "aac", "Matroska")],
)
def test_what_ffmpeg_compresses_is_refused_by_name(format, codec, name):
    av = pytest.importorskip("av")
    frame = av.AudioFrame.from_ndarray(tone(rate=RATE)[None], "flt", "mono")
    frame.rate, frame.pts = RATE, 0
    with av.open(file := io.BytesIO(), "w", format) as container:
        track = container.add_stream(codec, RATE)
        container.mux([*track.encode(frame), *track.encode(None)])
    with pytest.raises(AudioError, match=f"it is {name}"):
        heard(file.getvalue())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encoded("WAV", "IMA_ADPCM"), "compressed"),
        (header(0)[:30], "ends within its WAV header"),
        (b"RIFF\0\0\0\0WAVEdata\0\0\0\0" + PCM, "header is damaged"),
    ],
    ids=["compressed", "cut", "no format"],
)
def test_a_wav_that_cannot_be_read_says_why(content, message):
    with pytest.raises(AudioError, match=message):
        heard(content)
