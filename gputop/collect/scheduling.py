"""How a program that samples in the background keeps out of the jobs' way. A sandbox may refuse any of it."""

import ctypes
import os
from contextlib import suppress
from functools import cache


def give_way_to_jobs() -> None:
    """From now on, a thread that wakes waits for its turn on a core. Its share of CPU time stays the same."""
    with suppress(OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def bring_to_this_core(thread_id: int) -> None:
    """Threads take turns at the interpreter anyway, and a turn that passes to another core has to wake that core."""
    with suppress(OSError, ValueError):
        os.sched_setaffinity(thread_id, {_c_library().sched_getcpu()})


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
