"""The clips that a model has learnt from, and where they turn up again among test clips."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.data.audit.corpus import Corpus
from zoo.data.groups.overlap import shared_audio
from zoo.data.sources import OF_SOURCE
from zoo.data.splits import Protocol, Rows
from zoo.errors import EXAMPLES, examples, finding
from zoo.store.saved import read_config, saved_weights
from zoo.store.training_clips import TrainingClip, training_clips


def _group(corpus: Corpus, row: int) -> str:
    return (corpus.dataset.clips[row].group or "").rpartition(OF_SOURCE)[2]


def learnt_from(corpus: Corpus, protocol: Protocol, tuned: bool) -> list[TrainingClip]:
    """By the model that a run saves."""
    fold, clips = protocol.folds[0], corpus.dataset.clips
    rows = range(len(clips)) if len(protocol.folds) > 1 else [*fold.train, *fold.validation]
    return [
        TrainingClip(
            corpus.audio_info[row].identity, _group(corpus, row), clips[row].start or 0, clips[row].end or np.inf, tuned
        )
        for row in rows
    ]


def seen_before(corpus: Corpus, rows: Rows, learnt: Sequence[TrainingClip]) -> Rows:
    """Those of the `rows` whose recording or audio has been `learnt` from."""
    relatives = shared_audio([corpus.audio_info[row].identity for row in rows], [one.identity for one in learnt])
    return rows[list(map(bool, relatives))]


def shared_group_names(corpus: Corpus, rows: Rows, learnt: Sequence[TrainingClip]) -> list[str]:
    """Two sets may each have a speaker 1, so this proves no leak."""
    names = sorted({_group(corpus, row) for row in rows} & {one.group for one in learnt} - {""})
    return finding(
        "Groups with the name of one that the model was trained on, which score too high if they are it", names
    )


def warm_start(backbone: Mapping[str, Any], corpus: Corpus, protocol: Protocol) -> tuple[Protocol, list[TrainingClip]]:
    """For a saved model's backbone: the protocol with any leak through it, and the clips that it was tuned on."""
    if not (folder := next(filter(None, map(saved_weights, backbone.get("of", [backbone]))), None)):
        return protocol, []
    config, tested, leak = read_config(folder), protocol.tested, protocol.leak
    lost = [label for label in config.labels if label not in corpus.dataset.labels]
    warnings = finding(
        "Classes of the saved model that the new one will not know, unless their data is listed too", lost
    )
    if (learnt := training_clips(config, folder)) is None:
        warnings.append(
            "The saved model's run is not at hand. If it was fine-tuned on these clips, they score too high."
        )
    tuned = [one for one in learnt or () if one.tuned]
    if len(seen := seen_before(corpus, tested, tuned)):
        leak = max(leak, len(seen) / len(tested))
        warnings.insert(
            0,
            f"The saved backbone was fine-tuned on {len(seen):,} of the {len(tested):,} test clips, so the scores are "
            f"too high. Give the data a test part of new clips.{EXAMPLES}"
            f"{examples([corpus.dataset.clips[row] for row in seen], 3)}.",
        )
    return replace(protocol, leak=leak, warnings=[*protocol.warnings, *warnings]), tuned
