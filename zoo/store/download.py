"""Verified downloads, and unpacking that stays inside its folder."""

import tarfile
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from zoo.errors import ZooError
from zoo.progress import progress, say
from zoo.store.places import cache_dir


@dataclass(frozen=True)
class Remote:
    """A file with its mirrors. `checksum` reads "sha256:..." or "md5:..."; without one, check what it holds."""

    name: str
    urls: Sequence[str]
    checksum: str | None = None


class _Bar(ExitStack):
    """Our progress display, with the methods that pooch calls on one."""

    total = 0

    def __init__(self, task: str) -> None:
        super().__init__()
        self._task, self._done = task, 0

    def update(self, amount: int) -> None:
        if not self._done:
            self._advance = self.enter_context(progress(self._task, self.total))
        self._done += amount
        self._advance(amount)

    def reset(self) -> None:
        """pooch resets a finished bar to fill it once more, which needs no showing."""
        self._advance = lambda _: None


def download(remote: Remote, advice: str) -> Path:
    """The file in the cache, fetched if it is absent or damaged. `advice` tells how to do without the network."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    folder, failures = cache_dir() / "downloads", []
    for url in remote.urls:
        if not (folder / remote.name).exists():
            say(f"Downloading {url}")
        try:
            with _Bar(remote.name) as bar:
                fetch = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 20, timeout=60)
                return Path(pooch.retrieve(url, remote.checksum, remote.name, folder, downloader=fetch))
        except ValueError:
            failures.append(f"{url} sent a file with the wrong checksum")
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            failures.append(f"{url}: {f'HTTP {status}' if status else error.strerror or type(error).__name__}")
    raise ZooError(f"Could not download {remote.name} ({'; '.join(failures)}). {advice}")


def unpack(archive: Path, folder: Path) -> None:
    """Extracts a zip or tar file. No member can land, or link, outside `folder`."""
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(archive, "r|*") as tarred:
                tarred.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise ZooError(f"{archive.name} cannot be unpacked: {error}") from None
