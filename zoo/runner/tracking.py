"""Logging to accelerate's trackers: each fit's epochs as they end, and each combination's scores."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, suggest
from zoo.report.entries import Entry

FOLDER = "logs"
Log = Callable[[Mapping[str, Any], int], None]


def check_trackers(names: Sequence[str]) -> None:
    for name in names:
        from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

        if name not in LOGGER_TYPE_TO_CLASS:
            raise ZooError(f"track: there is no tracker '{name}'. {suggest(name, LOGGER_TYPE_TO_CLASS)}")
        if name not in map(str, get_available_trackers()):
            raise ZooError(f"track: {name} is not installed. Entry: pip install {name}")


@contextmanager
def tracked(names: Sequence[str], run: Path, title: str, settings: Mapping[str, str] | None = None) -> Iterator[Log]:
    """Yields a function that logs values at a step. The trackers start with its first call."""

    @cache
    def start(name: str) -> Any:
        from accelerate import tracking

        # Its own logger, and its test for the main process, would set up accelerate for the caller's whole program.
        stack.callback(setattr, tracking, "logger", tracking.logger)
        tracking.logger, kind = logging.getLogger(tracking.__name__), tracking.LOGGER_TYPE_TO_CLASS[name]
        tracker = kind(title, str(run / FOLDER)) if kind.requires_logging_directory else kind(title.replace("/", "-"))
        tracker.main_process_only = False
        tracker.start()
        stack.callback(tracker.finish)
        if settings:
            tracker.store_init_configuration(dict(settings))
        return tracker

    def log(values: Mapping[str, Any], step: int) -> None:
        for name in names:
            start(name).log({key: value for key, value in values.items() if value is not None}, step=step)

    with ExitStack() as stack:
        yield log


def track_result(names: Sequence[str], folder: Path, run: Entry) -> None:
    settings = {key: str(getattr(run, key)) for key in ("backbone", "head", "augment", "unfreeze", "data", "protocol")}
    with tracked(names, folder, run.id, settings) as log:
        log(run.metrics | run.cost.model_dump(include={"wall_s", "peak_ram_mib", "peak_gpu_mib"}), 0)
        for step, fold in enumerate(run.folds, start=1):
            log({f"folds/{name}": value for name, value in fold.metrics.items()}, step)
