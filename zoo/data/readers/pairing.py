"""Which recording a label file is named after."""

import re
from collections import defaultdict
from pathlib import Path

from zoo.audio.listing import AUDIO_SUFFIXES
from zoo.data.readers.locate import TABLE_FOLDER, comparable

SUFFIXES = (".txt", ".tsv", ".csv", ".ann", ".lab", ".textgrid")
# What may follow the recording's name, as in "rec.Table.1.selections.txt" and "rec.wav_labels.txt".
ENDING = re.compile(
    r"[\W_]+(table\W?\d*|selections?|labels?( ?track)?|annotations?|events?|audacity|raven|detections|birdnet|results)$"
    rf"|({'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})$"
)


def _folders(file: Path, root: Path) -> set[str]:
    return set(map(comparable, file.parent.parts[len(root.parts) :]))


def _preferred(file: Path, recordings: list[Path]) -> list[Path]:
    """Of rec.wav and rec.flac, the one that rec.wav.txt names."""
    return [own for own in recordings[:10] if file.name.startswith(own.name)] or recordings


def recordings_of(files: list[Path], audio: list[Path], root: Path) -> dict[Path, list[Path]]:
    """For each file that is named after any, the recordings of that name: those beside it, or else elsewhere.

    Sites often have recordings of one name. So a label file's folders, where the audio has such folders too, must all
    be its recording's, and where label files lie beside their recordings only a folder such as `labels` may differ.
    """
    by_place, by_folder = defaultdict(list), defaultdict(list)
    for recording in audio:
        stem = comparable(recording.stem)
        by_place[stem, recording.parent].append(recording)
        for folder in ("", *_folders(recording, root)):
            by_folder[stem, folder].append(recording)
    stems, audio_folders = {stem for stem, _ in by_place}, {folder for _, folder in by_folder}
    beside, elsewhere = {}, {}
    for file in (file for file in files if file.suffix.lower() in SUFFIXES):
        stem = comparable(file.stem)
        while stem not in stems and ENDING.search(stem):
            stem = ENDING.sub("", stem)
        if (stem, file.parent) in by_place:
            beside[file] = _preferred(file, by_place[stem, file.parent])
        elif stem in stems:
            elsewhere[file] = stem
    found, closest = {}, dict[Path, int]()  # By each recording, and by the folder above a label file's.
    for file, stem in elsewhere.items():
        folders = _folders(file, root)
        if beside and not any(map(TABLE_FOLDER.fullmatch, folders)):
            continue
        shared = folders & audio_folders
        fewest = min((by_folder.get((stem, folder), []) for folder in ("", *shared)), key=len)
        if fitting := [own for own in fewest if shared <= _folders(own, root)] if shared else fewest:
            found[file] = _preferred(file, fitting), len(shared)
            for place in (fitting[0], file.parent.parent):
                closest[place] = max(closest.get(place, 0), len(shared))
    return beside | {
        file: own
        for file, (own, shared) in found.items()
        if shared >= max(closest.get(own[0], 0), closest[file.parent.parent])
    }
