"""Reads how each process on a GPU uses the CPU, memory and storage. Only the last is closed to other users."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from gputop.base.units import MIB
from gputop.collect.proc import procfs
from gputop.collect.proc.cgroups import cpu_quota
from gputop.collect.proc.procfs import TICKS_PER_SECOND, Stat
from gputop.collect.proc.tree import ProcessTree
from gputop.model import HostSide

FLAT_OUT_CORES = 0.8
FAST_GROWTH_BYTES = 4 * MIB
UNEXPLAINED_SHARE, UNEXPLAINED_SECONDS = 0.1, 2.5 / TICKS_PER_SECOND


class Totals(Struct, frozen=True):
    """Counts that only rise. Each rate is the difference of two, under the name that it has in `HostSide`."""

    main_thread_percent: float | None
    main_thread_wakeups_per_second: float | None
    workers_cpu_percent: float
    cpu_wait_percent: float | None
    read_bytes_per_second: int | None
    written_bytes_per_second: int | None


class HostSideReader:
    """Reads the host's side of each process anew with each new tree of processes, and repeats it in between."""

    def __init__(self, *, rates: bool) -> None:
        self._wants_rates = rates
        self._tree: ProcessTree | None = None
        self._meters: dict[tuple[int, int], _Meter] = {}

    def read(self, stats: Mapping[int, Stat], tree: ProcessTree) -> dict[int, dict[str, Any]]:
        """Returns the fields `host` and `worker_pids` for each of these processes."""
        is_renewal, self._tree = tree is not self._tree, tree
        known, self._meters = self._meters, {}
        facts = {}
        for pid, stat in stats.items():
            meter = known.get((pid, stat.start_ticks))
            if meter is None or is_renewal:
                meter = meter or _Meter(pid)
                workers = {worker: tree.stats[worker] for worker in sorted(tree.descendants(pid, without=stats))}
                meter.renew(stat, workers, tree.time if self._wants_rates and is_renewal else None)
            if self._wants_rates and (is_renewal or meter.grows_fast):
                meter.read_memory()
            if meter.host.state != stat.thread_state:
                meter.host = replace(meter.host, state=stat.thread_state)
            self._meters[pid, stat.start_ticks] = meter
            facts[pid] = {"host": meter.host, "worker_pids": meter.worker_pids}
        return facts


