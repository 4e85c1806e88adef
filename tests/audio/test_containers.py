"""Files as recorders and converters leave them."""

import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import RATE, noisy, pitch, tone, write

from zoo.audio.decode import blocks, read
from zoo.audio.listing import list_folder
from zoo.audio.sources import Segment, as_source
from zoo.errors import AudioError, ZooError

av = pytest.importorskip("av")
WAVE = noisy(seconds=6)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def encoded(container, codec, wave=WAVE, rate=RATE, file=None, tags=None, **options):
    file = file or io.BytesIO()
    with av.open(file, "w", format=container, options=options) as output:
        output.metadata.update(tags or {})
        track = output.add_stream(codec, rate=rate, layout="mono")
        track.bit_rate = 48_000
        frame = av.AudioFrame.from_ndarray(wave[None], format="fltp", layout="mono")
        frame.rate, frame.pts = rate, 0
        output.mux(track.encode(frame) + track.encode(None))
    return file.getvalue()


def saved(form, subtype=None, wave=WAVE):
    soundfile.write(file := io.BytesIO(), wave, RATE, subtype, format=form)
    return file.getvalue()


def decoded(content, *times, warn=None):
    Path("sound").write_bytes(content)
    return np.concatenate([block.wave for block in blocks(Segment(Path("sound"), *times), RATE, warn)])


CODECS = [
    ("caf", "alac"),
    ("ogg", "flac"),
    ("wav", "libmp3lame"),
    ("matroska", "flac"),
    ("webm", "libopus"),
    ("asf", "wmav2"),
    ("wv", "wavpack"),
    ("avi", "libmp3lame"),
    ("mp3", "libmp3lame"),
]


