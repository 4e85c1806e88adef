"""Windows of long recordings in formats where seeking is slow, so that reading them all takes linear time."""

import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from typing import IO

import numpy as np

from zoo.audio import decode
from zoo.audio.sources import Samples, Segment, Source
from zoo.data.audit.probe import UNCOMPRESSED
from zoo.data.audit.scan import Scratch
from zoo.parallel import cores
from zoo.store.places import cache_dir

SEEKS_QUICKLY = (*UNCOMPRESSED, ".bwf", ".rf64", ".w64", ".flac", ".ogg")


class Spool:
    """The last few such recordings, decoded into nameless files."""

    def __init__(self) -> None:
        self._held: dict[Segment, tuple[IO[bytes], int, int]] = {}  # Each file, with its samples and their rate.
        self._turns: dict[Segment, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process decodes the recordings for itself."""
        return Spool, ()

    def _fill(self, whole: Segment) -> None:
        with suppress(OSError):  # On a full disk each window is sought instead.
            file, length = tempfile.TemporaryFile(dir=cache_dir()), 0  # noqa: SIM115
            for block in decode.blocks(whole):
                file.write(block.wave.data)
                length += len(block.wave)
            file.flush()
            self._held = dict([*self._held.items()][-cores() :]) | {whole: (file, length, block.rate)}

    def source(self, window: Segment, scratch: Scratch, opening: bool) -> Source:
        """A recording is decoded when its `opening` window is asked for, since the others are likely to follow."""
        whole = replace(window, start=None, end=None)
        decoded = scratch.source(whole)
        if isinstance(decoded, Segment) and whole.path.suffix.lower() not in SEEKS_QUICKLY:
            with self._turns.setdefault(whole, threading.Lock()):
                if opening and whole not in self._held:
                    self._fill(whole)
            if held := self._held.get(whole):
                decoded = Samples(np.asarray(np.memmap(held[0], np.float32, "r", 0, (held[1],))), held[2])
        if isinstance(decoded, Segment):
            return window
        start, end = (round((time or 0) * decoded.rate) for time in (window.start, window.end))
        return Samples(decoded.wave[start:end], decoded.rate)
