"""Batches, and an ordered map over threads that reads ahead by a bounded amount."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from statistics import median
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def launched() -> bool:
    """Whether this is one of several processes from `torchrun` or `accelerate launch`. A scheduler sets ranks too."""
    present = all(name in os.environ for name in ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK", "MASTER_ADDR"))
    return present and os.environ.get("WORLD_SIZE", "1") != "1"


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk


def of_similar_length(lengths: Sequence[int], most: int) -> Iterator[list[int]]:
    """Positions in groups of up to `most`, fewer where clips are long, so that none is padded to a far longer one."""
    budget = 2 * most * median(lengths)
    group: list[int] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) == most or (len(group) + 1) * lengths[position] > budget):
            yield group
            group = []
        group.append(position)
    yield group


def paired(items: Iterable[Item], work: Callable[[Iterable[Item]], Iterable[Result]]) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, from `work` that reads ahead. Unlike `tee`, it keeps nothing that both have passed."""
    waiting: deque[Item] = deque()

    def noted() -> Iterator[Item]:
        for item in items:
            waiting.append(item)
            yield item

    return ((waiting.popleft(), result) for result in work(noted()))


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, prepare: Callable[[], None] | None = None
) -> Iterator[Result]:
    """`map(work, items)` on `workers` threads, each of which first calls `prepare`, or on this one alone."""
    items = iter(items)
    opening = list(islice(items, 2 * (workers > 1)))
    if len(opening) < 2:  # There is nothing to share out.
        yield from map(work, chain(opening, items))
        return
    items, pool = chain(opening, items), ThreadPoolExecutor(workers, initializer=prepare)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
