"""Where the networks run, and on how many threads. Torch is imported only where there may be an accelerator."""

import ctypes
import os
import platform
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.linalg import single_threaded_blas
from zoo.parallel import Item, Result, cores, thread_map
from zoo.progress import warn

# Beyond this many, Python's own lock is the limit, and further cores serve better inside each network call.
MAX_WORKERS = 8


def _torch() -> Any:
    import torch

    return torch


def _has_gpu_driver() -> bool:
    """NVIDIA's, or AMD's, whose cards torch also calls cuda."""
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"))
    return Path("/dev/kfd").exists()


@cache
def _cuda_works() -> bool:
    """A card that is older or newer than this build of torch is available, and has no kernels."""
    if not (_has_gpu_driver() and find_spec("torch") and _torch().cuda.is_available()):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            (_torch().ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        if "out of memory" in str(error):
            return True
        warn(f"This build of torch cannot use the GPU: {str(error).strip().splitlines()[0]}")
        return False
    return True


def _mps_works() -> bool:
    is_apple = sys.platform == "darwin" and platform.machine() == "arm64"
    return bool(is_apple and find_spec("torch") and _torch().backends.mps.is_available())


def pick_device(name: str = "auto") -> str:
    present: dict[str, Callable[[], bool]] = {"cuda": _cuda_works, "mps": _mps_works, "cpu": lambda: True}
    if name == "auto":
        return next(kind for kind, available in present.items() if available())
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ZooError(f"The device is auto, cpu, cuda or mps, not '{name}'.")
    if not present[name.partition(":")[0]]():
        raise ZooError(f"The device '{name}' is not available on this machine.")
    return name


def accelerator(device: str) -> Any:
    """torch.cuda or torch.mps, or None for the CPU."""
    return None if device == "cpu" else _torch().get_device_module(device)


def device_name(device: str) -> str:
    return _torch().cuda.get_device_name(device) if device.startswith("cuda") else device


def keeping_random_state(device: str) -> AbstractContextManager[Any]:
    """Training seeds torch, which must not show in the caller's own random numbers."""
    if "torch" not in sys.modules:
        return nullcontext()
    if device == "cpu":
        return _torch().random.fork_rng([])
    return _torch().random.fork_rng([_torch().device(device)], device_type=device.partition(":")[0])


def allowed_threads() -> int:
    """As for torch, OMP_NUM_THREADS limits them."""
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) or cores() if limit.isdigit() else cores()


def across_cores(
    work: Callable[[Item], Result], items: Iterable[Item], device: str = "cpu", threads: int | None = None
) -> Iterator[Result]:
    """`map(work, items)` on threads that divide the cores among them. MPS may be used from one alone."""
    torch, allowed = sys.modules.get("torch"), allowed_threads()
    threads = threads or allowed
    workers = 1 if device == "mps" else min(threads, cores(), MAX_WORKERS)

    def prepare() -> None:
        if torch:
            torch.get_num_threads()  # Torch sets a thread up at its first call, which would undo the next line.
            torch.set_num_threads(threads // workers)

    try:
        with single_threaded_blas():
            yield from thread_map(work, items, workers, prepare)
    finally:
        if torch:
            torch.set_num_threads(allowed)
