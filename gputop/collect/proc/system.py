"""The host's CPU, memory and load."""

import os
from contextlib import suppress

import psutil

from gputop.model import System


class SystemReader:
    def __init__(self) -> None:
        self._ticks: tuple[float, float] | None = None

    def read(self) -> System | None:
        with suppress(OSError):  # sandboxes leave out parts of /proc
            memory = psutil.virtual_memory()
            return System(
                cpu_count=os.cpu_count(),
                cpu_percent=self._cpu_percent(),
                load_average=round(os.getloadavg()[0], 2),
                memory_total_bytes=memory.total,
                memory_used_bytes=memory.total - memory.available,
            )
        return None

    def _cpu_percent(self) -> float | None:
        """`psutil.cpu_percent` would call the unknown first reading 0."""
        times = psutil.cpu_times()
        total, idle = sum(times) - times.guest - times.guest_nice, times.idle + times.iowait
        before, self._ticks = self._ticks, (total, idle)
        if before is None or total <= before[0]:
            return None
        return round(min(max(100 - 100 * (idle - before[1]) / (total - before[0]), 0), 100), 1)
