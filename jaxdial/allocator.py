"""Keeping freed memory for the next step of training or search."""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """Call before JAX starts its threads. It affects the whole process, so only commands do.

    glibc returns large blocks to the system when they are freed, so on a CPU every step would
    pay page faults for all of its scratch memory again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)  # other arenas map their large blocks regardless
        mallopt(_M_TRIM_THRESHOLD, -1)
