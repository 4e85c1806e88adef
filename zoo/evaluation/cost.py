"""The time and peak memory of a piece of work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psutil

from zoo.allocator import release_freed_memory

MIB = 1 << 20
SAMPLE_EVERY_S = 0.05


@dataclass
class Cost:
    wall_s: float = 0.0
    peak_ram_mib: float = 0.0
    peak_gpu_mib: float | None = None

    def add(self, other: "Cost") -> None:
        self.wall_s += other.wall_s
        self.peak_ram_mib = max(self.peak_ram_mib, other.peak_ram_mib)
        if other.peak_gpu_mib is not None:
            self.peak_gpu_mib = max(self.peak_gpu_mib or 0, other.peak_gpu_mib)


def settled_ram_mib() -> float:
    """The process's resident memory, after handing back what earlier work has freed."""
    release_freed_memory()
    return psutil.Process().memory_info().rss / MIB


@dataclass
class Meter:
    """`inherited_mib` is what earlier combinations left in the process. `accelerator` is torch.cuda or torch.mps."""

    inherited_mib: float = 0.0
    accelerator: Any = None

    @contextmanager
    def measuring(self) -> Iterator[Cost]:
        cost, process, done, started = Cost(), psutil.Process(), threading.Event(), time.perf_counter()
        exact = hasattr(self.accelerator, "max_memory_allocated")  # CUDA counts its own peak; MPS must be sampled.
        if exact:
            self.accelerator.reset_peak_memory_stats()

        def sample() -> None:
            gpu = self.accelerator and getattr(
                self.accelerator, "max_memory_allocated" if exact else "current_allocated_memory"
            )
            cost.add(Cost(0, process.memory_info().rss / MIB - self.inherited_mib, gpu and gpu() / MIB))

        def watch() -> None:
            while not done.wait(SAMPLE_EVERY_S):
                sample()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield cost
        finally:
            done.set()
            watcher.join()
            sample()
            cost.wall_s += time.perf_counter() - started
