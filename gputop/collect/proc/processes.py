"""What /proc says of the pids that the driver lists."""

import os
import pwd
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from gputop.base import commands
from gputop.base.text import clip
from gputop.base.units import GIB
from gputop.collect.proc import procfs
from gputop.collect.proc.cgroups import workload
from gputop.collect.proc.frameworks import Inspection
from gputop.collect.proc.procfs import Stat
from gputop.collect.task import Task
from gputop.model import Software

LONGEST_COMMAND, LONGEST_NAME = 8192, 128
MOST_INSPECTORS, STUCK_SECONDS = 16, 0.05
SOONEST_REVISIT, LATEST_REVISIT = 1.0, 60.0

Facts = dict[str, Any]


@lru_cache(maxsize=1024)
def user_name(uid: int) -> str:
    with suppress(KeyError, OverflowError):
        return pwd.getpwuid(uid).pw_name.encode(errors="replace").decode()
    return str(uid)


class KnownProcess:
    """One process for as long as it lives."""

    def __init__(self, pid: int, stat: Stat, *, is_doubtful: bool) -> None:
        self._is_doubtful = is_doubtful
        self.pid = pid
        self.stat = stat
        self.inspecting = False
        self._read_at = time.monotonic()
        self._cpu_percent = _cpu_percent(stat.cpu_ticks, stat.age_seconds)
        self._lasting: Facts = {} if is_doubtful else {"name": stat.comm, "start_time": stat.start_time}
        self._inspected: tuple[Stat, float] | None = None

    def advance(self, stat: Stat) -> None:
        now = time.monotonic()
        self._cpu_percent = _cpu_percent(stat.cpu_ticks - self.stat.cpu_ticks, now - self._read_at)
        self.stat, self._read_at = stat, now

    def facts(self) -> Facts:
        """Fields of `Process`. Empty unless this is known to be the process that the driver means."""
        if not self._lasting:
            return {}
        return {
            **self._lasting,
            "cpu_percent": self._cpu_percent,
            "host_memory_bytes": self.stat.resident_bytes,
            "parent_pid": self.stat.parent_pid,
        }

    def needs_inspection(self) -> bool:
        """Again only once it has changed, and the more seldom the older it is."""
        if self.inspecting or self._inspected is None:
            return not self.inspecting
        (then, at), now = self._inspected, self.stat
        if (then.threads, then.mapped_bytes) == (now.threads, now.mapped_bytes):
            return then.comm != now.comm
        has_leapt = abs(now.mapped_bytes - then.mapped_bytes) >= GIB  # as on importing a framework
        pause = 0 if has_leapt else min(now.age_seconds / 4, LATEST_REVISIT)
        return self._read_at - at >= max(pause, SOONEST_REVISIT)

    def inspect(self) -> None:
        stat = self.stat
        facts = _lasting_facts(self.pid, stat, self._is_doubtful)
        after = procfs.stat(self.pid)
        self._lasting = facts if after and after.start_ticks == stat.start_ticks else {}
        self._inspected, self.inspecting = (stat, self._read_at), False


class ProcessReader:
    """Reads one small file for each process and round, and keeps what is costly by pid and start time."""

    def __init__(self, *, pids_are_local: bool = False) -> None:
        self._doubts_pids = not pids_are_local and procfs.in_container()
        self._known: dict[int, KnownProcess] = {}

    def describe(self, pids: Iterable[int], deadline: float) -> dict[int, Facts]:
        """The facts of each pid that exists here. All other pids are forgotten."""
        previous, self._known = self._known, {}
        for pid in pids:
            if (stat := procfs.stat(pid)) is None:
                continue
            if (known := previous.get(pid)) and known.stat.start_ticks == stat.start_ticks:
                known.advance(stat)
            else:
                known = KnownProcess(pid, stat, is_doubtful=self._doubts_pids)
            self._known[pid] = known
        _inspect([known for known in self._known.values() if known.needs_inspection()], deadline)
        return {pid: known.facts() for pid, known in self._known.items()}


def program_of(pid: int) -> str | None:
    """The first word of the command, as it was started, of a pid that the driver lists."""
    arguments = procfs.arguments(pid)
    if not arguments or (procfs.in_container() and _is_stranger(pid, Inspection(pid, ""))):
        return None
    return clip(commands.masked(arguments[:1]), LONGEST_COMMAND)


def _is_stranger(pid: int, inspection: Inspection) -> bool:
    """A host pid can happen to be some other process's in a container."""
    return pid == os.getpid() or not inspection.may_use_a_gpu()


def _inspect(processes: list[KnownProcess], deadline: float) -> None:
    """On other threads: reading the maps or arguments of a process that is stuck in the driver blocks."""
    queue = deque(processes)

    def work() -> None:
        while True:
            try:
                known = queue.popleft()
            except IndexError:
                return
            known.inspecting = True
            known.inspect()

    tasks: list[Task[None]] = []
    waiting = len(queue)
    while queue and time.monotonic() < deadline:
        if len(queue) == waiting and len(tasks) < MOST_INSPECTORS:  # none is at work, or all are stuck
            tasks.append(Task(work))
        waiting = len(queue)
        tasks[-1].wait(min(deadline, time.monotonic() + STUCK_SECONDS))
    for task in tasks:
        if task.wait(deadline):
            task.result()
    queue.clear()  # the next round takes up the rest


def _lasting_facts(pid: int, stat: Stat, is_doubtful: bool) -> Facts:
    if (uid := procfs.real_uid(pid)) is None:
        return {}
    arguments = procfs.arguments(pid) or [stat.comm]
    name = clip(commands.masked([commands.job_name(arguments) or stat.comm]), LONGEST_NAME)
    inspection = Inspection(pid, name)
    if is_doubtful and _is_stranger(pid, inspection):
        return {}
    software = inspection.software()
    return {
        "user": user_name(uid),
        "uid": uid,
        "name": name,
        "command": clip(commands.masked(arguments), LONGEST_COMMAND),
        "framework": inspection.framework,
        "software": software,
        "start_time": stat.start_time,
        "launcher_pid": _launcher(stat.parent_pid, arguments, software),
        **workload((procfs.read(pid, "cgroup") or b"").decode(errors="replace")),
    }


def _launcher(parent: int, arguments: list[str], software: Software) -> int | None:
    """The parent, if it started this process as a part of one job. A shell or a notebook server does not."""
    if parent <= 1:
        return None
    is_rank = bool({"RANK", "LOCAL_RANK"} & set(software.settings or ())) or "--multiprocessing-fork" in arguments
    parents = [] if is_rank else procfs.arguments(parent)
    is_fork = parents[1:] == arguments[1:] and commands.job_name(parents) == commands.job_name(arguments)
    return parent if is_rank or is_fork or commands.job_name(parents) in commands.LAUNCHERS else None


def _cpu_percent(ticks: int, seconds: float) -> float:
    return round(100 * ticks / max(seconds * procfs.TICKS_PER_SECOND, 1), 1)
