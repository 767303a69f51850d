"""A faster allocation policy for CPU tensors."""

import ctypes
import platform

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
