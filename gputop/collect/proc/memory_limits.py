"""Reads how full the cgroups and the /dev/shm of the processes on a GPU are."""

import os
import re
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gputop.collect.proc import procfs
from gputop.collect.proc.cgroups import cgroup_memory, memory_limits
from gputop.collect.proc.procfs import Stat
from gputop.collect.sampling_options import SELDOM_SECONDS
from gputop.collect.task import Task
from gputop.model.host_memory import SharedMemory, is_low

PATIENCE_SECONDS, OUTDATED_SECONDS = 0.2, 30
# OpenMP and CUDA each keep a tiny file there in every process, which needs no more room later.
SHARED_FILE = rb"(?m)(?:^| )/dev/shm/(?!__KMP_REGISTERED_LIB|cuda_injection_path)"

Limits = dict[tuple[int, int], dict[str, Any]]
"""The fields `cgroup_memory` and `shared_memory`, by a process's pid and start."""


class _Surroundings(Struct, frozen=True):
    """What does not change while a process is on a GPU: its cgroups, and the device of its /dev/shm."""

    cgroups: bytes
    shm_device: int | None


class MemoryLimitReader:
    """Reads seldom, and on a thread, since a path in another's container or the maps of a stuck process may hang."""

    def __init__(self) -> None:
        self._task: Task[Limits] | None = None
        self._latest: Limits = {}
        self._known: dict[tuple[int, int], _Surroundings] = {}

    def read(self, stats: Mapping[int, Stat], deadline: float) -> dict[int, dict[str, Any]]:
        """Returns the latest fields of those processes that have been read."""
        keys = [(pid, each.start_ticks) for pid, each in stats.items()]
        if not keys:
            return {}
        if self._task is None or self._task.is_stale(SELDOM_SECONDS):
            self._task = Task(partial(self._read, keys))
        if self._task.wait(min(deadline, self._task.started + PATIENCE_SECONDS)):
            self._latest = self._task.result()
        elif time.monotonic() - self._task.started > OUTDATED_SECONDS:
            self._latest = {}
        return {key[0]: self._latest[key] for key in keys if key in self._latest}

    def _read(self, keys: list[tuple[int, int]]) -> Limits:
        """Reads each cgroup and each /dev/shm once, however many processes share it."""
        self._known = {key: self._known.get(key) or _surroundings(key[0]) for key in keys}
        read_cgroup = cache(cgroup_memory)
        shms: dict[int | None, SharedMemory] = {}
        limits: Limits = {}
        for key, known in self._known.items():
            device = known.shm_device
            if device is not None and device not in shms and (found := _shared_memory(key[0], device)):
                shms[device] = found
            if (shm := shms.get(device)) and is_low(shm):
                shm = replace(shm, is_needed=_uses_shared_memory(key[0]))
            above = filter(None, (read_cgroup(*limit) for limit in memory_limits(known.cgroups)))
            tightest = min(above, key=lambda memory: memory.free_bytes, default=None)
            limits[key] = {"cgroup_memory": tightest, "shared_memory": shm}
        return limits


def _surroundings(pid: int) -> _Surroundings:
    device = None
    with suppress(OSError):
        found = os.lstat(f"/proc/{pid}/root/dev/shm")  # a link would lead into our own root, and not its
        device = found.st_dev if stat.S_ISDIR(found.st_mode) else None
    return _Surroundings(procfs.read(pid, "cgroup") or b"", device)


def _shared_memory(pid: int, device: int) -> SharedMemory | None:
    with suppress(OSError):
        sizes = os.statvfs(f"/proc/{pid}/root/dev/shm")
        total, free = sizes.f_blocks * sizes.f_frsize, sizes.f_bavail * sizes.f_frsize
        return SharedMemory(device=device, total_bytes=total, used_bytes=total - free) if total else None
    return None


def _uses_shared_memory(pid: int) -> bool:
    if any(re.match(SHARED_FILE, os.fsencode(path)) for _, path in procfs.open_files(pid)):
        return True
    with suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
        return bool(re.search(SHARED_FILE, maps.read()))
    return False
