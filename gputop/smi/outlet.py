"""Where the output goes. It is never buffered, so a write has either happened or been reported."""

import os
from contextlib import suppress

from gputop.smi.failure import OTHER_ERROR, Failure, quoted

STDOUT, STDERR = 1, 2


class StdoutFailed(Exception):
    """The one failure that cannot be told on standard output."""


class Outlet:
    def __init__(self, descriptor: int, *, is_standard: bool) -> None:
        self._descriptor = descriptor
        self._is_standard = is_standard

    @classmethod
    def standard(cls) -> "Outlet":
        """A copy, which still leads there while a library that prints is being kept quiet."""
        return cls(os.dup(STDOUT), is_standard=True)

    @classmethod
    def create(cls, filename: str) -> "Outlet":
        try:
            return cls(os.open(filename, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), is_standard=False)
        except OSError:
            raise Failure(OTHER_ERROR, f"Failed to create log file {quoted(filename, 4096)}\n") from None

    def write(self, text: str) -> None:
        try:
            _write_all(self._descriptor, text)
        except OSError as error:
            if self._is_standard:
                raise StdoutFailed(f"cannot write to standard output: {error.strerror}") from None
            raise Failure(OTHER_ERROR, f"Failed to write: {error.strerror}") from None


def complain(message: str) -> None:
    with suppress(OSError):
        _write_all(STDERR, f"gputop-smi: {message}\n")


def _write_all(descriptor: int, text: str) -> None:
    """A disk that is nearly full takes a part without a word, and a pipe may have been set not to wait."""
    rest = text.encode(errors="replace")
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            import select

            select.select([], [descriptor], [])
