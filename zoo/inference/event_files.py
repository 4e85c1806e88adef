"""Events as CSV, JSON, Raven's selection tables and Audacity's label tracks."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args

from zoo.audio.listing import is_audio
from zoo.audio.sources import Segment, Source
from zoo.errors import ZooError, suggest
from zoo.inference.events import Findings
from zoo.store.atomic import write_text
from zoo.store.text import as_csv

Format = Literal["csv", "json", "jsonl", "raven", "audacity"]
BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".json": "json", ".jsonl": "jsonl"}
# Such names are not taken for a recording's own labels by `zoo run`, so they replace none either.
ENDINGS = {"raven": ".detections.selections.txt", "audacity": ".detections.txt"}
CSV_COLUMNS = "path", "start", "end", "label", "score"
RAVEN_COLUMNS = "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"
RAVEN_HEADER = as_csv([[*RAVEN_COLUMNS, "Begin Path", "File Offset (s)", "Annotation", "Score"]], "\t")
OPENINGS = {"csv": as_csv([CSV_COLUMNS]), "raven": RAVEN_HEADER, "json": "[", "jsonl": '{"path"'}


def _records(findings: Findings) -> list[dict[str, object]]:
    return [{"path": findings.path, "error": findings.error}] if findings.error else list(map(asdict, findings.events))


def _raven(recordings: Iterable[Findings], highest_hz: float) -> Iterator[str]:
    """Over several files the times run on, as in Raven's own tables."""
    number, before = 0, 0.0
    yield RAVEN_HEADER
    for path, events, seconds, _ in recordings:
        for event in events:
            times = (round(before + time, 6) for time in (event.start_s, event.end_s))
            place = os.path.abspath(path) if path else "", event.start_s  # noqa: PTH100 (links stay as named)
            number += 1
            row = number, "Spectrogram 1", 1, *times, 0.0, highest_hz, *place, event.label, event.score
            yield as_csv([row], "\t")
        before += seconds


def as_text(recordings: Iterable[Findings], form: Format, highest_hz: float) -> Iterator[str]:
    """Piece by piece, as the recordings come."""
    if form == "raven":
        yield from _raven(recordings, highest_hz)
    elif form == "json":
        yield json.dumps([record for one in recordings for record in _records(one)], indent=1) + "\n"
    elif form == "jsonl":
        yield from (json.dumps(record) + "\n" for one in recordings for record in _records(one))
    elif form == "csv":
        yield OPENINGS["csv"]
        yield from (as_csv(vars(event).values() for event in one.events) for one in recordings)
    else:
        events = (event for one in recordings for event in one.events)
        yield from (f"{e.start_s:.6f}\t{e.end_s:.6f}\t{' '.join(e.label.split())}\n" for e in events)


def _is_folder(out: Path, form: Format) -> bool:
    return form in ENDINGS and (out.is_dir() or out.suffix.lower() not in (".txt", ".tsv"))


def check_destination(out: Path | None, form: str | None, sources: Sequence[Source]) -> Format:
    """The format, if it and `out` suit each other and the sources, and no file of another kind would be lost."""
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
    if out and out.is_file():
        with out.open("rb") as file:
            opening = file.read(1000).decode(errors="replace")
        own_labels = chosen == "audacity" and any(out.resolve().stem == Path(str(one)).stem for one in sources)
        if is_audio(out) or (opening and (own_labels or not opening.startswith(OPENINGS.get(chosen, "")))):
            raise ZooError(f"{out} may hold your own labels or other data. Remove it, or name another file.")
    return chosen


def write_events(recordings: Sequence[Findings], out: Path, form: Format, highest_hz: float) -> None:
    """In a folder, each recording gets a file at the place that it has below the others' common folder."""
    if not _is_folder(out, form):
        write_text(out, "".join(as_text(recordings, form, highest_hz)))
        return
    paths = [Path(os.path.abspath(one.path or "")) for one in recordings]  # noqa: PTH100 (links stay as named)
    root = out.absolute() if all(path.is_relative_to(out.absolute()) for path in paths) else None
    root = root or Path(os.path.commonpath([path.parent for path in paths]))
    stems = Counter(str(path.with_suffix("")).casefold() for path in set(paths))
    for path, findings in zip(paths, recordings, strict=True):
        name = path.name if stems[str(path.with_suffix("")).casefold()] > 1 else path.stem
        if not findings.error:
            file = out / path.relative_to(root).with_name(name + ENDINGS[form])
            write_text(file, "".join(as_text([findings], form, highest_hz)))
