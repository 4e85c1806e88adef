"""Progress and notices, all on standard error."""

import logging
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zoo.errors import Finding

LOG_EVERY_S = 30.0
_silencers: list[None] = []


def is_silenced() -> bool:
    return bool(_silencers)


@contextmanager
def silenced(quiet: bool = True) -> Iterator[None]:
    """Nothing is said meanwhile, on any thread, nor are libraries' warnings."""
    if not quiet:
        yield
        return
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    _silencers.append(None)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        _silencers.pop()
        logging.disable(disabled)


def printable(text: str) -> str:
    """Users' text without the control characters that would steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    if not is_silenced():
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str | Finding) -> None:
    say(f"Warning: {message}")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(task: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that counts work done: a bar on a terminal, an occasional line in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    # A live bar redirects the standard streams, which is safe from the main thread alone.
    if console.is_terminal and not is_silenced() and threading.current_thread() is threading.main_thread():
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False) as bar:
            row = bar.add_task(printable(task), total=total or None)
            yield lambda amount: bar.advance(row, amount)
        return
    started = told = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, told
        done, now = done + amount, time.monotonic()
        if now - told > LOG_EVERY_S and 0 < done < total:
            told = now
            say(f"{task}: {done / total:.0%}, {duration((now - started) * (total - done) / done)} left")

    yield advance
