"""Requests to glibc's allocator. On other systems they do nothing."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3


def _call(function: str, *arguments: int) -> None:
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)


def reuse_freed_memory() -> None:
    """By default each layer's output goes back to the kernel and is faulted in again, at up to a third of the time.

    This lasts for the whole process, so the command line asks for it and the library does not.
    """
    for setting, mib in ((M_TRIM_THRESHOLD, 1024), (M_TOP_PAD, 64), (M_MMAP_THRESHOLD, 32)):
        _call("mallopt", setting, mib << 20)


@cache
def reuse_small_blocks() -> None:
    """As in any program that has once freed a block this large, glibc then keeps smaller ones for the next use.

    Otherwise each clip's spectrogram is faulted in anew, at a third of a small network's time.
    """
    bytes(24 << 20)


def release_freed_memory() -> None:
    _call("malloc_trim", 0)
