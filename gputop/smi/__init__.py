"""`gputop-smi`: nvidia-smi's flags, output and exit statuses. Every message goes to standard output.

Scripts call it in loops, so a module is imported only by the calls that need it.
"""

import gc
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

from gputop.collect.nvml.driver import start_driver
from gputop.smi.arguments import Options, parse
from gputop.smi.failure import OTHER_ERROR, PLAIN_FAILURE, Failure
from gputop.smi.outlet import Outlet, StdoutFailed, complain


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Ends the process at once. Python's own way out takes time, and gives a late signal its default effect."""
    gc.set_threshold(10_000)  # imports make many objects and no garbage
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _exit_on(signal.SIGINT, 128 + signal.SIGINT)
    os._exit(_status_of(sys.argv[1:] if argv is None else argv))


def _status_of(arguments: Sequence[str]) -> int:
    if sys.stdout is None:
        complain("standard output is closed")
        return OTHER_ERROR
    stdout = Outlet.standard()
    try:
        return _run(parse(arguments), stdout)
    except StdoutFailed as error:
        complain(str(error))
        return PLAIN_FAILURE
    except Failure as failure:
        return _tell(failure, stdout)
    except Exception as error:
        return _tell(Failure.unexpected(error), stdout)


def _tell(failure: Failure, stdout: Outlet) -> int:
    try:
        stdout.write(f"{failure.message}\n" if failure.message else "")
    except StdoutFailed as error:
        complain(str(error))
        return failure.status or PLAIN_FAILURE
    return failure.status


def _run(options: Options, stdout: Outlet) -> int:
    if options.loop_seconds:  # a signal is the usual end of a loop, and so no failure
        _exit_on(signal.SIGINT, 0)
        _exit_on(signal.SIGTERM, 0)
    if not options.command.startswith("help"):
        start_driver()  # the rest is imported while the driver starts
    from gputop.smi.reports import open_report

    report = open_report(options)
    outlet = stdout if options.filename is None else Outlet.create(options.filename)
    for number in _rounds(options):
        outlet.write(report.round(number))
        report.check()
    return report.status


def _rounds(options: Options) -> Iterator[int]:
    """The first at once, and the others at a steady pace."""
    due, number = time.monotonic(), 0
    yield number
    while options.loop_seconds and (number := number + 1) != options.rounds:
        due = max(due + options.loop_seconds, time.monotonic())
        time.sleep(max(due - time.monotonic(), 0))
        yield number


def _exit_on(ending: signal.Signals, status: int) -> None:
    """Nothing is buffered, so nothing is lost, and there is no clean-up for a second signal to break into."""
    signal.signal(ending, lambda *_: os._exit(status))
