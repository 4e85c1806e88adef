"""Keys for code and networks, so that edited code never meets old results."""

import inspect
from pathlib import Path
from types import CodeType
from typing import Any

from zoo import running
from zoo.audio import cleanup, decode, handcrafted, windows
from zoo.models import hearing
from zoo.models.backbone import Backbone
from zoo.store.digest import digest, file_digest

STAMP = "_zoo_source"


def _outline(value: object) -> object:
    """What a function's code does, without the addresses that differ between processes."""
    if isinstance(value, CodeType):
        return value.co_code.hex(), value.co_names, [_outline(constant) for constant in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _source(owner: Any) -> str:
    if STAMP in vars(owner):
        return vars(owner)[STAMP]
    try:
        key = file_digest(Path(inspect.getfile(owner)))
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


def identity(backbone: Backbone) -> str:
    """A key for all that a frozen backbone does to audio."""
    code = code_digest(backbone, backbone.front, cleanup, decode, handcrafted, windows, hearing, running)
    return digest(backbone.weights_digest, backbone.blueprint, code, backbone.front.size, backbone.front.cleanup)
