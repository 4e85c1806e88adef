"""`suggest`: what to label next."""

import codecs
import heapq
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from zoo.audio.decode import blocks
from zoo.audio.listing import expanded
from zoo.audio.sources import Samples, Segment
from zoo.errors import AudioError, ZooError
from zoo.inference.backend import Vector
from zoo.inference.candidates import CANDIDATES, Candidate
from zoo.inference.loading import load_model
from zoo.inference.model import Model, is_several
from zoo.parallel import cores, thread_map
from zoo.progress import progress, silenced, warn
from zoo.runner.lineage import search_limits, searchable_clips
from zoo.store.atomic import write_text
from zoo.store.digest import file_digest
from zoo.store.outputs import Outputs, audio_key, model_key
from zoo.store.overlap import identity_of, shared_audio
from zoo.store.text import as_csv
from zoo.store.training_clips import Identity, TrainingClip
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


def _is_labelled(learnt: Sequence[TrainingClip]) -> Callable[[Candidate], bool]:
    """Whether a candidate is time of a file that has been `learnt` from."""
    spans, digest_of = defaultdict(list), cache(file_digest)
    for clip in learnt:
        spans[clip.identity.file].append((clip.start, clip.end))

    def is_labelled(one: Candidate) -> bool:
        start, end = one.span or (0, np.inf)
        return bool(spans) and any(a < end and start < b for a, b in spans.get(digest_of(one.source.path), ()))

    return is_labelled


def _identity(one: Candidate) -> Identity:
    start, end = one.reviewed or one.span or (None, None)
    decoded = list(blocks(replace(one.source, start=start, end=end)))
    return identity_of(Samples(np.concatenate([block.wave for block in decoded]), decoded[0].rate))


def _without_copies(candidates: list[Candidate], learnt: Sequence[TrainingClip]) -> list[Candidate]:
    """Less those that were `learnt` from another file. Another stretch of the same file is new."""
    identities, digest_of = list(thread_map(_identity, candidates, cores())), cache(file_digest)
    copies = shared_audio(identities, [clip.identity for clip in learnt])
    return [
        one
        for one, rows in zip(candidates, copies, strict=True)
        if all(learnt[row].identity.file == digest_of(one.source.path) for row in rows)
    ]


def _picked(pool: list[Candidate], count: int, learnt: Sequence[TrainingClip]) -> list[Candidate]:
    """All of the pool is searched for copies only if some of the picks are."""

    def pick(among: list[Candidate]) -> list[Candidate]:
        embeddings, doubts = np.array([one.embedding for one in among]), np.array([one.doubt for one in among])
        return [among[row] for row in covering(embeddings, doubts, count)] if among else []

    picks = pick(pool)
    has_copies = bool(learnt) and len(_without_copies(picks, learnt)) < len(picks)
    return pick(_without_copies(pool, learnt)) if has_copies else picks


def _learnt(model: Model) -> list[TrainingClip]:
    if (learnt := searchable_clips(model.config, model.origin)) is None and model.config.about:
        warn("The model's run folder is not at hand, so clips that it was trained on may be picked.")
    for warning in search_limits(learnt or []):
        warn(warning)
    return learnt or []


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
    write_text(out, text if text.isascii() else codecs.BOM_UTF8.decode() + text)  # Excel garbles it without.


def suggest(
    model: str | os.PathLike[str] | Model,
    audio: Any,
    count: int = 50,
    *,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Suggestions:
    """`count` clips or stretches of `audio`, which is files and folders, that the model would learn most from.

    `out` is a CSV file. With its `label` column filled in, it is data for `run`, as is `to_dataframe()` without it.
    """
    table = None if out is None else Path(out)
    if not 1 <= count <= MAX_COUNT:
        raise ZooError(f"The count is from 1 to {MAX_COUNT:,}, not {count:,}.")
    if table and table.suffix.lower() != ".csv":
        raise ZooError(f"Name a .csv file in place of {table}.")
    if hasattr(audio, "columns") or str(audio).lower().endswith((".csv", ".tsv", ".xlsx")):
        raise ZooError("Suggestions come from audio files and folders, not from a table. Give its column of paths.")
    with silenced(quiet):
        paths = expanded([os.fspath(one) for one in (audio if is_several(audio) else [audio])], warn)
        loaded, picks = model if isinstance(model, Model) else load_model(model), Suggestions()
        sources = [
            Segment(Path(path), channel=loaded.channel) for path in {os.path.realpath(p): p for p in paths}.values()
        ]
        inputs = [audio_key(source, model_key(loaded.origin, loaded.name)) for source in sources] if table else []
        if table:
            Outputs().check(table, inputs)
        learnt = _learnt(loaded)
        picks.errors, is_labelled = [], _is_labelled(learnt)

        def usable(found: Iterable[Candidate | AudioError]) -> Iterator[Candidate]:
            for one in found:
                if isinstance(one, AudioError):
                    picks.errors.append(str(one))
                elif not is_labelled(one):
                    yield one

        with progress("Scoring", len(sources)) as advance:
            found = usable(CANDIDATES[loaded.config.task](loaded, sources, advance))
            pool = heapq.nlargest(max(LEAST_COMPARED, 2 * count), found, key=lambda one: one.doubt)
        if not (chosen := _picked(pool, count, learnt)):
            raise ZooError(
                " ".join(["None of that audio is new, readable and has a sound to label.", *picks.errors[:3]])
            )
        if len(chosen) < count:
            warn(f"There are only {len(chosen):,} clips or stretches to pick from.")
        picks += [_row(one, table.parent if table else Path()) for one in chosen]
    if table:
        with Outputs().writing(table, inputs) as draft:
            _write(picks, draft)
    return picks
