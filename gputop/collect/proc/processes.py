"""Reads what /proc says of the pids that the driver lists."""

import os
import pwd
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from gputop.base import commands
from gputop.base.secrets import masked
from gputop.base.text import clip
from gputop.base.units import GIB
from gputop.collect.proc import procfs
from gputop.collect.proc.cgroups import workload
from gputop.collect.proc.frameworks import LoadedSoftware, settings_of
from gputop.collect.proc.hangup import has_undone_nohup
from gputop.collect.proc.launchers import launch_facts
from gputop.collect.proc.libraries import Lookalikes
from gputop.collect.proc.procfs import Stat
from gputop.collect.proc.servers import server_of
from gputop.collect.task import Task
from gputop.model import Process, ProcessDetails, Software
from gputop.model.programs import framework_of

if TYPE_CHECKING:
    from gputop.collect.proc.titles import Title

LONGEST_COMMAND, LONGEST_JOB_ID = 8192, 10
MOST_INSPECTORS, PROCESSES_PER_INSPECTOR, STUCK_SECONDS = 16, 40, 0.05
MOST_READ_SINGLY = 16
TITLE_SECONDS = 0.2
SOONEST_REVISIT, LATEST_REVISIT = 1.0, 60.0
OUTLASTS_ITS_END = (
    "user",
    "uid",
    "name",
    "title",
    "title_is_public",
    "command",
    "framework",
    "start_time",
    "worker_pids",
)

Facts = dict[str, Any]
"""Fields of `Process`, by name."""


@lru_cache(maxsize=1024)
def user_name(uid: int) -> str:
    with suppress(KeyError, OverflowError):
        return pwd.getpwuid(uid).pw_name.encode(errors="replace").decode()
    return str(uid)


class KnownProcess:
    """Keeps what has been read of one process, for as long as it lives."""

    def __init__(self, pid: int, stat: Stat, *, is_doubtful: bool, is_named: bool = False) -> None:
        """A doubtful pid is the driver's in a container, and may mean some other process here."""
        self._is_doubtful, self._is_named = is_doubtful, is_named
        self._title: Task[Title | None] | None = None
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
        if (facts := self._lasting).get("launcher_undid_nohup"):  # the risk is over once its shell has left
            facts["launcher_undid_nohup"] = has_undone_nohup(facts["launcher_pid"])

    @property
    def is_meant(self) -> bool:
        """Whether it is known to be the process that the driver means."""
        return bool(self._lasting)

    def facts(self) -> Facts:
        """The fields of `Process` that /proc gives."""
        if not self.is_meant:
            return {}
        title = self._title.result() if self._title and self._title.finished else None
        facts = self._lasting | {
            "cpu_percent": self._cpu_percent,
            "host_memory_bytes": self.stat.resident_bytes,
            "parent_pid": self.stat.parent_pid,
            "ended": self.stat.has_ended,
        }
        return facts | {"title": title.text, "title_is_public": title.is_public} if title else facts

    def needs_inspection(self) -> bool:
        """Whether its command and libraries are due to be read: when it has changed, and less often as it ages."""
        if self.inspecting or self._inspected is None:
            return not self.inspecting
        if self.stat.letter == b"Z":  # its command and libraries can no longer be read
            return False
        (then, at), now = self._inspected, self.stat
        if (then.threads, then.mapped_bytes) == (now.threads, now.mapped_bytes):
            return then.comm != now.comm
        has_leapt = abs(now.mapped_bytes - then.mapped_bytes) >= GIB  # as on importing a framework
        pause = 0 if has_leapt else min(now.age_seconds / 4, LATEST_REVISIT)
        return self._read_at - at >= max(pause, SOONEST_REVISIT)

    def inspect(self, lookalikes: Lookalikes | None = None) -> None:
        """Reads its command and libraries. If it exits meanwhile, which clears those first, the old ones stay."""
        stat = self.stat
        facts = _lasting_facts(self.pid, stat, self._is_doubtful, self._lasting.get("software"), lookalikes)
        after = procfs.stat(self.pid)
        if after and after.start_ticks == stat.start_ticks and (after.mapped_bytes or not self._inspected):
            if facts.get("command") != self._lasting.get("command"):
                self._title = None
            self._lasting = facts
            self._seek_title(Process(pid=self.pid, **facts))
        self._inspected, self.inspecting = (stat, self._read_at), False

    def _seek_title(self, process: Process) -> None:
        """Looks for it on a thread of its own, since a file system may hang. Once it is found, it stays."""
        is_missing = self._title is None or (self._title.finished and not self._title.result())
        if is_missing and (process.is_notebook or process.program.title_options):
            from gputop.collect.proc.titles import title_of

            self._title = Task(partial(title_of, process, is_named=self._is_named))
            self._title.wait(time.monotonic() + TITLE_SECONDS)