class _Meter:
    """Measures one process together with its workers."""

    host: HostSide
    worker_pids: tuple[int, ...]

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._before: tuple[float, Totals, Mapping[int, Stat]] | None = None
        self._threads: dict[tuple[int, int], _Threads] = {}
        self._waited_seconds = 0.0
        self._ran: tuple[float | None, int, int] | None = None
        self._allocated: int | None = None
        self.grows_fast = False
        """Whether its memory is worth reading each round, which tells a steady rise from a step."""

    def renew(self, stat: Stat, workers: Mapping[int, Stat], time: float | None) -> None:
        """Reads `host` and `worker_pids` anew. With no `time`, there are no rates."""
        self.worker_pids = tuple(workers)
        self.host = HostSide(
            state=stat.thread_state,
            workers=len(workers),
            workers_on_disk=sum(worker.thread_state == "disk" for worker in workers.values()),
            cpus_allowed=_cpus_allowed(self._pid),
            cpu_quota=cpu_quota(self._pid),
            **({} if time is None else self._rates(stat, workers, time)),
        )

    def read_memory(self) -> None:
        own = procfs.allocated_bytes(self._pid)
        of_workers = sum(procfs.allocated_bytes(worker) or 0 for worker in self.worker_pids)
        before, self._allocated = self._allocated, (own or 0) + of_workers
        self.grows_fast = before is not None and self._allocated - before >= FAST_GROWTH_BYTES
        if own is not None:  # in whole mebibytes, so that a recording need not note every page
            own, of_workers = own // MIB * MIB, of_workers // MIB * MIB
            self.host = replace(self.host, allocated_bytes=own, workers_allocated_bytes=of_workers)

    def _rates(self, stat: Stat, workers: Mapping[int, Stat], time: float) -> dict[str, Any]:
        totals = self._totals(stat, workers)
        before, self._before = self._before, (time, totals, workers)
        if before is None:
            return {}
        then, earlier_totals, earlier_workers = before
        seconds = time - then
        rates: dict[str, Any] = {}
        for name, total in asdict(totals).items():
            earlier = getattr(earlier_totals, name)
            # A total falls when a worker leaves with its counts, and then tells nothing.
            if total is not None and earlier is not None and total >= earlier:
                rates[name] = round((total - earlier) / seconds, None if "bytes" in name else 1)
        ticks = (worker.cpu_ticks_since(earlier_workers.get(pid)) for pid, worker in workers.items())
        rates["workers_busy"] = sum(count >= FLAT_OUT_CORES * seconds * TICKS_PER_SECOND for count in ticks)
        return rates

    def _totals(self, stat: Stat, workers: Mapping[int, Stat]) -> Totals:
        """Reads the totals. The counts of a worker that has ended pass to its parent, so none is lost."""
        worker_ticks = stat.reaped_ticks + sum(each.cpu_ticks + each.reaped_ticks for each in workers.values())
        waited = self._waited({self._pid: stat, **workers})
        main_seconds = self._main_thread_seconds(stat)
        ran = main_seconds, stat.cpu_ticks, worker_ticks
        if self._before and ran == self._ran and not workers and procfs.has_schedstat():
            return self._before[1]  # it slept throughout, so its other counts have not moved
        self._ran = ran
        read, written = _storage_bytes(self._pid, workers)
        return Totals(
            main_thread_percent=main_seconds and 100 * main_seconds,
            main_thread_wakeups_per_second=procfs.number(procfs.read(self._pid, "status"), b"voluntary_ctxt_switches"),
            workers_cpu_percent=100 * worker_ticks / TICKS_PER_SECOND,
            cpu_wait_percent=None if waited is None else 100 * waited,
            read_bytes_per_second=read,
            written_bytes_per_second=written,
        )

    def _main_thread_seconds(self, stat: Stat) -> float | None:
        """The main thread's CPU time: the scheduler's finer figure if the kernel has one, and else its ticks."""
        if threads := self._threads.get((self._pid, stat.start_ticks)):
            return threads.main_run_seconds
        main_thread = procfs.stat(self._pid, thread=self._pid)
        return main_thread.cpu_ticks / TICKS_PER_SECOND if main_thread else None

    def _waited(self, family: Mapping[int, Stat]) -> float | None:
        if not procfs.has_schedstat():
            return None
        known, self._threads = self._threads, {}
        for pid, stat in family.items():
            threads = self._threads[pid, stat.start_ticks] = known.get((pid, stat.start_ticks)) or _Threads(pid)
            self._waited_seconds += threads.newly_waited(stat)
        return self._waited_seconds


class _Threads:
    """Adds up how long a process's threads wait for a core.

    Most of a job's hundred threads sleep, so only those that ran last time are read, as long as they explain its CPU.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._ticks: int | None = None
        self._times: dict[int, tuple[float, float]] = {}
        self._active = [pid]

    @property
    def main_run_seconds(self) -> float | None:
        return self._times[self._pid][0] if self._pid in self._times else None

    def newly_waited(self, stat: Stat) -> float:
        """The seconds that all its threads have waited since the last call."""
        used = None if self._ticks is None else (stat.cpu_ticks - self._ticks) / TICKS_PER_SECOND
        self._ticks = stat.cpu_ticks
        times = self._read(self._active)
        is_explained = used is not None and self._gain(times, 0) >= used * (1 - UNEXPLAINED_SHARE) - UNEXPLAINED_SECONDS
        if not is_explained:
            times = self._read(procfs.thread_ids(self._pid) if stat.threads > 1 else [self._pid])
        waited = self._gain(times, 1)
        changed = [thread for thread in times if times[thread] != self._times.get(thread)]
        self._active = [self._pid] if used is None else list({self._pid, *changed})
        self._times = self._times | times if is_explained else times
        return waited

    def _read(self, threads: Iterable[int]) -> dict[int, tuple[float, float]]:
        return {thread: times for thread in threads if (times := procfs.run_and_wait_seconds(self._pid, thread))}

    def _gain(self, times: Mapping[int, tuple[float, float]], column: int) -> float:
        return sum(max(now[column] - self._times.get(thread, (0, 0))[column], 0) for thread, now in times.items())


def _storage_bytes(pid: int, workers: Iterable[int]) -> tuple[int | None, int | None]:
    if (own := procfs.read(pid, "io")) is None:
        return None, None
    read = written = 0
    for file in [own, *(procfs.read(worker, "io") for worker in workers)]:
        read += procfs.number(file, b"read_bytes") or 0
        written += procfs.number(file, b"write_bytes") or 0
    return read, written


def _cpus_allowed(pid: int) -> int | None:
    with suppress(OSError):
        return len(os.sched_getaffinity(pid))
    return None
