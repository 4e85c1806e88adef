"""Commands run a model through an exported copy in the cache, since importing torch takes longer than a short job."""

import os
import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from zoo import __version__
from zoo.errors import ZooError
from zoo.inference.loading import backend_at, locate, named_model
from zoo.inference.model import Model
from zoo.progress import say, silenced
from zoo.registry import backbones, frame_heads, heads
from zoo.store.digest import digest, file_digest, package_digest, stamps_below
from zoo.store.places import cache_dir
from zoo.store.saved import read_config

MAX_BYTES, KEPT_COPIES = 150_000_000, 20  # A larger model takes long to export, and its start-up matters less.
SMALL_TAGGERS = "yamnet", "mn04", "mn05", "mn10", "mn20"
Located = Path | dict[str, Any]


def _key(located: Located) -> str | None:
    """It covers the weights and the code. A model with a component of the user's own has none, as that may change."""
    if isinstance(located, dict):
        own: Any = located if located["name"] in SMALL_TAGGERS else None
    elif located.is_dir() and 0 < sum(file.stat().st_size for file in located.glob("model.safetensors")) <= MAX_BYTES:
        config = read_config(located)
        parts = [part.get("name") for part in config.backbone.get("of", [config.backbone]) if isinstance(part, dict)]
        head = any(registry.is_built_in(str(config.head.get("name"))) for registry in (heads, frame_heads))
        built_in = head and all(backbones.is_built_in(str(name)) for name in parts)
        own = (
            [file_digest(file) for file in (located / "config.json", located / "model.safetensors")]
            if built_in
            else None
        )
    else:
        return None
    code = __version__, package_digest("audio", "models", "export", "pooling.py")
    return own and digest(own, code, stamps_below(os.environ.get("ZOO_WEIGHTS_DIR")))


def _export(located: Located, copy: Path) -> None:
    """An empty file marks a model that cannot be exported. Meanwhile other commands use torch."""
    from filelock import FileLock

    copy.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(copy.parent / ".lock").acquire(blocking=False):
        from zoo.export.write import write_onnx
        from zoo.inference.torch_backend import predictor_at

        predictor = predictor_at(located)
        say("Exporting a copy of this model, once, so that later commands start quickly.")
        try:
            with silenced():
                write_onnx(predictor, copy)
        except Exception:  # The exporter raises many kinds.
            copy.touch()
        for old in sorted(copy.parent.glob("*.onnx"), key=os.path.getmtime)[:-KEPT_COPIES]:
            old.unlink()


def open_model(
    name: str,
    device: str,
    trust_remote_code: bool,
    revision: str | None,
    threads: int | None,
    channel: int | None = None,
    *,
    files: int = 1,
    export: bool = True,
) -> Model:
    """Without `export`, a copy is used only if there is one. A GPU gets a job of many `files`."""
    located, on_cpu = locate(name, revision), files < 100 or not shutil.which("nvidia-smi")
    if device == "auto" and on_cpu and KEPT_COPIES and find_spec("torch") and (key := _key(located)):
        copy = cache_dir() / "exports" / f"{key}.onnx"
        with suppress(OSError):  # A read-only cache, or a lock that is taken.
            _export(located, copy) if export and not copy.exists() else os.utime(copy)
        with suppress(OSError, ZooError):
            if copy.stat().st_size:
                return named_model(name, located, backend_at(copy, device, False, threads), channel)
    return named_model(name, located, backend_at(located, device, trust_remote_code, threads), channel)
