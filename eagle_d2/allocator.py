"""Faster policies for memory: for CPU tensors, and for the objects that imports make."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def reuse_freed_memory() -> None:
    """Keep freed blocks for the next step, as torch does on a GPU. Affects the whole process.

    By default glibc hands each large tensor back to the kernel, which then has to clear its pages
    again for the next one.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def importing_quickly() -> Iterator[None]:
    """torch and timm make a million lasting objects. The collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
