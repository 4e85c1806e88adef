"""Decoding through PyAV, for all that libsndfile does not read."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from zoo.audio.containers import TAGS, UNKNOWN_SIZE, check_mp3
from zoo.audio.sources import Frames
from zoo.errors import AudioError

# FFmpeg also opens playlists, which name other files and addresses: it gets media containers alone.
FORMATS = "mp3,mov,aac,matroska,flac,asf,amr,ogg,wav,w64,caf,aiff,au,avi,wv,ape,tta,ac3,eac3,dts,mpeg,mpegts,flv,voc"
# These declare their length. Of the others FFmpeg estimates it, from the bit rate or from what is there.
DECLARE_LENGTH = {"mov", "matroska", "flac", "wv", "ape", "tta", "flv"}
SEEKABLE = {"mp3", "mov", "flac"}  # To the sample.
LENGTH_SLACK_S, MAX_DELAY_S = 0.25, 600
MOST_DAMAGE = 0.2  # Of the frames.
UNREADABLE = "it is damaged or truncated, or is not WAV, FLAC, Ogg, MP3, M4A or other common audio"


class _Packets:
    """The default audio track's packets. When they end, the file is checked against the length that it declares."""

    def __init__(self, container: Any, file: BinaryIO) -> None:
        if not container.streams.audio:
            raise AudioError("it has no audio track")
        self.container, self.file, self.track = container, file, container.streams.best("audio")
        self.kind = container.format.name.partition(",")[0]

    def __iter__(self) -> Iterator[Any]:
        reached, unchecked = 0.0, self.kind == "mp3"
        for packet in self.container.demux():  # A film's picture may go on after its sound.
            if packet.pts is not None:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is self.track:
                if unchecked and packet.pos is not None:
                    check_mp3(self.file, packet.pos)
                    unchecked = False
                yield packet
        declared = (self.container.duration or 0) / 1e6 * (self.kind in DECLARE_LENGTH)
        if self.kind == "avi" and self.track.frames < UNKNOWN_SIZE // 2:
            declared = float(self.track.frames * self.track.time_base)
        if reached < declared - LENGTH_SLACK_S:
            raise AudioError("it is truncated")


def _decoded(packets: _Packets, warn: Callable[[str], None]) -> Iterator[Any]:
    """Each frame. Silence stands in for a damaged one, so that later sounds keep their times."""
    import av

    count = damaged = 0
    silence = None
    for packet in packets:
        opening, frames = bytes(packet)[:4], None
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if opening.startswith(TAGS):  # Between files that were joined.
                continue
        # The MP3 decoder passes over bytes that are no frame without a word.
        damaged += frames is None or (packets.kind == "mp3" and packet.size > 0 and opening[0] != 0xFF)
        count += 1
        if frames and not silence:
            silence = av.AudioFrame("fltp", frames[0].layout.name, packets.track.frame_size or frames[0].samples)
            silence.rate = frames[0].rate
            for plane in silence.planes:
                plane.update(bytes(plane.buffer_size))
        yield from [silence] if frames is None and silence else frames or ()
    if damaged > max(MOST_DAMAGE * count, 1) or (damaged and not silence):
        raise AudioError(UNREADABLE)
    if damaged:
        warn(f"its audio is damaged in {damaged:,} place{'s' * (damaged > 1)}, and those frames are lost")


def frames(file: BinaryIO, start_s: float, block: int, warn: Callable[[str], None]) -> Iterator[Frames]:
    """Blocks of about `block` samples, from `start_s` or earlier."""
    import av

    file.seek(0)
    # Tags may be in any encoding. PyAV before 19 refuses a file for that, unless it is told otherwise.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        with av.open(file, "r", options={"format_whitelist": FORMATS}, **lenient) as container:
            packets = _Packets(container, file)
            track, at = packets.track, 0.0
            tick, origin = float(track.time_base or 0), track.start_time or 0
            if len(container.streams.audio) > 1:
                warn(f"it has {len(container.streams.audio)} audio tracks, of which only the default is read")
            delay = origin * tick - (container.start_time or 0) / 1e6  # Times in a film count from its picture.
            if LENGTH_SLACK_S < delay < MAX_DELAY_S:
                yield Frames(
                    0, np.zeros((round(delay * track.rate), 1), np.float32), track.rate, track.codec_context.name
                )
                at, origin = delay, origin - round(delay / tick)
            seeking = packets.kind in SEEKABLE and at + 1 < start_s < (track.duration or 0) * tick
            if seeking:  # A second early, for the decoder to settle.
                container.seek(origin + int((start_s - 1) / tick), stream=track)
            form, rate, held, parts = None, 0, 0, list[Any]()
            for frame in _decoded(packets, warn):
                if seeking:
                    at, seeking = (frame.time or 0) - origin * tick, False
                own = frame.rate, frame.layout.name, frame.format.name
                if parts and (held >= block or own[:2] != (form or own)[:2]):
                    yield Frames(at, np.concatenate(parts, axis=1).T, rate, track.codec_context.name)
                    at, held, parts = at + held / rate, 0, []
                if own != form:  # Files that were joined may differ.
                    form, rate, packed = own, frame.rate, av.AudioResampler(format="flt")
                for converted in packed.resample(frame):
                    parts.append(converted.to_ndarray().reshape(converted.samples, -1).T)
                    held += converted.samples
            if parts:
                yield Frames(at, np.concatenate(parts, axis=1).T, rate, track.codec_context.name)
    except (av.FFmpegError, ValueError):
        raise AudioError(UNREADABLE) from None
