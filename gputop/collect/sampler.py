"""Takes snapshots of this machine."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gputop.base.errors import DriverError
from gputop.collect.assemble import assemble_gpu
from gputop.collect.claim_sockets import read_entries
from gputop.collect.nvml.driver import Driver, take_driver
from gputop.collect.nvml.gpu import DriverReading, GpuReader
from gputop.collect.ownership import may_look_into
from gputop.collect.proc.bystanders import BystanderFinder
from gputop.collect.proc.host_side import HostSideReader
from gputop.collect.proc.memory_limits import MemoryLimitReader
from gputop.collect.proc.orphans import OrphanFinder
from gputop.collect.proc.processes import Facts, ProcessReader, facts_of_ended
from gputop.collect.proc.procfs import Stat, host_name
from gputop.collect.proc.system import SystemReader
from gputop.collect.proc.tree import ProcessTree
from gputop.collect.sampling_options import SamplingOptions, StackRequest
from gputop.collect.task import Task
from gputop.model import Gpu, Job, Snapshot, now

if TYPE_CHECKING:
    from gputop.collect.claims import ClaimReader
    from gputop.collect.logs.reader import LogReader
    from gputop.collect.mps import MpsClientLists
    from gputop.collect.mps_limits import MpsLimitReader
    from gputop.collect.stacks.sampler import StackSampler

SHORTEST_RATE_SECONDS = 0.2  # the kernel counts CPU time in hundredths
CLOSING_SECONDS = 1


def blank_snapshot() -> Snapshot:
    return Snapshot(time=now(), host=host_name())


def _shut_down(start: Task[Driver], readers: list[GpuReader]) -> None:
    while start.finished is None or any(reader.is_waiting for reader in readers):
        time.sleep(CLOSING_SECONDS)  # what a call still uses must not be freed
    for reader in readers:
        reader.close()
    if not start.has_failed:
        start.result().shut_down()


def _has_client_without_server(gpu: Gpu) -> bool:
    """Whether only the daemons can tell which of the GPU's servers a client has."""
    return any(process.mps_role == "client" and process.mps_server_pid is None for process in gpu.processes or ())


