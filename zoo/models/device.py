"""Where, and at what precision, the networks run."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import torch

from zoo.errors import ZooError
from zoo.parallel import Item, Result, cores, thread_map
from zoo.progress import warn

# Beyond this many, Python's own lock is the limit, and further cores serve better inside each network call.
MAX_WORKERS = 8


@cache
def _cuda_works() -> bool:
    """A card that is older or newer than this build of torch is available, and has no kernels."""
    if not torch.cuda.is_available():
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        if is_out_of_memory(error):
            return True
        warn(f"This build of torch cannot use the GPU: {str(error).strip().splitlines()[0]}")
        return False
    return True


def seed_torch(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would also seed devices that the zoo is not using."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def pick_device(name: str = "auto") -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": _cuda_works,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, available in present.items() if available()))
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ZooError(f"The device is auto, cpu, cuda or mps, not '{name}'.")
    if not present[name.partition(":")[0]]():
        raise ZooError(f"The device '{name}' is not available on this machine.")
    return torch.device(name)


def across_cores(work: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """`map(work, items)` on threads that divide torch's cores among them. MPS may be used from one alone."""
    threads = torch.get_num_threads()
    workers = 1 if device.type == "mps" else min(threads, cores(), MAX_WORKERS)

    def prepare() -> None:
        torch.get_num_threads()  # Torch sets a thread up at its first call, which would undo the next line.
        torch.set_num_threads(threads // workers)

    try:
        yield from thread_map(work, items, workers, prepare)
    finally:
        torch.set_num_threads(threads)


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS has no error class of its own for this.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
