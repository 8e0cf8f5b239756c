"""CUDA's stub of the library prints a warning when it is started, which would land in the middle of our output."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

MOST_BYTES = 2048


@contextmanager
def caught_banner() -> Iterator["ctypes.Array[ctypes.c_char]"]:
    """What C code prints meanwhile. Python's own output goes on as ever, since it does not pass through C's stream."""
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(MOST_BYTES)
    if not hasattr(libc, "gnu_get_libc_version"):  # only glibc lets the stream be replaced
        yield text
        return
    libc.fmemopen.restype = ctypes.c_void_p
    stdout = ctypes.c_void_p.in_dll(libc, "stdout")
    usual, catcher = stdout.value, ctypes.c_void_p(libc.fmemopen(text, ctypes.c_size_t(MOST_BYTES - 1), b"w"))
    stdout.value = catcher.value or usual
    try:
        yield text
    finally:
        stdout.value = usual
        libc.fflush(catcher)
        _kept.append(text)


# The stream is never closed, since another thread may have taken hold of it. So its buffer must stay too.
_kept: list[object] = []
