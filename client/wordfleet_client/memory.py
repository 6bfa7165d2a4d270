"""Keeps glibc's heap small. With another C library, these functions do nothing."""

import ctypes

_C_LIBRARY = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Above the temporary arrays of a training step, and below a model's tensors and its file.
_MMAP_THRESHOLD_BYTES = 2 << 20


def configure_allocator() -> None:
    """By default each thread has its own arena, and blocks of up to 32 MB stay after `free`."""
    if hasattr(_C_LIBRARY, "mallopt"):
        _C_LIBRARY.mallopt(_M_ARENA_MAX, 1)
        _C_LIBRARY.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        _C_LIBRARY.mallopt(_M_TRIM_THRESHOLD, 2 * _MMAP_THRESHOLD_BYTES)


def trim_heap() -> None:
    """Without this, glibc retains the heap that a freed model or graph used."""
    if hasattr(_C_LIBRARY, "malloc_trim"):
        _C_LIBRARY.malloc_trim(0)
