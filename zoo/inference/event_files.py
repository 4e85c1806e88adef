"""Events as CSV, JSON, Raven's selection tables and Audacity's label tracks."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path
from typing import Literal, get_args

from zoo.audio.decode import blocks
from zoo.audio.sources import Segment, Source
from zoo.errors import ZooError, finding, suggest
from zoo.inference.events import Findings
from zoo.progress import say, warn
from zoo.store.atomic import write_text
from zoo.store.outputs import Outputs, audio_key
from zoo.store.text import as_csv

Format = Literal["csv", "json", "jsonl", "raven", "audacity"]
BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".json": "json", ".jsonl": "jsonl"}
# Such names replace none of a recording's own label files, and tell `zoo run` that a model wrote them.
ENDINGS = {"raven": ".detections.selections.txt", "audacity": ".detections.txt"}
CSV_COLUMNS = "path", "start", "end", "label", "score"
RAVEN_COLUMNS = "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"
RAVEN_HEADER = as_csv([[*RAVEN_COLUMNS, "Begin Path", "File Offset (s)", "Annotation", "Score"]], "\t")


def _records(findings: Findings) -> list[dict[str, object]]:
    return [{"path": findings.path, "error": findings.error}] if findings.error else list(map(asdict, findings.events))


def _highest_hz(source: Source) -> float:
    """Raven refuses a selection that reaches above its recording's range."""
    opening = replace(source, start=0, end=0.01) if isinstance(source, Segment) else source
    return next(blocks(opening)).rate / 2


def _raven(recordings: Iterable[tuple[Source, Findings]], highest_hz: float) -> Iterator[str]:
    """Over several files the times run on, as in Raven's own tables."""
    number, before = 0, 0.0
    yield RAVEN_HEADER
    for source, (path, events, seconds, _) in recordings:
        channel = source.channel or 1 if isinstance(source, Segment) else 1
        band = 0.0, min(highest_hz, _highest_hz(source)) if events else highest_hz
        for event in events:
            times = (round(before + time, 6) for time in (event.start_s, event.end_s))
            place = os.path.abspath(path) if path else "", event.start_s  # noqa: PTH100 (links stay as named)
            number += 1
            yield as_csv([[number, "Spectrogram 1", channel, *times, *band, *place, event.label, event.score]], "\t")
        before += seconds


def as_text(
    sources: Sequence[Source], recordings: Iterable[Findings], form: Format, highest_hz: float
) -> Iterator[str]:
    """Piece by piece, as the recordings come."""
    if form == "raven":
        yield from _raven(zip(sources, recordings, strict=True), highest_hz)
    elif form == "json":
        yield json.dumps([record for one in recordings for record in _records(one)], indent=1) + "\n"
    elif form == "jsonl":
        yield from (json.dumps(record) + "\n" for one in recordings for record in _records(one))
    elif form == "csv":
        yield as_csv([CSV_COLUMNS])
        yield from (as_csv(vars(event).values() for event in one.events) for one in recordings)
    else:
        events = (event for one in recordings for event in one.events)
        yield from (f"{e.start_s:.6f}\t{e.end_s:.6f}\t{' '.join(e.label.split())}\n" for e in events)


def _is_folder(out: Path, form: Format) -> bool:
    return form in ENDINGS and (out.is_dir() or out.suffix.lower() not in (".txt", ".tsv"))


def checked_format(out: Path | None, form: str | None, sources: Sequence[Source]) -> Format:
    """The format, if it and `out` suit each other and the sources."""
    if form and form not in get_args(Format):
        raise ZooError(f"There is no format '{form}'. {suggest(form, get_args(Format))}")
    chosen: Format = form or (BY_SUFFIX.get(out.suffix.lower()) if out else "csv")  # type: ignore[assignment]
    if not chosen or (out and out.is_dir() and chosen not in ENDINGS):
        raise ZooError(f"Name a .csv, .json or .jsonl file in place of {out}, or give the format raven or audacity.")
    if out and _is_folder(out, chosen):
        if out.is_file() or out.suffix.lower() in BY_SUFFIX or not all(isinstance(one, Segment) for one in sources):
            raise ZooError(f"The format {chosen} goes to a .txt file, or for audio files to a folder, and not {out}.")
        return chosen
    if chosen == "audacity" and len(sources) > 1:
        raise ZooError("An Audacity label file is of one recording. For several, give a folder to write to.")
    return chosen


def _names(paths: Sequence[Path], root: Path, form: Format) -> list[Path]:
    """Each recording's file, at the place that the recording has below `root`."""
    stems = Counter(str(path.with_suffix("")).casefold() for path in set(paths))
    names = (path.name if stems[str(path.with_suffix("")).casefold()] > 1 else path.stem for path in paths)
    return [path.relative_to(root).with_name(name + ENDINGS[form]) for path, name in zip(paths, names, strict=True)]


class Destination:
    """The file, or the folder of files, that a detection writes. It is settled before any audio is read."""

    def __init__(self, out: Path, form: Format, sources: Sequence[Source], model: str) -> None:
        self._out, self._form, self._sources, self._outputs = out, form, sources, Outputs()
        self._keys = [audio_key(source, model) for source in sources]
        self._files = self._in_folder() if _is_folder(out, form) else None
        if self._files is None:
            self._outputs.check(out, self._keys)

    def _is_taken(self, file: Path, key: str) -> bool:
        return bool(key) and file.exists() and not self._outputs.was_written_from(file, [key])

    def _in_folder(self) -> list[Path]:
        """Where another card's or model's files have the same names, these go into a folder of their own."""
        paths, out = [Path(os.path.abspath(str(one))) for one in self._sources], self._out.absolute()  # noqa: PTH100
        is_beside = all(path.is_relative_to(out) for path in paths)
        root = out if is_beside else Path(os.path.commonpath([path.parent for path in paths]))
        names, card = _names(paths, root, self._form), root.name or "audio"
        for folder in chain(["", card], (f"{card}-{number}" for number in count(2))):
            files = [self._out / folder / name for name in names]
            if not ((self._out / folder).is_file() or any(map(self._is_taken, files, self._keys))):
                break
        if folder:
            say(f"{self._out} holds other files of the same names, so these go to {self._out / folder}.")
        return files

    def write(self, recordings: Sequence[Findings], highest_hz: float) -> None:
        """A table that has been corrected stays as it is, and so does all else if no recording could be read."""
        read = [place for place, findings in enumerate(recordings) if not findings.error]
        if self._files is None:
            if read:
                text = "".join(as_text(self._sources, recordings, self._form, highest_hz))
                with self._outputs.writing(self._out, [self._keys[place] for place in read]) as draft:
                    write_text(draft, text)
            return
        edited = []
        for place in read:
            file, inputs = self._files[place], [self._keys[place]]
            if self._outputs.obstacle(file, inputs):
                edited.append(file)
                continue
            text = "".join(as_text([self._sources[place]], [recordings[place]], self._form, highest_hz))
            with self._outputs.writing(file, inputs) as draft:
                write_text(draft, text)
        for warning in finding("Files that have been edited, and are left as they are", edited):
            warn(warning)
