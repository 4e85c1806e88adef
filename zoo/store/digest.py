"""Keys for content and for code, so that edited code never meets old results."""

import hashlib
import inspect
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import xxhash

STAMP = "_zoo_source"
SAMPLE_BYTES = 1 << 14
Stamp = tuple[int, int, int]


def digest(*values: Any) -> str:
    """A key for values that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def file_digest(path: Path, algorithm: Any = xxhash.xxh3_128) -> str:
    content = hashlib.new(algorithm) if isinstance(algorithm, str) else algorithm()
    with path.open("rb", buffering=0) as file:  # hashlib's own loop clears a large buffer for each small file.
        while block := file.read(1 << 20):
            content.update(block)
    return content.hexdigest()


def sampled_digest(path: Path) -> str:
    """Of a file's size and a few parts. It tells recordings apart without reading hours of audio."""
    size = path.stat().st_size
    content = xxhash.xxh3_128(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(size // 8, SAMPLE_BYTES)):
            file.seek(offset)
            content.update(file.read(SAMPLE_BYTES))
    return content.hexdigest()


def stamp_of(path: Path) -> Stamp:
    """It differs after any write to the file."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def arrays_digest(arrays: Iterable[Any]) -> str:
    """A checksum of weights, whatever a library calls or orders them."""
    return digest(sorted(xxhash.xxh3_128_hexdigest(array.tobytes()) for array in arrays))


def _source_digest(file: Path) -> str:
    """Comments and blank lines do not count."""
    lines = (
        re.sub(rb"(^\s*|  )#( .*)?$", b"", line) if b"#" in line else line for line in file.read_bytes().splitlines()
    )
    return xxhash.xxh3_128_hexdigest(b"\n".join(filter(None, lines)))


@cache
def package_digest(*names: str) -> str:
    """A key for the code in some of the zoo's folders and files."""
    places = [Path(__file__).parents[1] / name for name in names]
    return digest([_source_digest(file) for place in places for file in sorted(place.rglob("*.py")) or [place]])


def _outline(value: object) -> object:
    """What a function's code does, without the addresses that differ between processes."""
    if isinstance(value, CodeType):
        return value.co_code.hex(), value.co_names, [_outline(constant) for constant in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _source(owner: Any) -> str:
    if STAMP in vars(owner):
        return vars(owner)[STAMP]
    try:
        key = _source_digest(Path(inspect.getfile(owner)))
    except (TypeError, OSError):  # Built in, or typed in a notebook.
        key = digest([_outline(m.__code__) for m in vars(owner).values() if inspect.isfunction(m)])
    if getattr(owner, "__module__", None) == "__main__":  # It reaches a Ray worker without its file.
        setattr(owner, STAMP, key)
    return key


def code_digest(*things: object) -> str:
    """A key for the source of modules, classes and objects' classes."""
    owners: set[object] = set()
    for thing in things:
        owners.update(
            [thing] if inspect.ismodule(thing) else (thing if isinstance(thing, type) else type(thing)).__mro__
        )
    return digest(sorted(set(map(_source, owners))))