@pytest.mark.parametrize(("container", "codec"), CODECS)
def test_any_codec_in_any_container_is_whole_or_reported(container, codec):
    content = encoded(container, codec)
    wave = decoded(content)
    assert len(wave) == pytest.approx(len(WAVE), abs=0.15 * RATE)
    assert pitch(wave) == pytest.approx(440, abs=1)
    assert len(decoded(content, 2, 4)) == 2 * RATE
    with pytest.raises(AudioError, match="truncated"):
        decoded(content[: len(content) // 2])


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "NIST", "OGG"])
def test_a_cut_file_is_reported_in_each_of_libsndfiles_containers(form):
    content = saved(form)
    assert len(decoded(content)) == len(WAVE)
    with pytest.raises(AudioError, match="truncated"):
        decoded(content[: len(content) * 2 // 3])


def test_an_ogg_file_cut_between_pages_is_reported():
    content = saved("OGG")
    decoded(content[: content.rindex(b"OggS")], warn=(warnings := []).append)
    assert "may be truncated" in warnings[0]


def test_a_cut_mp3_is_reported_behind_a_large_tag():
    content = encoded("mp3", "libmp3lame", tags={"comment": "x" * 200_000})
    assert len(decoded(content)) == pytest.approx(len(WAVE), abs=1152)  # A frame: the codec's delay may stay in.
    with pytest.raises(AudioError, match="truncated"):
        decoded(content[:-10_000])


def test_tags_in_any_encoding_do_not_matter():
    content = encoded("matroska", "flac", tags={"title": "cafe"}).replace(b"cafe", b"caf\xe9")
    assert len(decoded(content)) == len(WAVE)


@pytest.mark.parametrize(("container", "codec"), [("flac", "flac"), ("wav", "pcm_s16le"), ("matroska", "flac")])
def test_what_was_written_to_a_pipe_is_whole(container, codec):
    np.testing.assert_allclose(decoded(encoded(container, codec, file=Pipe())), WAVE, atol=1e-4)


@pytest.mark.parametrize("seconds", [0, 1])
@pytest.mark.parametrize(
    ("form", "subtype"), [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT"), ("AIFF", "PCM_16")]
)
def test_a_header_that_was_not_brought_up_to_date(form, subtype, seconds):
    stereo = np.column_stack([WAVE, WAVE])
    header = len(saved(form, subtype, stereo[:0]))
    content = saved(form, subtype, stereo[: seconds * RATE])[:header] + saved(form, subtype, stereo)[header:]
    np.testing.assert_allclose(decoded(content), WAVE, atol=1e-4)
    np.testing.assert_allclose(decoded(content, 3, 4), WAVE[3 * RATE : 4 * RATE], atol=1e-4)


@pytest.mark.parametrize("tail", [b"LIST\x00\x20\0\0" + b"\7" * 0x2000, b"ID3" + b"\7" * 5000, bytes(5000)])
def test_what_follows_the_samples_is_not_taken_for_sound(tail):
    assert len(decoded(saved("WAV") + tail)) == len(WAVE)


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ogg", "libopus"), ("adts", "aac")])
def test_files_that_were_joined(container, codec):
    warnings = []
    content = encoded(container, codec, tone(440, 3)) + encoded(container, codec, tone(1000, 3))
    assert len(decoded(content, warn=warnings.append)) == pytest.approx(6 * RATE, abs=0.2 * RATE)
    assert (pitch(decoded(content, 4, 5)), warnings) == (1000, [])


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ogg", "libopus")])
def test_joined_files_of_two_rates(container, codec):
    content = encoded(container, codec, tone(440, 3)) + encoded(container, codec, tone(1000, 3, 48_000), 48_000)
    wave = decoded(content)
    assert (pitch(wave[RATE : 2 * RATE]), pitch(wave[4 * RATE : 5 * RATE])) == (440, 1000)


@pytest.mark.parametrize("junk", [bytes(500), np.random.default_rng(0).bytes(500)], ids=["zeros", "noise"])
def test_damaged_mp3_frames_cost_those_frames_and_a_warning(junk):
    content, warnings = bytearray(encoded("mp3", "libmp3lame")), []
    content[20_000:20_500] = junk
    assert len(decoded(content, warn=warnings.append)) == pytest.approx(len(WAVE), abs=0.15 * RATE)
    assert len(warnings) == 1
    assert "sound: its audio is damaged" in warnings[0]


@pytest.mark.parametrize("signs", [(1, -1), (1, -1, -1, 1), (1, 1, -1)])
def test_channels_never_cancel(signs):
    frames = np.outer(WAVE, signs).astype("float32")
    for audio in (frames, write("a.wav", frames)):
        np.testing.assert_allclose(read(as_source(audio, RATE), RATE), WAVE, atol=1e-4)


def test_one_channel_can_be_picked():
    frames = np.column_stack([tone(440), tone(1000)])
    for audio in (frames, frames.T, write("a.flac", frames), write("a.mp3", frames)):
        assert [pitch(read(as_source(audio, RATE, channel), RATE)) for channel in (1, 2)] == [440, 1000]
        with pytest.raises(AudioError, match="no channel 3"):
            read(as_source(audio, RATE, 3), RATE)
    with pytest.raises(ZooError, match="counted from 1"):
        as_source(frames, RATE, 0)


@pytest.mark.parametrize("rows", [3, 10, 100])
def test_a_batch_is_not_mixed_down(rows):
    with pytest.raises(AudioError, match="list"):
        read(as_source(np.zeros((rows, RATE), "float32"), RATE), RATE)


def test_a_folders_files_are_audio_others_or_litter():
    for name in ("a.MOV", "b.m4b", "notes.pdf", "c", ".d.wav", "._a.MOV", "Thumbs.db", ".old/e.wav"):
        write(f"f/{name}", tone(seconds=0.01), format="WAV")
    listing = list_folder(Path("f"))
    assert [[path.name for path in paths] for paths in (listing.audio, listing.others)] == [
        ["a.MOV", "b.m4b"],
        [".d.wav", ".old", "c", "notes.pdf"],
    ]


@pytest.mark.parametrize("form", ["WAV", "AIFF", "AU", "FLAC"])
def test_lossless_files_that_were_joined(form):
    np.testing.assert_allclose(decoded(2 * saved(form, "PCM_24")), np.tile(WAVE, 2), atol=1e-4)


def test_ffmpeg_takes_over_where_libsndfile_gives_up(monkeypatch):
    content, original, calls = saved("FLAC"), soundfile.SoundFile.read, []

    def failing(*given, **options):
        if len(calls) == 1:
            raise soundfile.LibsndfileError(3)
        return calls.append(1) or original(*given, **options)

    monkeypatch.setattr("zoo.audio.decode.BLOCK", 30_000)
    monkeypatch.setattr(soundfile.SoundFile, "read", failing)
    np.testing.assert_allclose(decoded(content), WAVE, atol=1e-4)
