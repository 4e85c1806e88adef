"""Where, and at what precision, the networks run."""

import re
from collections.abc import Callable, Iterable, Iterator

import torch

from zoo.errors import ZooError
from zoo.parallel import Item, Result, cores, thread_map

# Beyond this many, Python's own lock is the limit, and further cores serve better inside each network call.
MAX_WORKERS = 8


def pick_device(name: str = "auto") -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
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


def across_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(work, items)` on threads that divide torch's cores among them."""
    threads = torch.get_num_threads()
    workers = min(threads, cores(), MAX_WORKERS)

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
