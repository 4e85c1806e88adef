"""Which results can be compared, and how each stands to the best of those."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.evaluation.held_out import HeldOut
from zoo.evaluation.uncertainty import exceeds_seed_noise, intervals, largest_gap, leads_in_every_group, p_against_first
from zoo.report.entries import (
    SMALL_GAP,
    TIE,
    UNDECIDED,
    WORSE,
    WORSE_HERE,
    ClipDigests,
    Entry,
    Failure,
    failed,
    finished,
)
from zoo.report.results import Results, read_held_out, read_results
from zoo.store.digest import digest

SIGNIFICANT = 0.05
Numbers = NDArray[np.intp]


def _merit(run: Entry) -> tuple[float, ...]:
    return run.leak > 0, -(run.score or 0), -(run.metrics["auc"] or 0)


def _partition(values: NDArray[np.generic]) -> Numbers:
    """Equal for arrays that put the same clips together, whatever they call the parts."""
    _, first, member = np.unique(values, return_index=True, return_inverse=True)
    return first[member]


def _joined(groupings: Sequence[Numbers]) -> Numbers:
    """Clips that any of the `groupings` puts together."""
    firsts = list(map(_partition, groupings))
    if all(np.array_equal(own, firsts[0]) for own in firsts):
        return firsts[0]
    from scipy.sparse import coo_array, csgraph

    clips, partners = len(firsts[0]), np.concatenate(firsts)
    links = coo_array((np.ones(len(partners)), (np.arange(len(partners)) % clips, partners)), (clips, clips))
    return _partition(csgraph.connected_components(links, directed=False)[1])


def _same_folds(one: HeldOut, other: HeldOut) -> bool:
    return np.array_equal(_partition(one.folds), _partition(other.folds))


def _share_leaks(runs: Sequence[Entry], held_out: Mapping[str, HeldOut]) -> None:
    """A leak belongs to the clips and folds, so what one of the `runs` on these clips knows holds for the others."""
    trained = [run for run in runs if not run.model]
    knowing = [(other, 0 if other.inherited else other.leak) for other in trained]
    for run in (run for run in trained if not run.leak):
        held = held_out[run.id]
        for other, leak in knowing:
            theirs = held_out[other.id]
            if len({run.trained_on, other.trained_on} - {None}) > 1 or not _same_folds(held, theirs):
                crossing = theirs.groups[held.folds != held.folds[_partition(theirs.groups)]]
                leak = float(np.isin(theirs.groups, crossing).mean()) if other.groups == "given" else 0
            if leak > run.leak:
                run.leak = leak
                informer = other.id
        if run.leak:
            run.warnings = [
                f"This split leaks, so its scores are too high: by the groups that {informer} has for the same clips, "
                f"{run.leak:.1%} of the test clips have a relative in training.",
                *run.warnings,
            ]


def _comparable(one: Entry, other: Entry, held_out: Mapping[str, HeldOut]) -> bool:
    """A finished model has no folds. An honest score is never set against one that leaks."""
    folds_agree = bool(one.model or other.model) or _same_folds(held_out[one.id], held_out[other.id])
    return folds_agree and bool(one.leak) == bool(other.leak) and one.ranked_by == other.ranked_by


def _may_be_the_seed(best: Entry, other: Entry) -> bool:
    """Whether the luck of training could explain the gap between them."""
    is_same_recipe = best.settings and (best.settings, best.trained_on) == (other.settings, other.trained_on)
    scores = ([seed.metrics[run.ranked_by] or 0 for seed in run.seeds] for run in (best, other))
    return bool(is_same_recipe) or not exceeds_seed_noise(*scores)


def _verdicts(peers: Sequence[Entry], each: Sequence[HeldOut], p_values: Sequence[float]) -> Iterator[str]:
    """A few groups cannot speak for others, however large the gap. Their clips can still speak for those groups."""
    by_clip = cache(lambda: p_against_first([replace(held, groups=np.arange(len(held.groups))) for held in each]))
    yield "best"
    for index in range(1, len(peers)):
        is_steady = not _may_be_the_seed(peers[0], peers[index])
        if is_steady and p_values[index] < SIGNIFICANT:
            yield WORSE
        elif largest_gap(each[0], each[index]) < SMALL_GAP:
            yield TIE
        elif is_steady and leads_in_every_group(each[0], each[index]) and by_clip()[index] < SIGNIFICANT:
            yield WORSE_HERE
        else:
            yield UNDECIDED


def _judge(peers: Sequence[Entry], held_out: Mapping[str, HeldOut]) -> None:
    """Sets each one's verdict against the first, over the groups that any of them was given, or else inferred."""
    own = [held_out[run.id] for run in peers]
    given = [held for run, held in zip(peers, own, strict=True) if run.groups == "given"]
    groups = _joined([held.groups for held in given or own])
    each = [replace(held, groups=groups) for held in own]
    p_values = p_against_first(each) if len(peers) > 1 else [1.0]
    judged = zip(peers, own, each, p_values, _verdicts(peers, each, p_values), strict=True)
    for rank, (run, before, held, p, verdict) in enumerate(judged, start=1):
        run.rank = rank
        run.p_vs_best = None if rank == 1 else p
        run.verdict = verdict
        run.covers_seeds = rank == 1 or not (run.rests_on_one_seed or peers[0].rests_on_one_seed)
        if not np.array_equal(_partition(before.groups), groups):
            run.intervals = intervals(held)