class Sampler:
    """Starts NVML once, and asks all GPUs at the same time. `timeout` is how long anything may stay silent."""

    def __init__(self, timeout: float, sampling: SamplingOptions) -> None:
        self._timeout = timeout
        self._sampling = sampling
        self._start: Task[Driver] | None = take_driver()
        self._readers: list[GpuReader] = []
        self._begun: Task[Driver] | None = None
        self._processes = ProcessReader(named_pid=sampling.pid)
        self._mps_clients = ProcessReader()
        self._facts: dict[int, Facts] = {}
        self._tree: ProcessTree | None = None
        self._tree_due = 0.0
        self._host_sides = HostSideReader(rates=sampling.rates)
        self._memory_limits = MemoryLimitReader()
        self._orphans = OrphanFinder()
        self._bystanders = BystanderFinder(sampling.pid)
        self._system = SystemReader()
        self._logs: LogReader | None = None
        self._stacks: StackSampler | None = None
        self.stack_requests: Sequence[StackRequest] = ()
        """Whose stacks are sampled from the next snapshot on, besides those in the options."""

    def begin(self) -> None:
        """Starts to ask the GPUs for the next `sample`, so that the caller can work while they answer."""
        self._begun = Task(self._ask_gpus)

    def sample(self, wait_seconds: float) -> Snapshot:
        """A snapshot without findings. No step is waited for longer than `wait_seconds`.

        Raises `DriverError` if NVML does not start. The next call tries again.
        """
        begun, self._begun = self._begun, None
        driver = begun.join() if begun else self._ask_gpus()
        deadline = time.monotonic() + wait_seconds
        gpus = self._with_processes([reader.finish(deadline) for reader in self._readers], wait_seconds)
        if self._sampling.mps_limits and any(process.mps_role for gpu in gpus for process in gpu.processes or ()):
            gpus = self._mps_limits.add(gpus, time.monotonic() + wait_seconds)
        bystanders = self._bystanders.find(gpus, self._tree, time.monotonic() + wait_seconds) if self._tree else ()
        snapshot = replace(
            blank_snapshot(),
            driver_version=driver.version,
            cuda_version=driver.cuda_version,
            system=self._system.read(),
            gpus=gpus,
            bystanders=bystanders,
        )
        if self._sampling.logs:
            snapshot = self._with_logs(snapshot, time.monotonic() + wait_seconds)
        snapshot = self._with_stacks(snapshot)
        entries = read_entries() if self._sampling.claims else ()
        return self._claims.add(snapshot, entries, time.monotonic() + wait_seconds) if entries else snapshot

    def driver(self) -> Driver:
        """Its NVML, once that has started. Raises `DriverError`, and the next call tries again."""
        start = self._start = self._start or take_driver()
        if not start.wait(start.started + self._timeout):
            raise DriverError("silent", f"NVML did not start within {self._timeout:g} s")
        if start.has_failed:
            self._start = None
        return start.result()

    def close(self) -> None:
        """Gives back all that it holds of the driver, for a program that lives on. No `sample` may be under way.

        While a call hangs in the driver, that is done in the background.
        """
        start, readers, self._start, self._readers = self._start, self._readers, None, []
        if self._logs:
            self._logs.close()
        if self._stacks:
            self._stacks.close()
        if start:
            is_hung = start.finished is None or any(reader.is_waiting for reader in readers)
            Task(lambda: _shut_down(start, readers)).wait(0 if is_hung else time.monotonic() + CLOSING_SECONDS)

    # Most snapshots have no claim and no MPS, so these readers are loaded when they are first needed.
    @cached_property
    def _claims(self) -> "ClaimReader":
        from gputop.collect.claims import ClaimReader

        return ClaimReader()

    @cached_property
    def _client_lists(self) -> "MpsClientLists":
        from gputop.collect.mps import MpsClientLists

        return MpsClientLists()

    @cached_property
    def _mps_limits(self) -> "MpsLimitReader":
        from gputop.collect.mps_limits import MpsLimitReader

        return MpsLimitReader()

    def _ask_gpus(self) -> Driver:
        driver = self.driver()
        indices = range(driver.gpu_count)
        self._readers = self._readers or [GpuReader(driver, index, self._timeout, self._sampling) for index in indices]
        for reader in self._readers:
            reader.begin()
        return driver

    def _with_logs(self, snapshot: Snapshot, deadline: float) -> Snapshot:
        """The readers are loaded only once there is a job to look into."""
        pid = self._sampling.pid
        if not self._logs and any(may_look_into(p, is_named=bool(pid)) for _, p in snapshot.placements()):
            from gputop.collect.logs.reader import LogReader

            self._logs = LogReader(pid)
        return self._logs.add(snapshot, self._tree, deadline) if self._logs else snapshot

    def _with_stacks(self, snapshot: Snapshot) -> Snapshot:
        """A job that several requests ask about is sampled for the first. Nothing is loaded until there is one."""
        asked: dict[int, tuple[Job, StackRequest]] = {}
        for request in filter(None, (self._sampling.stacks, *self.stack_requests)):
            for job in filter(request.filters.shows_job, snapshot.jobs):
                is_named = request.is_named or (self._sampling.pid is not None and job.includes(self._sampling.pid))
                asked.setdefault(job.lead.pid, (job, replace(request, is_named=is_named)))
        if asked and not self._stacks:
            from gputop.collect.stacks.sampler import StackSampler

            self._stacks = StackSampler()
        return self._stacks.add(snapshot, list(asked.values()), self._tree) if self._stacks else snapshot

    def _with_processes(self, readings: list[DriverReading], wait_seconds: float) -> tuple[Gpu, ...]:
        deadline = time.monotonic() + wait_seconds
        facts = self._describe({pid for reading in readings for pid in reading.listed or ()}, deadline)
        gpus = [assemble_gpu(reading, facts, {}) for reading in readings]
        servers = {
            process.pid: process.software.settings if process.software else None
            for gpu in gpus
            if gpu.before_volta or _has_client_without_server(gpu)
            for process in gpu.processes or ()
            if process.mps_role == "server"
        }
        if not servers:
            return tuple(gpus)
        clients = self._client_lists.of(servers, deadline)
        pids = {pid for pids in clients.values() for pid in pids}
        facts |= self._mps_clients.describe(pids - facts.keys(), time.monotonic() + wait_seconds)
        return tuple(
            assemble_gpu(reading, facts, clients, is_before_volta=gpu.before_volta) if pids else gpu
            for gpu, reading in zip(gpus, readings, strict=True)
        )

    def _describe(self, pids: set[int], deadline: float) -> dict[int, Facts]:
        facts = self._processes.describe(pids, deadline)
        for pid in pids:
            if pid not in facts or facts[pid].get("ended"):
                facts[pid] = facts_of_ended(pid, self._facts.get(pid) or facts.get(pid, {}))
        if self._sampling.other_processes:
            living = self._processes.living
            tree = self._renewed_tree(living)
            for pid, host_side in self._host_sides.read(living, tree).items():
                facts[pid] |= host_side
            for pid, limits in self._memory_limits.read(living, deadline).items():
                facts[pid] |= limits
            for pid, left_behind in self._orphans.read(living, facts, tree, deadline).items():
                facts[pid]["left_behind_pids"] = left_behind
        self._facts = facts
        return dict(facts)

    def _renewed_tree(self, fresh: Mapping[int, Stat]) -> ProcessTree:
        """The tree of processes, read anew if that is due. The second is due at once, since rates need two."""
        if self._tree is None or time.monotonic() >= self._tree_due:
            pause = self._sampling.costly_seconds if self._tree else 0
            self._tree = ProcessTree(fresh)
            self._tree_due = self._tree.time + max(pause, SHORTEST_RATE_SECONDS)
        return self._tree
