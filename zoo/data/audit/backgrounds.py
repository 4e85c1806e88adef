"""The recordings that `background` adds to clips, and which of them a split allows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.audio.listing import list_folder, unused
from zoo.data.audit.corpus import Corpus
from zoo.data.audit.probe import AudioInfo
from zoo.data.audit.scan import Scan
from zoo.data.clips import Clip, Dataset
from zoo.data.readers.folders import with_splits
from zoo.data.splits import Rows
from zoo.errors import Finding, ZooError, examples, finding
from zoo.store.overlap import shared_audio
from zoo.store.training_clips import Identity


@dataclass(frozen=True)
class Recording:
    """`groups` are those of the corpus that it shares audio with."""

    clip: Clip
    seconds: float
    identity: Identity
    groups: frozenset[int]


@dataclass
class Backgrounds:
    folder: Path
    recordings: list[Recording]
    faults: list[Finding]

    @property
    def warnings(self) -> list[Finding]:
        related = [one.clip for one in self.recordings if one.groups or one.clip.split not in (None, "train")]
        return self.faults + finding("Backgrounds that are used only where the split puts them in training", related)

    def for_training(self, examples: Corpus, train: Rows) -> list[Recording]:
        """None that is related to a held-out clip, or lies in a folder such as `test` or a held-out fold's."""
        held_out = np.setdiff1d(np.arange(len(examples.audio_info)), train)
        groups, folds = (
            set(examples.group_ids[held_out].tolist()),
            {examples.dataset.clips[row].fold for row in held_out},
        )
        allowed = [
            one
            for one in self.recordings
            if not one.groups & groups and one.clip.split in (None, "train") and one.clip.fold not in folds - {None}
        ]
        if not allowed:
            raise ZooError(f"All the audio in {self.folder} is held out by the split, so none can be a background.")
        return allowed

    def for_testing(self) -> list[Recording]:
        """Those in a folder such as `test`, if there are any, and none of the very clips that are tested."""
        unrelated = [one for one in self.recordings if not one.groups]
        if not unrelated:
            raise ZooError(f"All the audio in {self.folder} is among the test clips, so none can be a background.")
        return [one for one in unrelated if one.clip.split == "test"] or unrelated

    def files(self, recordings: list[Recording]) -> list[tuple[Path, float]]:
        return [(self.folder / one.clip.path, one.seconds) for one in recordings]


def audit_backgrounds(folder: Path, corpus: Corpus) -> Backgrounds:
    listing = list_folder(folder)
    if not listing.audio:
        raise ZooError(f"augment.background.path: {folder} is not a folder with audio files.")
    clips = with_splits([Clip(file.relative_to(folder).as_posix(), ()) for file in listing.audio])[0]
    scanned = Scan(Dataset("backgrounds", folder, clips, task="detect")).results()
    if faults := [f"{clip}: {info}" for clip, info in zip(clips, scanned, strict=True) if isinstance(info, str)]:
        raise ZooError(f"{folder} has backgrounds that cannot be used ({len(faults):,}): {examples(faults, 20)}.")
    known = {clip: info for clip, info in zip(clips, scanned, strict=True) if isinstance(info, AudioInfo)}
    if not (audible := {clip: info for clip, info in known.items() if not info.silent}):
        raise ZooError(f"The backgrounds in {folder} are all silent.")
    relatives = shared_audio([one.identity for one in audible.values()], [one.identity for one in corpus.audio_info])
    recordings = [
        Recording(clip, info.seconds, info.identity, frozenset(corpus.group_ids[rows].tolist()))
        for (clip, info), rows in zip(audible.items(), relatives, strict=True)
    ]
    warnings = unused(listing.others, folder, "Files among the backgrounds that are not used")
    warnings += finding("Silent backgrounds, which are not used", [clip for clip in known if clip not in audible])
    return Backgrounds(folder, recordings, warnings)
