"""Verified downloads, and unpacking that stays inside its folder."""

import shutil
import tarfile
import urllib.request
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path, PureWindowsPath
from urllib.error import HTTPError

from filelock import FileLock

from zoo import __version__
from zoo.errors import ZooError
from zoo.progress import progress, say
from zoo.store.digest import digest, file_digest
from zoo.store.places import cache_dir

USER_AGENT = f"sound-zoo/{__version__}"  # Zenodo refuses that of Python's own clients.
CONNECT_S, RESUMED_S = 6, 60  # A host that cannot be reached is given up quickly, and a slow one is resumed.


@dataclass(frozen=True)
class Remote:
    """A file with its mirrors. `checksum` reads "sha256:..." or "md5:..."; without one, check what it holds."""

    name: str
    urls: Sequence[str]
    checksum: str | None = None


def _is_right(path: Path, checksum: str | None) -> bool:
    algorithm, _, expected = (checksum or "").partition(":")
    return path.exists() and (not checksum or file_digest(path, algorithm) == expected)


def _fetch(url: str, part: Path, title: str) -> None:
    """Adds to `part` what it lacks, if the server sends ranges of the same file. Otherwise it starts anew."""
    tag, headers = part.with_suffix(".tag"), {"User-Agent": USER_AGENT}
    if have := part.exists() and part.stat().st_size:
        headers["Range"] = f"bytes={have - 1}-"  # With its last byte again, the range is never empty.
        headers |= {"If-Range": tag.read_text()} if tag.exists() else {}
    with urllib.request.urlopen(
        urllib.request.Request(url, headers=headers), timeout=RESUMED_S if have else CONNECT_S
    ) as reply:
        start = have - 1 if reply.status == HTTPStatus.PARTIAL_CONTENT else 0
        if version := reply.headers["ETag"] or reply.headers["Last-Modified"]:
            tag.write_text(version)
        with part.open("ab") as file, progress(title, reply.length or 0) as advance:
            file.truncate(start)
            while block := reply.read1(1 << 20):
                advance(file.write(block))
        if reply.length:
            raise IncompleteRead(b"", reply.length)
    tag.unlink(missing_ok=True)


def _fetch_whole(url: str, part: Path, title: str) -> None:
    """Goes on after a broken connection, for as long as each try gets further."""
    while True:
        before = part.stat().st_size if part.exists() else 0
        try:
            return _fetch(url, part, title)
        except (HTTPException, ConnectionError, TimeoutError):
            if not part.exists() or part.stat().st_size <= before:
                raise


def download(remote: Remote, advice: str) -> Path:
    """The file in the cache, fetched if it is absent or damaged. `advice` tells how to do without the network."""
    path, failures = cache_dir() / "downloads" / remote.name, []
    if _is_right(path, remote.checksum):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := path.with_name(f"{path.name}.lock")):
        for url in remote.urls if not _is_right(path, remote.checksum) else ():  # Another process may have got it.
            say(f"Downloading {url}")
            try:
                _fetch_whole(url, part := path.with_name(f"{digest(url)[:12]}.part"), remote.name)
            except (OSError, HTTPException) as error:
                if isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    part.unlink()
                reason = getattr(error, "reason", None) or getattr(error, "strerror", None) or "the connection broke"
                failures.append(f"{url}: {f'HTTP {error.code}' if isinstance(error, HTTPError) else reason}")
                continue
            if _is_right(part, remote.checksum):
                part.replace(path)
                break
            part.unlink()
            failures.append(f"{url} sent a file with the wrong checksum")
    with suppress(OSError):
        lock.unlink()
    if len(failures) == len(remote.urls):
        raise ZooError(f"Could not download {remote.name} ({'; '.join(failures)}). {advice}")
    return path


def _extract_tar(archive: Path, folder: Path) -> None:
    """Plain files alone. tarfile's own filter for this is missing from the Python of Debian 12."""
    with tarfile.open(archive, "r|*") as tarred:
        for member in (member for member in tarred if not member.isdir()):
            name, content = PureWindowsPath(member.name), member.isfile() and tarred.extractfile(member)
            if not content or name.anchor or ".." in name.parts:
                raise tarfile.TarError(f"{member.name} is not a plain file inside it")
            (target := folder.joinpath(*name.parts)).parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)


def unpack(archive: Path, folder: Path) -> None:
    """Extracts a zip or tar file. No member can land, or link, outside `folder`."""
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            _extract_tar(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise ZooError(f"{archive.name} cannot be unpacked: {error}") from None
