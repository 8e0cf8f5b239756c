"""The `gputop` command. It parses first, and then imports only what the command needs."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from gputop.base.errors import CannotStart, CommandNotFound, NoDriver, NotEnoughGpus, SlurmError, StoreError, UsageError
from gputop.base.imports import import_libraries
from gputop.base.messages import complain, say
from gputop.cli import status
from gputop.cli.interrupts import raise_again

YOUNG_OBJECTS = 50_000
"""Snapshots hold no cycles. At Python's usual 700, the search for those takes a tenth of a short command's time."""
# A class comes before its base.
ERROR_STATUSES = {
    UsageError: status.WRONG_USAGE,
    StoreError: status.NO_SNAPSHOT,
    SlurmError: status.NO_SNAPSHOT,
    CommandNotFound: status.NOT_FOUND,
    CannotStart: status.CANNOT_START,
}


def console() -> NoReturn:
    """Runs `main` and exits at once. Python's own way out would first take every module apart, which takes time."""
    sys.unraisablehook = raise_again
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        import_libraries()
        exit_status = main()
    except SystemExit as ending:  # from --help, or a signal's handler
        exit_status = int(ending.code or 0)
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except BrokenPipeError:
            pass
        except OSError as error:
            if stream is sys.stdout and not exit_status:
                exit_status = _fail(status.NO_SNAPSHOT, error)
    os._exit(exit_status)


def main(argv: Sequence[str] | None = None) -> int:
    from gputop.cli.parser import is_for_smi, parse
    from gputop.cli.result import Result, print_result

    arguments = sys.argv[1:] if argv is None else argv
    if is_for_smi(arguments) or os.path.basename(sys.argv[0]) == "nvidia-smi":
        from gputop import smi

        return smi.main(arguments)
    try:
        command, options = parse(arguments)
        if sys.stdout is None and options.PRINTS:
            return _fail(status.NO_SNAPSHOT, "standard output is closed")
        from gputop.config import load_config

        result: Result = command.run(options, load_config())
        print_result(result, options)
        return result.status
    except tuple(ERROR_STATUSES) as error:
        return _fail(next(code for kind, code in ERROR_STATUSES.items() if isinstance(error, kind)), error)
    except NotEnoughGpus as error:
        say(str(error))
        return status.NO_SNAPSHOT if isinstance(error, NoDriver) else status.TOO_FEW_GPUS
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return status.OK
    except OSError as error:
        _discard_output()
        return _fail(status.NO_SNAPSHOT, error)
    except Exception as error:
        return _fail(status.CRASH, _describe_crash(error))


def _fail(exit_status: int, cause: object) -> int:
    complain(cause)
    return exit_status


def _describe_crash(error: Exception) -> str:
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error at {os.path.basename(place.filename)}:{place.lineno}: {type(error).__name__}: {error}"


def _discard_output() -> None:
    """Sends what is left of the output nowhere, or Python would try the write again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
