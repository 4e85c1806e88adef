import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from sounds import tone, write

from zoo.data.datasets import emodb
from zoo.data.datasets.official import Official
from zoo.errors import ZooError
from zoo.models.backbones import efficientat
from zoo.store.download import Remote, download, unpack


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.delenv("ZOO_DATA_DIR", raising=False)
    (folder := tmp_path / "site").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def served_dataset(site):
    folder, address = site
    with zipfile.ZipFile(folder / "d.zip", "w") as archive:
        for name in ("03a01Fa", "08a01Wa"):
            archive.write(write("x.wav", tone()), f"inner/wav/{name}.wav")
    return Official("d", Remote("d.zip", [f"{address}/d.zip"]), "wav", emodb._clips, 2, 2, "CC0")


def test_a_dataset_is_downloaded_once(site):
    official = served_dataset(site)
    first = official.load(None)
    (site[0] / "d.zip").unlink()
    assert [(c.labels, c.group) for c in first.clips] == [(("happiness",), "03"), (("anger",), "08")]
    assert official.load(None).clips == first.clips
    assert not first.partial


def test_an_incomplete_archive_leaves_nothing_behind(site):
    with pytest.raises(ZooError, match="lacks some"):
        replace(served_dataset(site), size=3).load(None)
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]


def test_a_mirror_is_tried_after_a_missing_or_wrong_file(site):
    folder, address = site
    (folder / "wrong").write_bytes(b"other")
    (folder / "right").write_bytes(b"weights")
    checksum = f"sha256:{hashlib.sha256(b'weights').hexdigest()}"
    urls = [f"{address}/{name}" for name in ("absent", "wrong", "right")]
    with pytest.raises(ZooError, match=r"HTTP 404.*wrong checksum.*Do this"):
        download(Remote("w", urls[:2], checksum), "Do this.")
    assert download(Remote("w", urls, checksum), "").read_bytes() == b"weights"


@pytest.mark.parametrize("link", [False, True])
def test_a_tar_member_cannot_leave_its_folder(link):
    member = tarfile.TarInfo("link" if link else "../escaped")
    if link:
        member.type, member.linkname = tarfile.SYMTYPE, "../escaped"
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO())
    with pytest.raises(ZooError, match="cannot be unpacked"):
        unpack(Path("a.tgz"), Path("out"))
    assert not Path("escaped").exists()


def test_a_zip_member_cannot_leave_its_folder():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("../escaped", "x")
    unpack(Path("a.zip"), Path("out"))
    assert [path.as_posix() for path in Path().rglob("escaped")] == ["out/escaped"]


def test_a_download_names_the_project_and_goes_on_where_it_broke_off():
    content, asked = bytes(range(256)) * 4000, []

    class Flaky(BaseHTTPRequestHandler):
        """Like Zenodo it refuses Python's own name. It sends 300 kB at a time, and the second time nothing."""

        def do_GET(self):
            asked.append(first := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(403 if "sound-zoo" not in self.headers["User-Agent"] else 206 if first else 200)
            self.send_header("Content-Length", len(content) - first)
            self.end_headers()
            self.wfile.write(content[first:][: 1 if len(asked) == 2 else 300_000])

    with HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        remote = Remote("w", [f"http://127.0.0.1:{server.server_port}"], f"md5:{hashlib.md5(content).hexdigest()}")
        with pytest.raises(ZooError, match="connection broke"):
            download(remote, "")
        assert download(remote, "").read_bytes() == content
        server.shutdown()
    assert asked == [0, 299_999, 299_999, 599_998, 899_997]


def test_a_tar_file_unpacks_without_tarfiles_filter(monkeypatch):
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.add(write("d/e/a.wav", tone()).parents[1])
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    unpack(Path("a.tgz"), Path("out"))
    assert Path("out/d/e/a.wav").read_bytes() == Path("d/e/a.wav").read_bytes()


def test_a_login_page_in_place_of_weights_is_not_kept(site, monkeypatch):
    monkeypatch.delenv("ZOO_WEIGHTS_DIR", raising=False)
    monkeypatch.setattr(efficientat, "RELEASE", site[1])
    (site[0] / efficientat.FILES[0.4]).write_text("<html>Log in</html>")
    with pytest.raises(ZooError, match="download of mn04"):
        efficientat.EfficientAt(0.4).pretrained_arrays()
    assert not list(Path("cache").rglob("*.pt"))
