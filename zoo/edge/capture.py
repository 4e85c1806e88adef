"""Audio with its time of day, from a microphone, a pipe or a file."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from io import RawIOBase
from itertools import groupby, takewhile
from typing import Any, NamedTuple

import numpy as np
import soundfile

from zoo.audio.decode import blocks, resampled
from zoo.audio.pipe import RAW_RATE, check_expected, read_pipe
from zoo.audio.sources import Samples, Segment, Source, Wave
from zoo.errors import AudioError, ZooError, require
from zoo.progress import warn

BLOCK_S, BACKLOG_S = 0.1, 30
# A sound card's clock drifts, and a computer's gets set. Past this difference the stream takes its time anew.
MAX_DRIFT_S = 1.0
SILENT_DRIVER_S = 10


class Stretch(NamedTuple):
    """Unbroken audio, at the input's own rate. It starts at `utc`, which is `offset_s` into the input."""

    utc: float
    offset_s: float
    blocks: Iterator[Samples]


def from_file(source: Source, utc: float, rate: int | None = None, channels: int | None = None) -> Iterator[Stretch]:
    """A `rate` or `channels` must agree with the file's header."""
    if isinstance(source, Segment) and (rate or channels):
        try:
            with source.path.open("rb") as file:
                info = soundfile.info(file)
            check_expected(info.samplerate, info.channels, rate, channels)
        except soundfile.LibsndfileError:
            raise AudioError(f"{source}: --rate and --channels are for raw PCM on standard input.") from None
        except AudioError as error:
            raise AudioError(f"{source}: {error}") from None
    yield Stretch(utc, 0, blocks(source, None, warn))


def from_pipe(
    pipe: RawIOBase, utc: float, rate: int | None = None, channels: int | None = None, channel: int | None = None
) -> Iterator[Stretch]:
    """WAV or raw PCM. While the pipe is stalled, empty blocks let the monitor be stopped."""
    arrivals: queue.Queue[Samples | Exception | None] = queue.Queue(16)

    def pump() -> None:
        try:
            for block in resampled(read_pipe(pipe, rate, channels, channel), None):
                arrivals.put(block)
            arrivals.put(None)
        except AudioError as error:
            arrivals.put(AudioError(f"Standard input: {error}"))
        except Exception as error:
            arrivals.put(error)

    def read() -> Iterator[Samples]:
        threading.Thread(target=pump, daemon=True).start()
        latest_rate = RAW_RATE
        while True:
            try:
                arrival = arrivals.get(timeout=BLOCK_S)
            except queue.Empty:
                arrival = Samples(np.zeros(0, np.float32), latest_rate)
            if arrival is None:
                return
            if isinstance(arrival, Exception):
                raise arrival
            latest_rate = arrival.rate
            yield arrival

    yield Stretch(utc, 0, read())


class Microphone:
    """The driver's thread fills a bounded queue. What does not fit, or what the driver loses, goes to `missed`."""

    def __init__(self, name: str | None, missed: Callable[[float], None], channel: int | None = None) -> None:
        self._channel = channel or 1
        self._name, self._missed = int(name) if name and name.isdigit() else name, missed
        self._queue: queue.Queue[tuple[float, float, Wave]] = queue.Queue(round(BACKLOG_S / BLOCK_S))
        self._began = self._expected = 0.0  # When the current stretch began, and when its next block should.
        self._lost_s = 0.0

    def _arrived(self, frames: Wave, count: int, _: Any, status: Any) -> None:
        seconds = count / self._rate
        began = time.time() - seconds
        if status.input_overflow and self._began:
            self._lost_s += max(began - self._expected, 0)
        if self._lost_s or abs(began - self._expected) > MAX_DRIFT_S:
            self._began = self._expected = began
        self._expected += seconds
        try:
            self._queue.put_nowait((self._began, self._lost_s, frames[:, -1].copy()))
            self._lost_s = 0.0
        except queue.Full:
            # All of the backlog goes at once: dropping a block at a time would leave no window whole.
            self._lost_s += seconds + sum(lost + len(wave) / self._rate for _, lost, wave in self._drained())

    def _drained(self) -> Iterator[tuple[float, float, Wave]]:
        try:
            while True:
                yield self._queue.get_nowait()
        except queue.Empty:
            return

    def _blocks(self) -> Iterator[tuple[float, Samples]]:
        while True:
            try:
                began, lost_s, wave = self._queue.get(timeout=SILENT_DRIVER_S)
            except queue.Empty:
                raise ZooError(f"The microphone has sent nothing for {SILENT_DRIVER_S} s. Is it plugged in?") from None
            if lost_s:
                self._missed(lost_s)
            yield began, Samples(wave, self._rate)

    def stretches(self) -> Iterator[Stretch]:
        require("sounddevice", "Listening to a microphone", "Run: pip install sounddevice. Or give a file as --input.")
        try:
            import sounddevice
        except OSError:
            raise ZooError("A microphone needs PortAudio. On Debian, install libportaudio2.") from None
        try:
            device = sounddevice.query_devices(self._name, "input")
            self._rate = round(device["default_samplerate"])
            channels = 1 if self._channel == 1 or device["max_input_channels"] == 1 else self._channel
            stream = sounddevice.InputStream(
                self._rate, round(BLOCK_S * self._rate), self._name, channels, "float32", callback=self._arrived
            )
        except (sounddevice.PortAudioError, ValueError) as error:
            advice = "`python -m sounddevice` lists those that --microphone takes; --input reads a file or a pipe."
            raise ZooError(f"No microphone could be opened ({error}). {advice}") from None
        with stream:
            origin = None
            for began, unbroken in groupby(self._blocks(), key=lambda block: block[0]):
                origin = origin or began
                yield Stretch(began, began - origin, (block for _, block in unbroken))


def until(stop: threading.Event, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """The input as if it ended when `stop` is set."""
    for stretch in stretches:
        yield stretch._replace(blocks=takewhile(lambda _: not stop.is_set(), stretch.blocks))
        if stop.is_set():
            return


def duty_cycled(stretches: Iterable[Stretch], on_s: float, off_s: float) -> Iterator[Stretch]:
    """The first `on_s` of each cycle, counted from the start of the input."""

    def labelled(stretch: Stretch) -> Iterator[tuple[float | None, Samples]]:
        """Each part of the audio, with the second at which its time on began, or None while off."""
        done = 0
        for block in stretch.blocks:
            wave, rate = block.wave, block.rate
            on, cycle, first = (round(seconds * rate) for seconds in (on_s, on_s + off_s, stretch.offset_s))
            while len(wave):
                phase = (first + done) % cycle
                part, wave = np.split(wave, [(on if phase < on else cycle) - phase])
                yield (first + max(done - phase, 0)) / rate if phase < on else None, Samples(part, rate)
                done += len(part)

    for stretch in stretches:
        for start, parts in groupby(labelled(stretch), key=lambda part: part[0]):
            if start is not None:
                yield Stretch(stretch.utc + start - stretch.offset_s, start, (block for _, block in parts))
