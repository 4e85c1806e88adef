"""`suggest`: what to label next."""

import codecs
import heapq
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from zoo.audio.listing import expanded
from zoo.audio.sources import Segment
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import Vector
from zoo.inference.candidates import CANDIDATES, Candidate
from zoo.inference.loading import load_model
from zoo.inference.model import Model, is_several
from zoo.progress import progress, silenced, warn
from zoo.store.atomic import write_text
from zoo.store.digest import file_digest
from zoo.store.text import as_csv
from zoo.store.training_clips import training_clips
from zoo.tabular import Tabular, as_rows

MAX_COUNT, LEAST_COMPARED = 5000, 3000
WIDTH, POWER = 0.5, 3  # How far a pick covers others, in cosine distance, and how steeply doubt counts.


class Suggestions(list[dict[str, Any]], Tabular):
    """The table's rows, the most useful first. `errors` has a message for each file that could not be read."""

    errors: list[str]

    def records(self) -> list[dict[str, Any]]:
        return self


def covering(embeddings: Vector, doubts: Vector, count: int) -> list[int]:
    """Picks, one at a time, whichever adds most to the doubt that the picks cover by being near to it.

    This is greedy facility location. A pick is typical of a part of the audio that the model is unsure of, and its like
    are then worth little.
    """
    x = (embeddings - embeddings.mean(axis=0)) / (embeddings.std(axis=0) + 0.1 * embeddings.std() + 1e-12)
    x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-12
    nearness, covered, picks = np.exp((x @ x.T - 1) / WIDTH), np.zeros(len(x), np.float32), list[int]()
    weights = doubts.astype(np.float32) ** POWER + 1e-6
    # A candidate's gain only falls as others are picked, so few need computing again.
    heapq.heapify(queue := [(-gain, row) for row, gain in enumerate((nearness @ weights).tolist())])
    while queue and len(picks) < count:
        row = heapq.heappop(queue)[1]
        gain = float(np.maximum(nearness[row] - covered, 0) @ weights)
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, row))
        else:
            picks.append(row)
            np.maximum(covered, nearness[row], out=covered)
    return picks


def _is_labelled(model: Model) -> Callable[[Candidate], bool]:
    """Whether the model's run, if that is at hand, has already learnt from a candidate."""
    spans, digest_of = defaultdict(list), cache(file_digest)
    if (learnt := training_clips(model.config, model.origin)) is None and model.config.about:
        warn("The model's run folder is not at hand, so clips that it was trained on may be picked.")
    for clip in learnt or ():
        spans[clip.identity.file].append((clip.start, clip.end))

    def is_labelled(one: Candidate) -> bool:
        start, end = one.span or (0, np.inf)
        return bool(spans) and any(a < end and start < b for a, b in spans.get(digest_of(one.source.path), ()))

    return is_labelled


def _row(one: Candidate, folder: Path) -> dict[str, Any]:
    path = Path(os.path.relpath(one.source.path.parent.resolve(), folder.resolve()), one.source.path.name).as_posix()
    start, end = one.span or (None, None)
    reviewed = dict(zip(("reviewed_from", "reviewed_to"), one.reviewed or (), strict=False))
    path = f"./{path}" if path.lstrip()[0] in "=+-@" else path  # A spreadsheet would take it for a formula.
    return {
        "path": path,
        "start": start,
        "end": end,
        "label": None,
        "predicted": one.predicted,
        "score": one.score,
    } | reviewed


def _write(rows: list[dict[str, Any]], out: Path) -> None:
    """Where some rows have times, all have a start, or a half-filled table would read as one of events."""
    if any(row["start"] is not None for row in rows):
        rows = [row | {"start": row["start"] or 0} for row in rows]
    text = as_csv(as_rows(rows))
    write_text(out, codecs.BOM_UTF8.decode() * (not text.isascii()) + text)  # Excel garbles it without.


def suggest(
    model: str | os.PathLike[str] | Model,
    audio: Any,
    count: int = 50,
    *,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Suggestions:
    """`count` clips or stretches of `audio`, which is files and folders, that the model would learn most from.

    `out` is a new CSV file. With its `label` column filled in, it is data for `run`, as is `to_dataframe()` without it.
    """
    table = None if out is None else Path(out)
    if not 1 <= count <= MAX_COUNT:
        raise ZooError(f"The count is from 1 to {MAX_COUNT:,}, not {count:,}.")
    if table and (table.suffix.lower() != ".csv" or table.exists()):
        raise ZooError(f"Name a new .csv file in place of {table}. One that exists may hold your labels.")
    if hasattr(audio, "columns") or str(audio).lower().endswith((".csv", ".tsv", ".xlsx")):
        raise ZooError("Suggestions come from audio files and folders, not from a table. Give its column of paths.")
    with silenced(quiet):
        paths = expanded([os.fspath(one) for one in (audio if is_several(audio) else [audio])], warn)
        loaded, picks = model if isinstance(model, Model) else load_model(model), Suggestions()
        sources = [
            Segment(Path(path), channel=loaded.channel) for path in {os.path.realpath(p): p for p in paths}.values()
        ]
        picks.errors, is_labelled = [], _is_labelled(loaded)

        def usable(found: Iterable[Candidate | AudioError]) -> Iterator[Candidate]:
            for one in found:
                if isinstance(one, AudioError):
                    picks.errors.append(str(one))
                elif not is_labelled(one):
                    yield one

        with progress("Scoring", len(sources)) as advance:
            found = usable(CANDIDATES[loaded.config.task](loaded, sources, advance))
            pool = heapq.nlargest(max(LEAST_COMPARED, 2 * count), found, key=lambda one: one.doubt)
        if not pool:
            raise ZooError(
                " ".join(["None of that audio is new, readable and has a sound to label.", *picks.errors[:3]])
            )
        if len(pool) < count:
            warn(f"There are only {len(pool):,} clips or stretches to pick from.")
        chosen = covering(np.stack([one.embedding for one in pool]), np.array([one.doubt for one in pool]), count)
        picks += [_row(pool[row], table.parent if table else Path()) for row in chosen]
    if table:
        _write(picks, table)
    return picks
