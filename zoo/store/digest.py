"""Content keys."""

import hashlib
import json
from pathlib import Path
from typing import Any

import xxhash


def digest(*values: Any) -> str:
    """A key for values that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def file_digest(path: Path, algorithm: Any = xxhash.xxh3_128) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
