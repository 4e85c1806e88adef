"""A loaded detector: the events in recordings of any length."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.audio.decode import declared_seconds
from zoo.audio.frames import frame_windows, stitched
from zoo.audio.listing import expanded
from zoo.audio.postprocessing import EventFinder, FrameEvent, FrameScores, Postprocessing
from zoo.audio.sources import Segment, Source, Wave
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import WindowOutput
from zoo.inference.event_files import Destination, Format, checked_format
from zoo.inference.events import Detections, Event, Findings
from zoo.inference.journal import Journal
from zoo.inference.model import Model, is_several
from zoo.parallel import chunks
from zoo.progress import progress, say, silenced, warn
from zoo.store.outputs import model_key

WINDOWS_AT_ONCE = 16  # For post-processing, whose cost is mostly in the number of calls.


class Scored(NamedTuple):
    """A window, from its first frame on."""

    first: int
    output: WindowOutput


def frame_scores(windows: Iterable[Scored]) -> Iterator[FrameScores]:
    return stitched((first, output.scores) for first, output in windows)


class DetectorModel(Model):
    def windows_of(self, waves: Iterable[Wave]) -> Iterator[tuple[int, Wave]]:
        return frame_windows(waves, round(self.config.sample_rate / self.config.cleaning.slow_down))

    def score(self, first: int, wave: Wave) -> Scored:
        output = self.backend.window(wave)
        if not np.isfinite(output.scores).all():
            raise ZooError("The model's scores are not finite, so its weights are damaged.")
        frames = round(len(wave) / self.config.sample_rate / self.config.frame_s)
        return Scored(first, output._replace(scores=output.scores[:frames]))

    def each_recording(
        self,
        sources: Iterable[Source],
        change: Callable[[int, Wave], Wave] = lambda _, wave: wave,
        samples: Counter[int] | None = None,
    ) -> Iterator[Iterator[Scored]]:
        """Each source's windows, which raise its AudioError if it has one. Long and short ones keep all cores busy.

        `change` is given a source's number and each of its windows, and what it returns is scored. `samples`
        counts each source's as they are read.
        """

        def waves(number: int, source: Source) -> Iterator[Wave]:
            for wave in self.recording(source).waves(self.config.sample_rate):
                if samples is not None:
                    samples[number] += len(wave)
                yield wave

        def windows() -> Iterator[tuple[int, Any]]:
            for number, source in enumerate(sources):
                try:
                    own = self.windows_of(waves(number, source))
                    if not (opening := next(own, None)):
                        raise AudioError(f"{source}: it is shorter than one frame, {self.config.frame_s:g} s")
                    yield number, opening
                    yield from ((number, window) for window in own)
                except AudioError as error:
                    yield number, error

        def scored(item: tuple[int, Any]) -> tuple[int, Any]:
            number, window = item
            return (
                item if isinstance(window, AudioError) else (number, self.score(window[0], change(number, window[1])))
            )

        def raising(items: Iterable[tuple[int, Any]]) -> Iterator[Scored]:
            for _, one in items:
                if isinstance(one, AudioError):
                    raise one
                yield one

        return (raising(own) for _, own in groupby(self.backend.across_cores(scored, windows()), itemgetter(0)))

    def embed_each(self, sources: Iterable[Source]) -> Iterator[Any]:
        for windows in self.each_recording(sources):
            try:
                yield np.mean([window.output.embedding for window in windows], axis=0)
            except AudioError as error:
                yield error

    def postprocessing(self, threshold: float | None = None) -> list[Postprocessing]:
        if threshold is not None and not 0 <= threshold <= 1:
            raise ZooError(f"A threshold is from 0 to 1, not {threshold:g}.")
        changes = {} if threshold is None else {"threshold": threshold, "faint": True}
        return [one.model_copy(update=changes) for one in self.config.postprocessing or ()]

    def event(self, found: FrameEvent, path: str | None = None) -> Event:
        start_s, end_s = (round(frame * self.config.frame_s, 6) for frame in found[:2])
        return Event(path, start_s, end_s, self.config.labels[found.label], found.score)

    def _findings(
        self, path: str | None, windows: Iterable[Scored], threshold: float | None, advance: Callable[[float], None]
    ) -> Findings:
        classes = self.postprocessing(threshold)

        def counted() -> Iterator[FrameScores]:
            for scores in map(np.concatenate, chunks(frame_scores(windows), WINDOWS_AT_ONCE)):
                advance(len(scores) * self.config.frame_s)
                yield scores

        try:
            found = sorted(one for one in EventFinder(classes)(counted()) if one.score >= classes[one.label].threshold)
        except AudioError as error:
            return Findings(path, [], error=str(error))
        return Findings(path, [self.event(one, path) for one in found])

    def find(
        self, sources: list[Source], threshold: float | None, journal: Journal | None = None
    ) -> Iterator[Findings]:
        """What is in each source, in order. Those that are in the `journal` are not read again."""
        known = [journal.get(source) if journal else None for source in sources]
        if done := sum(map(bool, known)):
            say(f"Resuming: {done:,} of {len(sources):,} files are already done.")
        left = [source for source, findings in zip(sources, known, strict=True) if not findings]
        with progress("Detecting", sum(map(declared_seconds, left))) as advance:
            samples = Counter[int]()
            recordings = enumerate(self.each_recording(left, samples=samples))
            for source, findings in zip(sources, known, strict=True):
                if not findings:
                    path = str(source) if isinstance(source, Segment) else None
                    number, windows = next(recordings)
                    findings = self._findings(path, windows, threshold, advance)
                    if not findings.error:
                        findings = findings._replace(seconds=samples.pop(number) / self.config.sample_rate)
                    if journal and not findings.error:
                        journal.add(source, findings)
                yield findings

    def detect(
        self,
        audio: Any,
        sample_rate: Any = None,
        *,
        out: str | os.PathLike[str] | None = None,
        format: Format | None = None,
        threshold: float | None = None,
        quiet: bool = False,
    ) -> Detections:
        """The events in a recording, a folder of them, or a list of either, in order of file and start.

        A recording that cannot be read is in the result's `errors`, where alone it raises. `out` is a file, or for the
        formats raven and audacity a folder; with it, an interrupted call resumes. `threshold` replaces the model's own.
        """
        several = is_several(audio)
        with silenced(quiet):
            given = self._sources(audio if several else [audio], sample_rate)
            sources = [one for source in given for one in self._below(source)]
            place = None if out is None else Path(out)
            key = model_key(self.origin, self.name)
            destination = Destination(place, checked_format(place, format, sources), sources, key) if place else None
            with Journal(place, self, threshold) if place else nullcontext() as journal:
                findings = list(self.find(sources, threshold, journal))
                if not several and sources == given and findings[0].error:
                    raise AudioError(findings[0].error)
                if destination:
                    destination.write(findings, self.config.sample_rate / 2)
        return Detections(findings)

    def _below(self, source: Source) -> list[Source]:
        inside = isinstance(source, Segment) and source.path.is_dir()
        return list(map(self.source, expanded([str(source)], warn))) if inside else [source]
