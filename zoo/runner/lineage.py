"""The clips that a model has learnt from, and where they turn up again among test clips."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.audit.corpus import Corpus
from zoo.data.audit.probe import AudioInfo
from zoo.data.audit.scan import Scan
from zoo.data.clips import Clip, Dataset
from zoo.data.identity import joined_spans
from zoo.data.sources import OF_SOURCE
from zoo.data.splits import Protocol, Rows
from zoo.errors import Finding, ZooError, examples, finding
from zoo.registry import datasets
from zoo.report.results import read_results
from zoo.store.card import training_data
from zoo.store.overlap import shared_audio, unsearchable
from zoo.store.saved import ModelConfig, read_config, saved_weights
from zoo.store.training_clips import NO_PEAKS, Identity, TrainingClip, training_clips

# Their groups are known, so a run spares itself the fingerprints. They are taken when a search needs them.
BENCHMARKS = "esc10", "esc50", "urbansound8k", "emodb"
RUN_NOT_AT_HAND = Finding(
    "The saved model's run is not at hand. If it was fine-tuned on these clips, they score too high."
)


def _group(clip: Clip) -> str:
    return (clip.group or "").rpartition(OF_SOURCE)[2]


def _entries(clip: Clip, identity: Identity, tuned: bool) -> list[TrainingClip]:
    """One for each stretch that was learnt from. The first has the fingerprint."""
    spans = joined_spans(clip.reviewed or [(clip.start or 0, clip.end or np.inf)])
    identities = [identity] + [identity._replace(peaks=NO_PEAKS)] * (len(spans) - 1)
    return [TrainingClip(own, _group(clip), *span, tuned) for own, span in zip(identities, spans, strict=True)]


def learnt_from(corpus: Corpus, protocol: Protocol, tuned: bool) -> list[TrainingClip]:
    """By the model that a run saves."""
    fold, clips = protocol.folds[0], corpus.dataset.clips
    rows = range(len(clips)) if len(protocol.folds) > 1 else [*fold.train, *fold.validation]
    return [entry for row in rows for entry in _entries(clips[row], corpus.audio_info[row].identity, tuned)]


def _fingerprinted(dataset: Dataset) -> list[Identity]:
    results = Scan(replace(dataset, curated=False)).results()
    return [info.identity if isinstance(info, AudioInfo) else Identity("") for info in results]


def _local_benchmark(config: ModelConfig, origin: Path | None) -> Dataset | None:
    """The built-in dataset that a model was trained on, if it needs no download."""
    name = training_data(config.about).dataset
    if name == "demo":
        return datasets.create({"name": name})
    paths: list[str | None] = []
    for folder in origin.resolve().parents[:2] if origin else ():
        with suppress(ZooError):
            paths += [run.data_root for run in read_results(folder).entries()[:1]]
    for path in [*paths, None] if name in BENCHMARKS else ():
        with suppress(ZooError):
            return datasets.create({"name": name, "path": path}, False)
    return None


def searchable_clips(
    config: ModelConfig, origin: Path | None, tested: Dataset | None = None
) -> list[TrainingClip] | None:
    """What a model learnt from, or None if that cannot be known. Within one benchmark, digests suffice."""
    learnt = training_clips(config, origin)
    data = training_data(config.about)
    is_same = tested is not None and tested.curated and tested.name == data.dataset
    if is_same or (learnt and any(len(one.identity.peaks) for one in learnt)):
        return learnt
    if learnt is None and not data.fitted_on_all:
        return None
    if (dataset := _local_benchmark(config, origin)) is None:
        return learnt
    identities = _fingerprinted(dataset)
    if learnt is None:
        return list(map(TrainingClip, identities))
    by_digest = {identity.digest: identity for identity in identities}
    return [one._replace(identity=by_digest.get(one.identity.digest, one.identity)) for one in learnt]


def search_limits(learnt: Sequence[TrainingClip]) -> list[Finding]:
    """A warning if altered copies of some of the clips would go unnoticed."""
    identities = list({one.identity.digest: one.identity for one in reversed(learnt)}.values())
    if not (count := len(unsearchable(identities))):
        return []
    summary = (
        f"{count:,} of the model's {len(identities):,} training clips have no fingerprint, so converted or trimmed "
        "copies of those cannot be searched for."
    )
    return [Finding(summary)]


def seen_before(corpus: Corpus, rows: Rows, learnt: Sequence[TrainingClip]) -> Rows:
    """Those of the `rows` whose audio, recording or group has been `learnt` from."""
    dataset, identities = corpus.dataset, [info.identity for info in corpus.audio_info]
    if dataset.curated and any(len(one.identity.peaks) for one in learnt):
        identities = _fingerprinted(dataset)
    copies = shared_audio([identities[row] for row in rows], [one.identity for one in learnt])
    groups = set() if dataset.separate_groups else {one.group for one in learnt} - {""}
    return rows[[bool(found) or _group(dataset.clips[row]) in groups for row, found in zip(rows, copies, strict=True)]]


def warm_start(backbone: Mapping[str, Any], corpus: Corpus, protocol: Protocol) -> tuple[Protocol, list[TrainingClip]]:
    """For saved models' backbones: the protocol with any leak through them, and the clips that they were tuned on."""
    warnings, tuned = list[Finding](), list[TrainingClip]()
    for folder in dict.fromkeys(filter(None, map(saved_weights, backbone.get("of", [backbone])))):
        config = read_config(folder)
        lost = [label for label in config.labels if label not in corpus.dataset.labels]
        kind = "Classes of the saved model that the new one will not know, unless their data is listed too"
        warnings += finding(kind, lost)
        if (learnt := training_clips(config, folder)) is None:
            warnings.append(RUN_NOT_AT_HAND)
        elif any(one.tuned for one in learnt):
            tuned += [one for one in searchable_clips(config, folder, corpus.dataset) or () if one.tuned]
    tested, leak = protocol.tested, protocol.leak
    if tuned and len(seen := seen_before(corpus, tested, tuned)):
        leak = max(leak, len(seen) / len(tested))
        summary = (
            f"The saved backbone was fine-tuned on {len(seen):,} of the {len(tested):,} test clips or their groups, so "
            f"the scores are too high. Give the data a test part of new clips."
        )
        warnings.insert(0, Finding(summary, examples([corpus.dataset.clips[row] for row in seen], 3)))
    if not warnings:
        return protocol, tuned
    return replace(protocol, leak=leak, warnings=[*protocol.warnings, *dict.fromkeys(warnings)]), tuned
