"""The deployed models on a device's disk, and its record of them. A power cut leaves that as it was or as it is."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from zoo.edge.deployments import PART_BYTES, Deployment, History, in_force
from zoo.registry import Strict
from zoo.store.atomic import replacing

KEPT = 2  # The running model, and the one that a rollback needs.


class Record(Strict):
    """`kept` have run here, the latest first. `histories` go by their topics, and `refused` by deployments' numbers."""

    format_version: Literal[1] = 1
    running: Deployment | None = None
    kept: list[Deployment] = []
    histories: dict[str, History] = {}
    refused: dict[int, str] = {}

    def in_force(self) -> list[Deployment]:
        return in_force([History(deployments=self.kept), *self.histories.values()])

    def wanted(self) -> Deployment | None:
        """None stands for the model on the monitor's command line."""
        return next((one for one in self.in_force() if one.number not in self.refused), None)


def _write(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class ModelStore:
    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, Record()
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, ValidationError):  # The broker has the histories too.
            self.record = Record.model_validate_json((folder / "record.json").read_bytes())

    def path(self, deployment: Deployment) -> Path:
        return self.folder / f"{deployment.sha256}.onnx"

    def next_part(self, deployment: Deployment) -> int | None:
        """None once the file has its size. A part that was cut short is dropped."""
        (path := self.path(deployment)).touch()
        if (size := path.stat().st_size) >= deployment.size:
            return None
        os.truncate(path, size - size % PART_BYTES)
        return size // PART_BYTES

    def add_part(self, deployment: Deployment, content: bytes) -> None:
        _write(self.path(deployment), "ab", content)

    def now_running(self, deployment: Deployment | None) -> None:
        earlier = [one for one in self.record.kept if one != deployment and one in self.record.in_force()]
        self.save(running=deployment, kept=([deployment] if deployment else []) + earlier[: KEPT - 1])

    def save(self, **changes: Any) -> None:
        """The `changes` hold only once they are written. Also deletes the files that nothing needs."""
        record = self.record.model_copy(update=changes)
        standing = {one.number for one in record.in_force()}
        record.refused = {number: why for number, why in record.refused.items() if number in standing}
        with replacing(self.folder / "record.json") as draft:
            _write(draft, "wb", record.model_dump_json().encode())
        self.record = record
        needed = {self.path(one) for one in (*record.kept, record.wanted()) if one}
        for path in set(self.folder.glob("[0-9a-f]" * 64 + ".onnx")) - needed:
            with suppress(OSError):
                path.unlink()
