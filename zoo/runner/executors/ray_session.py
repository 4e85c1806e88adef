"""Reaching a Ray cluster, or starting a private one."""

import logging
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from zoo.errors import ZooError
from zoo.parallel import cores
from zoo.process_state import environment
from zoo.progress import is_silenced

CONNECT_S = 10


def private_environment(home: Path) -> Mapping[str, str]:
    """For starting nodes that listen on loopback alone, and call no one.

    Even with usage reporting off, a head node asks the clouds' metadata addresses where it is, unless its home folder
    holds a cluster's description.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, it keeps Linux to loopback too.
    }


def _check_reachable(address: str) -> None:
    """Ray itself tries a wrong address for many minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError("give HOST:PORT, auto or local")
        socket.create_connection((place.hostname, place.port), CONNECT_S).close()
    except (OSError, ValueError) as error:
        raise ZooError(f"No Ray cluster answers at {address}: {getattr(error, 'strerror', None) or error}.") from None


@cache
def _token() -> str:
    """It keeps the machine's other users from running code on a local cluster. Ray reads one token in a process."""
    return secrets.token_hex(32)


@contextmanager
def _privately(lasting: ExitStack) -> Iterator[None]:
    from ray._private import ray_constants

    lasting.enter_context(environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _token()}))
    home = Path(lasting.enter_context(tempfile.TemporaryDirectory()))
    # This process has read the variable for loopback already, when it imported Ray.
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with environment(private_environment(home)):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the `ray` module. A program that has called `ray.init` itself keeps its connection."""
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            if address not in ("local", "auto"):
                _check_reachable(address)
            own = {"include_dashboard": False, "num_cpus": cores()} if address == "local" else {}
            with _privately(stack) if own else nullcontext():
                stack.callback(ray.shutdown)
                try:
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=not is_silenced(), **own)
                except Exception as error:  # ConnectionError, ValueError, RuntimeError and Ray's own.
                    raise ZooError(f"Ray could not start or connect at '{address}': {error}") from None
        yield ray
