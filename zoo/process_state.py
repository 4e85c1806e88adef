"""Leaving a program's process as it was found."""

import logging
import os
import random
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np


@contextmanager
def environment(changes: Mapping[str, str] | None = None) -> Iterator[None]:
    """The environment with `changes`, and afterwards as it was, whoever else has changed it."""
    before = dict(os.environ)
    os.environ.update(changes or {})
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})


@contextmanager
def preserved() -> Iterator[None]:
    """Restores what libraries change as they are imported or used: seeds, threads, variables, logging and warnings."""
    with ExitStack() as undo:
        undo.enter_context(environment())
        undo.enter_context(warnings.catch_warnings())
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(setattr, logging.root, "handlers", logging.root.handlers[:])
        undo.callback(logging.disable, logging.root.manager.disable)
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            if isinstance(logger, logging.Logger):
                undo.callback(setattr, logger, "level", logger.level)
        yield
