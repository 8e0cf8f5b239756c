"""Processes that are on no GPU but may explain something: busy jobs, and holders of the device files."""

import os
import time
from collections.abc import Iterator, Sequence

from gputop.collect.proc import procfs
from gputop.collect.proc.processes import Facts, ProcessReader
from gputop.collect.proc.procfs import Stat
from gputop.collect.task import Task
from gputop.model import Bystander, Gpu, Process
from gputop.model.availability import unexplained_bytes

SCAN_SECONDS, FILE_SCAN_SECONDS = 5, 30
BUSY_CORES = 0.05  # below the rules' own limit, which has the last word
MOST_HOLDERS = 20
KERNEL_THREADS = 2  # their parent's pid
# These hold the device files open and no memory.
MONITORS = ("nvidia-", "nv-", "dcgm", "nvtop", "nvitop", "gpustat", "gputop", "btop")


class Bystanders:
    """All of /proc is walked seldom. Only what that turns up is followed in each round."""

    def __init__(self, *, pid: int | None = None) -> None:
        """With a `pid`, that process is always reported, and /proc is walked each time."""
        self._pid = pid
        self._processes = ProcessReader(pids_are_local=True)
        self._scanned_at: float | None = None
        self._stats: dict[int, Stat] = {}
        self._were_on_gpu: set[int] = set()
        self._busy: set[int] = set()
        self._file_scan: Task[set[int]] | None = None
        self._holders: set[int] = set()

    def find(self, gpus: Sequence[Gpu], deadline: float) -> tuple[Bystander, ...]:
        listed = [process for gpu in gpus for process in gpu.processes or ()]
        computing = {process.pid for process in listed if process.computes}
        self._were_on_gpu |= computing
        if self._pid or self._scanned_at is None or time.monotonic() - self._scanned_at >= SCAN_SECONDS:
            self._scan()
        holders = self._find_holders(gpus, deadline) - {process.pid for process in listed}
        asked = {self._pid} if self._pid else set()
        described = self._processes.describe(((self._busy | holders | asked) - computing), deadline)
        return tuple(
            Bystander(
                process=Process(pid=pid, **facts),
                gpu_relative_pid=self._relative(pid, computing),
                holds_gpu_files=pid in holders,
            )
            for pid, facts in sorted(described.items())
            if pid in holders or pid in asked or _has_framework(facts)
        )

    def _scan(self) -> None:
        now, before = time.monotonic(), self._stats
        pids = set(_pids())
        self._were_on_gpu &= pids
        self._stats, self._busy = {}, set()
        for pid in pids:
            known = before.get(pid)
            # A kernel thread is never a job, nor is one that has left its GPU falling back: neither is read again.
            if known and (known.parent_pid == KERNEL_THREADS or pid in self._were_on_gpu):
                self._stats[pid] = known
            elif stat := procfs.stat(pid):
                self._stats[pid] = stat
                if known and known.start_ticks == stat.start_ticks and self._scanned_at:
                    ticks, seconds = stat.cpu_ticks - known.cpu_ticks, now - self._scanned_at
                else:
                    ticks, seconds = stat.cpu_ticks, stat.age_seconds
                if stat.mapped_bytes and ticks > BUSY_CORES * seconds * procfs.TICKS_PER_SECOND:
                    self._busy.add(pid)
        self._busy -= {os.getpid(), *self._were_on_gpu}
        self._scanned_at = now

    def _find_holders(self, gpus: Sequence[Gpu], deadline: float) -> set[int]:
        if not any(map(unexplained_bytes, gpus)):
            self._file_scan, self._holders = None, set()
            return set()
        scan = self._file_scan
        if scan is None or (scan.finished and time.monotonic() - scan.started > FILE_SCAN_SECONDS):
            suspects = [pid for pid, stat in self._stats.items() if not stat.comm.startswith(MONITORS)]
            scan = self._file_scan = Task(lambda: set(filter(procfs.holds_gpu_file, suspects)) - {os.getpid()})
        if scan.wait(deadline):
            self._holders = set(sorted(scan.result())[:MOST_HOLDERS])
        return self._holders

    def _relative(self, pid: int, computing: set[int]) -> int | None:
        """An ancestor or a child that is on a GPU: this one then loads its data, or leads it."""
        children = (job for job in computing if job in self._stats and self._stats[job].parent_pid == pid)
        return next((job for job in procfs.lineage(pid) if job in computing), None) or min(children, default=None)


def _pids() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdecimal())


def _has_framework(facts: Facts) -> bool:
    return facts.get("framework") in ("tensorflow", "pytorch", "jax")
