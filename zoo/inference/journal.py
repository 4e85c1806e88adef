"""The files that a long detection has finished, kept beside its output until that is written."""

import json
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Self

from zoo.audio.sources import Segment, Source
from zoo.inference.events import Event, Findings
from zoo.inference.model import Model
from zoo.store.digest import digest, package_digest, stamp_of

VERSION = 1


class Journal:
    """A line for each file. Its key covers the model, the settings and the file, so a line is right or never used."""

    def __init__(self, out: Path, model: Model, threshold: float | None) -> None:
        out = out.resolve()
        self._path = out.with_name(f".{out.name}.progress")
        code = package_digest("audio", "inference")
        self._job = digest(VERSION, model.checksum, model.config.model_dump(exclude={"about"}), threshold, code)
        self._done, self._keys = dict[str, Findings](), dict[Source, str | None]()
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, TypeError):  # A kill may have cut it short.
                key, path, events, seconds = json.loads(line)
                self._done[key] = Findings(path, [Event(*event) for event in events], seconds)

    def _key(self, source: Source) -> str | None:
        with suppress(OSError):
            if isinstance(source, Segment):
                return digest(self._job, vars(source), source.path.resolve(), stamp_of(source.path))
        return None

    def get(self, source: Source) -> Findings | None:
        """Call it before reading the file, so that one that changes meanwhile is read again."""
        key = self._keys[source] = self._key(source)
        return self._done.get(key or "")

    def add(self, source: Source, findings: Findings) -> None:
        if key := self._keys[source]:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="ascii") as file:
                file.write(
                    "\n" + json.dumps([key, findings.path, list(map(astuple, findings.events)), findings.seconds])
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self._path.unlink(missing_ok=True)
