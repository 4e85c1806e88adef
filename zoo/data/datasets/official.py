"""What the public datasets share: finding or fetching a copy, and saying when it is partial."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from zoo.audio.listing import audio_files, is_junk
from zoo.data.clips import Clip, Dataset
from zoo.errors import Finding, ZooError
from zoo.progress import say
from zoo.store.atomic import replacing
from zoo.store.download import Remote, download, unpack
from zoo.store.places import cache_dir, provided
from zoo.store.text import read_text


@dataclass(frozen=True)
class Official:
    """`landmark` is a path that every copy has below its root; `listing` reads the clips from that root."""

    name: str
    remote: Remote
    landmark: str
    listing: Callable[[Path], Iterable[Clip]]
    size: int
    folds: int
    licence: str
    protocol: str = "official {}-fold"
    also_in: str | None = None

    def load(self, path: str | None, may_download: bool = True) -> Dataset:
        folder = Path(path) if path else provided("ZOO_DATA_DIR", self.name)
        folder = folder or provided("ZOO_DATA_DIR", self.also_in or self.name) or self._fetched(may_download)
        return self._read(folder)

    def _read(self, folder: Path) -> Dataset:
        # An archive may unpack into one more folder, whose name varies.
        marks = [*folder.glob(self.landmark), *folder.glob(f"*/{self.landmark}")]
        roots = [mark.parents[self.landmark.count("/")] for mark in marks]
        root = next((r for r in roots if r == folder or not is_junk(r.name)), None)
        if root is None:
            raise ZooError(f"{folder} is not a copy of {self.name}: it has no {self.landmark}.")
        # Copies are often transcoded or rearranged, so a clip is known by its file's stem.
        present = {file.stem: file.relative_to(root).as_posix() for file in audio_files(root)}
        try:
            clips = [
                replace(c, path=present[stem]) for c in self.listing(root) if (stem := Path(c.path).stem) in present
            ]
        except KeyError as error:
            raise ZooError(f"{root / self.landmark} is not {self.name}'s own table: it lacks {error}.") from None
        dataset = Dataset(
            self.name, root, clips, self.licence, self.protocol, partial=len(clips) < self.size, curated=True
        )
        if dataset.partial:
            folds = len({clip.fold for clip in clips})
            summary = (
                f"This is a partial copy of {self.name}: {len(clips):,} of {self.size:,} clips, from {folds} of its "
                f"{self.folds} folds. Scores on it are not comparable with published ones."
            )
            dataset.warnings.append(Finding(summary))
        return dataset

    def _fetched(self, may_download: bool) -> Path:
        folder = cache_dir() / "datasets" / Path(self.remote.name).stem
        if may_download and not folder.exists():
            archive = download(self.remote, f"Put a copy in ZOO_DATA_DIR/{self.name}, or give its folder as data.path.")
            say(f"Unpacking {archive.name}")
            try:
                with replacing(folder) as draft:
                    unpack(archive, draft)
                    if self._read(draft).partial:
                        raise ZooError(f"The download of {self.name} lacks some of its {self.size:,} clips.")
            except ZooError:
                archive.unlink()
                raise
            archive.unlink()
        return folder


def table_rows(path: Path) -> Iterable[tuple[int, dict[str, str]]]:
    """An official CSV file's rows, with their numbers."""
    return enumerate(csv.DictReader(read_text(path, 64 << 20).splitlines()), start=2)


def source_group(source: str, label: str, shared: frozenset[str]) -> str:
    """A clip's source recording. The `shared` ones cross the official folds, always under different classes."""
    return f"{source}/{label}" if source in shared else source
