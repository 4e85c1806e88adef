"""Worker processes. loky's, unlike Python's own, neither copy this one's threads nor run the user's script again."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from multiprocessing import current_process
from typing import Any

from zoo.errors import ZooError
from zoo.parallel import Item, Result
from zoo.process_state import environment

# Without a safe path, a file such as signal.py in the working folder would be imported.
VARIABLES = {"OMP_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
_work: Callable[[Any], Any]  # In a worker.


def _end_with(parent: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


def _begin(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Its parent stops it, unless that is killed.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _each(items: list[Any]) -> list[Any]:
    return list(map(_work, items))


@contextmanager
def in_processes(work: Callable[[Item], Result], count: int) -> Iterator[Callable[[list[Item]], list[Result]]]:
    """Yields `work` for a list of items, which any thread may call, and one of `count` processes does."""
    if count < 2 or current_process().daemon:  # A pool's own worker may not start others.
        yield lambda items: list(map(work, items))
        return
    from loky import ProcessPoolExecutor

    with environment(VARIABLES):  # For the helper process that loky starts at once.
        pool = ProcessPoolExecutor(count, initializer=_begin, initargs=(work, os.getpid()), env=VARIABLES)
    try:
        yield lambda items: pool.submit(_each, items).result()
    except BrokenExecutor:
        raise ZooError("A worker process was killed, perhaps for lack of memory. Run again.") from None
    finally:
        pool.shutdown(kill_workers=True)
