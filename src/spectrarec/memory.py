"""Handing freed memory back to the system."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_memory() -> None:
    """glibc keeps freed arrays of up to 32 MiB in its heaps, where they can double the peak."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
