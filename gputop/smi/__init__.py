"""`gputop-smi`: nvidia-smi's flags, output and exit statuses. Every message goes to standard output."""

import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from typing import BinaryIO, NoReturn

from gputop.base.text import printable
from gputop.collect.nvml.driver import start_driver
from gputop.smi.arguments import Options, parse
from gputop.smi.failure import OTHER_ERROR, Failure


class _LoopEnded(BaseException):
    """A signal is the usual end of a loop, and so no failure."""


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.stdout is None:
        return OTHER_ERROR
    try:
        return _run(parse(sys.argv[1:] if argv is None else argv))
    except Failure as failure:
        message, status = failure.message, failure.status
    except _LoopEnded:
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        message, status = printable(f"gputop-smi failed: {type(error).__name__}: {error}"), OTHER_ERROR
    _write(sys.stdout.buffer, f"{message}\n" if message else "", quietly=True)
    return status


def _run(options: Options) -> int:
    if not options.command.startswith("help"):
        start_driver()  # the rest is imported while the driver starts
    from gputop.smi.reports import open_report

    report = open_report(options)
    if options.loop_seconds:
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, _end_loop)
    with ExitStack() as stack:
        output = stack.enter_context(_create(options.filename)) if options.filename is not None else sys.stdout.buffer
        for number in _rounds(options):
            _write(output, report.round(number))
            report.check()
    return report.status


def _rounds(options: Options) -> Iterator[int]:
    """The first at once, and the others at a steady pace."""
    due = time.monotonic()
    for number in count():
        yield number
        if not options.loop_seconds or number + 1 == options.rounds:
            return
        due = max(due + options.loop_seconds, time.monotonic())
        time.sleep(max(due - time.monotonic(), 0))


def _create(filename: str) -> BinaryIO:
    try:
        return open(filename, "wb", buffering=0)
    except OSError:
        raise Failure(OTHER_ERROR, f"Failed to create log file {printable(filename)}\n") from None


def _write(output: BinaryIO, text: str, *, quietly: bool = False) -> None:
    try:
        output.write(text.encode(errors="replace"))
        output.flush()
    except OSError as error:
        if not quietly:
            raise Failure(OTHER_ERROR, f"Failed to write: {error.strerror}") from None


def _end_loop(*_: object) -> NoReturn:
    raise _LoopEnded