class ProcessReader:
    """Reads one small file for each process and round, and keeps what is costly by pid and start time."""

    def __init__(self, *, pids_are_local: bool = False, named_pid: int | None = None) -> None:
        """`named_pid` is the process that the caller has asked about."""
        self._named_pid = named_pid
        self._doubts_pids = not pids_are_local and procfs.in_container()
        self._known: dict[int, KnownProcess] = {}

    def describe(self, pids: Iterable[int], deadline: float) -> dict[int, Facts]:
        """Returns the facts of each pid that exists here, and forgets all other pids."""
        previous, self._known = self._known, {}
        for pid in pids:
            if (stat := procfs.stat(pid)) is None:
                continue
            if (known := previous.get(pid)) and known.stat.start_ticks == stat.start_ticks:
                known.advance(stat)
            else:
                known = KnownProcess(pid, stat, is_doubtful=self._doubts_pids, is_named=pid == self._named_pid)
            self._known[pid] = known
        if due := [known for known in self._known.values() if known.needs_inspection()]:
            _inspect(due, deadline)
        return {pid: known.facts() for pid, known in self._known.items()}

    @property
    def living(self) -> dict[int, Stat]:
        """The last described processes that have not ended, and are known to be the ones that the driver means."""
        return {pid: known.stat for pid, known in self._known.items() if known.is_meant and not known.stat.has_ended}


def facts_of_ended(pid: int, last: Facts) -> Facts:
    """The facts of a listed pid of which /proc has a zombie or nothing. `last` is what was last known."""
    if not last and (procfs.in_container() or not procfs.is_gone(pid)):
        return {}
    return {key: last[key] for key in OUTLASTS_ITS_END if key in last} | {"ended": True}


def details_of(process: Process) -> ProcessDetails | None:
    """Reads what is too costly or too private for every snapshot, or None if the pid is another process's by now."""
    import psutil

    from gputop.collect.proc.titles import title_of

    directory = None
    with suppress(psutil.Error):
        directory = os.fsencode(psutil.Process(process.pid).cwd()).decode(errors="replace") or None
    command = masked(procfs.arguments(process.pid))
    if (stat := procfs.stat(process.pid)) is None or stat.start_time != process.start_time:
        return None
    ancestors = ((pid, clip(masked(procfs.arguments(pid)), 300)) for pid in procfs.lineage(stat.parent_pid))
    title = None if process.title else title_of(process, is_named=True)
    return ProcessDetails(command, directory, tuple(ancestors), title=title.text if title else None)


def _inspect(processes: list[KnownProcess], deadline: float) -> None:
    """Inspects the processes on other threads, since reading the maps of one that is stuck in the driver blocks."""
    queue = deque(processes)
    lookalikes: Lookalikes | None = {} if len(processes) > MOST_READ_SINGLY else None

    def work() -> None:
        while True:
            try:
                known = queue.popleft()
            except IndexError:
                return
            known.inspecting = True
            known.inspect(lookalikes)

    # The kernel does most of the work, so a crowd is shared out among a few cores.
    tasks = [Task(work) for _ in range(min(len(queue) // PROCESSES_PER_INSPECTOR, (os.cpu_count() or 1) - 1, 3))]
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


def _lasting_facts(
    pid: int, stat: Stat, is_doubtful: bool, earlier: Software | None, lookalikes: Lookalikes | None
) -> Facts:
    if (uid := procfs.real_uid(pid)) is None:
        return {}
    arguments = procfs.arguments(pid) or [stat.comm]
    name = commands.safe_name(arguments) or commands.safe_name([stat.comm])
    command = clip(masked(arguments), LONGEST_COMMAND)
    server = server_of(pid, stat.parent_pid, arguments)
    loaded = LoadedSoftware(pid, server.framework if server else framework_of(name, command), lookalikes)
    if is_doubtful and loaded.is_another_process():
        return {}
    software = loaded.software()
    if earlier and software.settings is None:  # a title has overwritten them since
        software = replace(software, settings=earlier.settings)
    if server and server.pid and software.settings is None:
        software = replace(software, settings=settings_of(server.pid))
    return {
        "user": user_name(uid),
        "uid": uid,
        "name": name,
        "command": command,
        "server_command": clip(masked(server.arguments), LONGEST_COMMAND) or None if server else None,
        "framework": loaded.framework,
        "software": software,
        "start_time": stat.start_time,
        **launch_facts(stat.parent_pid, arguments, software.settings or {}, server.pid if server else None),
        **_workload(pid, software.settings or {}),
    }


def _workload(pid: int, settings: Mapping[str, str]) -> Facts:
    """A cluster need not use cgroups, and then only the environment ties a process to its Slurm job."""
    facts = workload((procfs.read(pid, "cgroup") or b"").decode(errors="replace"))
    by_cgroup, named = facts["slurm_job_id"], settings.get("SLURM_JOB_ID", "")
    job_id = by_cgroup or (named if named.isdecimal() and len(named) <= LONGEST_JOB_ID else None)
    return {**facts, "slurm_job_id": job_id, "in_slurm_cgroup": bool(by_cgroup)}


def _cpu_percent(ticks: int, seconds: float) -> float:
    return round(100 * ticks / max(seconds * procfs.TICKS_PER_SECOND, 1), 1)
