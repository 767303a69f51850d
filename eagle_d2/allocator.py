"""Faster policies for memory: for CPU tensors, and for the objects that imports make."""

import atexit
import ctypes
import gc
import platform
import sys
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


@atexit.register
def _unfreeze_for_triton() -> None:
    """timm loads it along with torch's compiler. It prints a page about any object that is left."""
    if "triton" in sys.modules:
        gc.unfreeze()