def ranked(entries: Sequence[Entry | Failure], held_out: Mapping[str, HeldOut]) -> list[Entry | Failure]:
    """Runs in order, each compared with the best on the same clips. Leaking and failed ones come last."""
    runs = finished(entries)
    in_order, on_same_clips = dict(held_out), defaultdict[str, list[Entry]](list)
    for run in runs if held_out else ():
        held = held_out[run.id]
        keys = held.keys()
        run.tested_on = ClipDigests(audio=digest(sorted(held.digests.tolist())), labels=digest(sorted(keys.tolist())))
        on_same_clips[run.tested_on.labels].append(run)
        if len(runs) > 1:  # Another table may list the clips in another order.
            in_order[run.id] = held.where(np.argsort(keys, kind="stable"))
    comparisons: list[list[Entry]] = []
    for same in on_same_clips.values():
        _share_leaks(same, in_order)
        own: list[list[Entry]] = []
        for run in sorted(same, key=_merit):
            peers = next((c for c in own if all(_comparable(run, other, in_order) for other in c)), None)
            if peers:
                peers.append(run)
            else:
                own.append([run])
        comparisons += own
    for number, peers in enumerate(sorted(comparisons, key=lambda peers: _merit(peers[0])), start=1):
        _judge(peers, in_order)
        for run in peers:
            run.comparison = number
    return [*sorted(runs, key=lambda run: (run.comparison, _merit(run))), *failed(entries)]


def _had_audio(folder: Path) -> bool:
    """Release 0.2.0 did not record the setting, which its page shows."""
    return (page := folder / "report.html").exists() and b'src="data:audio' in page.read_bytes()


def compare(folders: Sequence[Path]) -> tuple[Results, dict[str, HeldOut]]:
    """Several runs as one ranking. Each id starts with enough of its folder's path to tell it apart."""
    places = {folder.resolve(): folder for folder in folders}
    runs, held_out = [], {}
    for place, folder in places.items():
        common = os.path.commonpath([other.parent for other in places if other.name == place.name])
        prefix = "" if len(places) == 1 else f"{place.relative_to(common).as_posix()}/"
        for run in read_results(folder).entries():
            if isinstance(run, Entry):
                held = held_out[prefix + run.id] = read_held_out(folder, run)
                run.metrics.setdefault(held.ranked_by, None)
                run.ranked_by = held.ranked_by
                run.baseline = held.baseline
                if run.audio is None:
                    run.audio = _had_audio(folder)
            run.id = prefix + run.id
            runs.append(run)
    return Results.of(folders[0], ranked(runs, held_out)), held_out
