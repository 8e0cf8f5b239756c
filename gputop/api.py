"""`gputop.snapshot()`."""

import os
import threading
from functools import lru_cache

from gputop.base.units import checked_timeout
from gputop.collect.plan import Plan
from gputop.collect.sampler import Sampler
from gputop.config import load_config
from gputop.model import Snapshot
from gputop.monitor import Monitor
from gputop.sources.live import Live


def snapshot(*, timeout: float = 5) -> Snapshot:
    """This machine now, with its findings. Without a driver it has no GPUs, and a finding says why.

    NVML is started once, and later calls build on the history of earlier ones. `timeout` is how many seconds
    a GPU may stay silent.
    """
    monitor, lock = _monitor(os.getpid(), checked_timeout(timeout))
    with lock:
        return monitor.observe(timeout)[0].snapshot


@lru_cache(maxsize=4)
def _monitor(pid: int, timeout: float) -> tuple[Monitor, threading.Lock]:
    """Kept by pid, since a forked child has none of its threads."""
    source = Live(Sampler(timeout, Plan()))
    return Monitor(source, load_config().limits, interval=1, steady=False), threading.Lock()
