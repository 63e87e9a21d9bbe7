"""A process-wide setting, so only the command line and its cluster workers apply it."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. Mapping fresh pages for each tensor can cost more than filling them."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_max, 0)
        mallopt(arena_max, 1)  # what the decoder's thread frees, the network's can use
