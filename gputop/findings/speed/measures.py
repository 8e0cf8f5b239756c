"""Reduces a window of snapshots to the means that verdicts rest on. A mean with no readings is None, never 0."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gputop.findings.stacks.samples import JobSamples, samples_of
from gputop.model import Gpu, Job, Process, ProcessKey, Snapshot
from gputop.model.availability import CudaDevice

if TYPE_CHECKING:
    from gputop.findings.nodes.joined import Nodes

BUSY_PERCENT = 85  # healthy jobs leave a few percent between their steps, and little can be gained above this
WORKING_PERCENT = 1  # the smallest share that the driver reports
CPU_WORK_SHARE = 0.5  # of the GPU's idle time: a process that computes for so much of it is the reason for it
# What one lane of each PCIe generation carries in practice, in bytes a second: four fifths of its nominal rate.
LANE_BYTES = {1: 0.2e9, 2: 0.4e9, 3: 0.79e9, 4: 1.58e9, 5: 3.15e9, 6: 6.05e9}


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known, or None if none is."""
    numbers = [value for value in values if value is not None]
    return sum(numbers) / len(numbers) if numbers else None


def at_least(value: float | None, limit: float) -> bool:
    """Whether the value is known and reaches the limit."""
    return value is not None and value >= limit


def below(value: float | None, limit: float) -> bool:
    """Whether the value is known and stays under the limit."""
    return value is not None and value < limit


class GpuMeans(Struct, frozen=True):
    """One GPU's readings over the window. They are the whole card's or MIG device's, whoever works on it."""

    readings: Sequence[Gpu]
    load_percent: float | None
    bus_percent: float | None
    power_watts: float | None
    clock_mhz: float | None
    sent_bytes_per_second: float | None
    received_bytes_per_second: float | None
    # The rest come from the performance counters, which most cards lack.
    active_percent: float | None
    tensor_percent: float | None
    fp32_percent: float | None
    fp64_percent: float | None
    dram_percent: float | None

    @classmethod
    def of(cls, readings: Sequence[Gpu]) -> "GpuMeans":
        counters = [gpu.activity for gpu in readings if gpu.activity]
        return cls(
            readings,
            load_percent=mean(gpu.load_percent for gpu in readings),
            bus_percent=mean(gpu.memory_bus_percent for gpu in readings),
            power_watts=mean(gpu.power_watts for gpu in readings),
            clock_mhz=mean(gpu.sm_clock_mhz for gpu in readings),
            sent_bytes_per_second=mean(gpu.pcie_sent_bytes_per_second for gpu in readings),
            received_bytes_per_second=mean(gpu.pcie_received_bytes_per_second for gpu in readings),
            active_percent=mean(each.sm_percent for each in counters),
            tensor_percent=mean(each.tensor_percent for each in counters),
            fp32_percent=mean(each.fp32_percent for each in counters),
            fp64_percent=mean(each.fp64_percent for each in counters),
            dram_percent=mean(each.dram_percent for each in counters),
        )

    @property
    def gpu(self) -> Gpu:
        """The last reading."""
        return self.readings[-1]

    @property
    def power_share(self) -> float | None:
        """Its draw as a share of its power limit."""
        limit = self.gpu.power_limit_watts
        return self.power_watts / limit if limit and self.power_watts is not None else None

    @property
    def arithmetic_percent(self) -> float | None:
        """The use of its busiest kind of arithmetic unit."""
        return max(known((self.tensor_percent, self.fp32_percent, self.fp64_percent)), default=None)

    @property
    def link_bytes_per_second(self) -> float | None:
        """What its PCIe link can carry. An idle card lowers the link's generation, so the top one counts.

        A link that stays lower while the card is busy throughout is really that slow.
        """
        seen = max(gpu.pcie_generation or 0 for gpu in self.readings)
        top = self.gpu.pcie_generation_max
        lane = LANE_BYTES.get(seen if not top or (seen and at_least(self.load_percent, BUSY_PERCENT)) else top)
        lanes = self.gpu.pcie_width or self.gpu.pcie_width_max
        return lane * lanes if lane and lanes else None

    def share_where(self, condition: Callable[[Gpu], bool]) -> float:
        """The share of the readings that meet the condition."""
        return sum(map(condition, self.readings)) / len(self.readings)

    def share_held_by(self, *reasons: str) -> float | None:
        """The share of the readings in which any of these reasons held its clocks down."""
        given = (gpu.clock_event_reasons for gpu in self.readings)
        return mean(not set(reasons).isdisjoint(each) for each in given if each is not None)


class HostMeans(Struct, frozen=True):
    """One process's use of the CPU and of storage over the window. 100 percent is one core."""

    cpu_percent: float | None
    main_thread_percent: float | None
    main_thread_blocked_share: float | None
    """The share of the readings in which its main thread was in uninterruptible sleep, state D."""
    workers: float | None
    workers_busy: float | None
    workers_blocked: float | None
    workers_cpu_percent: float | None
    cpu_wait_percent: float | None
    read_bytes_per_second: float | None
    written_bytes_per_second: float | None

    @classmethod
    def of(cls, readings: Sequence[Process]) -> "HostMeans":
        hosts = [process.host for process in readings if process.host]
        return cls(
            cpu_percent=mean(process.cpu_percent for process in readings),
            main_thread_percent=mean(host.main_thread_percent for host in hosts),
            main_thread_blocked_share=mean(host.state == "disk" for host in hosts if host.state),
            workers=mean(host.workers for host in hosts),
            workers_busy=mean(host.workers_busy for host in hosts),
            workers_blocked=mean(host.workers_on_disk for host in hosts),
            workers_cpu_percent=mean(host.workers_cpu_percent for host in hosts),
            cpu_wait_percent=mean(host.cpu_wait_percent for host in hosts),
            read_bytes_per_second=mean(host.read_bytes_per_second for host in hosts),
            written_bytes_per_second=mean(host.written_bytes_per_second for host in hosts),
        )

    @property
    def cores(self) -> float:
        """How many cores it and its workers are known to use."""
        return sum(known((self.cpu_percent, self.workers_cpu_percent))) / 100


class Neighbour(Struct, frozen=True):
    """Another job's process on the same GPU."""

    percent: float | None
    """Its share of the GPU's time while it was there."""
    presence: float
    """The share of the window in which it was there."""


class ProcessUsage(Struct, frozen=True):
    """What one process of a job did over the window, on the GPU where it works most."""

    process: Process
    readings: Sequence[Process]
    card: GpuMeans
    host: HostMeans
    shares: list[float]
    """Its share of the GPU's time in each snapshot, or the card's load where it has no figure of its own."""
    own_percent: float
    """The mean of `shares`: what it is known to have, without the other ranks."""
    has_own_share: bool
    busy_percent: float | None
    """The mean of `shares`, with those of its job's other ranks on the same GPU."""
    neighbours: dict[int, Neighbour]
    """Each other job's process that works on that GPU, or may, by pid."""
    elsewhere: tuple["ProcessUsage", ...] = ()
    """What it did on each of its other GPUs."""

    @property
    def idle_percent(self) -> float:
        """The time in which its job is not known to run kernels on that GPU."""
        return 100 if self.busy_percent is None else 100 - self.busy_percent

    @property
    def leaves_gpu_waiting(self) -> bool:
        """Whether it is not known to keep its GPU busy."""
        return not at_least(self.busy_percent, BUSY_PERCENT) or (not self.has_own_share and bool(self.neighbours))

    @property
    def may_take_turns(self) -> bool:
        """Whether its GPUs together are as busy as one, as with a model that is split by layers."""
        return sum(place.own_percent for place in (self, *self.elsewhere)) >= BUSY_PERCENT

    @property
    def computes_between_kernels(self) -> bool:
        """Whether it uses the CPU while the GPU is idle. Spinning while it waits for the GPU does not count."""
        spinning_percent = 100 - self.idle_percent
        return at_least(self.host.cpu_percent, spinning_percent + CPU_WORK_SHARE * self.idle_percent)


class JobUsage(Struct, frozen=True):
    """What a job did over the window. `ranks` are those of its processes that have fresh readings."""

    job: Job
    ranks: list[ProcessUsage]
    window: "Window"
    stacks: JobSamples

    @property
    def working(self) -> list[ProcessUsage]:
        """The ranks that run kernels, or may."""
        return [rank for rank in self.ranks if rank.busy_percent is None or rank.own_percent > 0]

    @property
    def resting(self) -> list[ProcessUsage]:
        """The ranks that are known to run no kernel."""
        return [rank for rank in self.ranks if rank.busy_percent is not None and rank.own_percent == 0]

    @property
    def sees_all_ranks(self) -> bool:
        """Whether there are readings of as many ranks as its settings tell of. A job on several hosts has more."""
        size = self.job.lead.settings.get("WORLD_SIZE", "")
        return not (size.isdecimal() and len(size) < 10 and int(size) > len(self.ranks))

    def on_node_of(self, usage: ProcessUsage) -> "JobUsage":
        """The part of it that shares a host's cores with this rank."""
        if not (nodes := self.window.nodes):
            return self
        node = nodes.window_of(usage.process.pid)
        return replace(
            self, ranks=[each for each in self.ranks if nodes.window_of(each.process.pid) is node], window=node
        )

    def ranks_beside(self, usage: ProcessUsage) -> int:
        """How many of its ranks work on the same GPU as this one, which counts too."""
        return max(sum(rank.card.gpu.index == usage.card.gpu.index for rank in self.working), 1)

    def thread_share(self, usage: ProcessUsage) -> float:
        """The share of a GPU's threads that MPS allows its ranks there together. It is 1 without a limit."""
        return min((usage.process.thread_limit_percent or 100) * self.ranks_beside(usage) / 100, 1)


class _GpuSeries:
    """The fresh readings of one GPU, and of each process on it."""

    def __init__(self, readings: Sequence[Gpu]) -> None:
        self.means = GpuMeans.of(readings)
        self.processes: dict[ProcessKey, list[Process]] = {}
        for gpu in readings:
            for process in gpu.processes or ():
                self.processes.setdefault(process.key, []).append(process)
        # The MPS server only stands for its clients.
        at_work = (series for series in self.processes.values() if series[-1].mps_role != "server")
        self.shares = {series[-1].pid: mean(process.sm_percent for process in series) for series in at_work}
        presence = {series[-1].pid: len(series) / len(readings) for series in self.processes.values()}
        self.working = {
            pid: Neighbour(share, presence[pid])
            for pid, share in self.shares.items()
            if not below(share, WORKING_PERCENT)
        }

    def clients_beside(self, client: Process) -> set[int]:
        """The pids of the MPS clients that have the same server or may, its own too."""
        clients = (series[-1] for series in self.processes.values() if series[-1].mps_role == "client")
        return {each.pid for each in clients if each.mps_server_pid in (None, client.mps_server_pid)}

    def shares_of_server(self, client: Process) -> list[float]:
        server = next((series for (pid, _), series in self.processes.items() if pid == client.mps_server_pid), ())
        return known(each.sm_percent for each in server)

    def while_holding(self, key: ProcessKey) -> "_GpuSeries":
        """Leaves out the time before a process came, which says nothing about it."""
        readings = self.means.readings
        if len(self.processes[key]) == len(readings):
            return self
        return _GpuSeries([gpu for gpu in readings if any(each.key == key for each in gpu.processes or ())])


class Window:
    """Some seconds of one host's snapshots, the oldest first. With `nodes`, they are those of several, joined."""

    def __init__(self, snapshots: Sequence[Snapshot], nodes: "Nodes | None" = None, *, is_tail: bool = False) -> None:
        self.nodes = nodes
        self.is_tail = is_tail
        # A first snapshot has no rates, and gives CPU time over each process's whole life.
        has_warm_up = len(snapshots) > 1 and not _has_rates(snapshots[0]) and _has_rates(snapshots[-1])
        self.snapshots = snapshots[1:] if has_warm_up else snapshots
        self.last = snapshots[-1]
        systems = [snapshot.system for snapshot in self.snapshots if snapshot.system]
        self.cpu_count = mean(system.cpu_count for system in systems)
        self.cpu_percent = mean(system.cpu_percent for system in systems)
        readings: dict[tuple[int, str | None], list[Gpu]] = {}
        for snapshot in self.snapshots:
            for gpu in (gpu for gpu in snapshot.gpus if not gpu.reading_age_seconds):
                readings.setdefault((gpu.index, None), []).append(gpu)
                for mig in (mig for mig in gpu.mig_devices if mig.uuid):
                    readings.setdefault((gpu.index, mig.uuid), []).append(CudaDevice(gpu, mig).as_gpu)
        self._gpus = {key: _GpuSeries(series) for key, series in readings.items()}
        self._tails: dict[int, Window] = {}

    @property
    def seconds(self) -> float:
        return (self.last.time - self.snapshots[0].time).total_seconds()

    def tail(self, count: int) -> "Window":
        """The window of its last snapshots. Many jobs may ask for the same."""
        if count not in self._tails:
            self._tails[count] = Window(self.snapshots[-count:], self.nodes, is_tail=True)
        return self._tails[count]

    def usage_of(self, job: Job) -> JobUsage:
        by_pid: dict[int, list[ProcessUsage]] = {}
        for gpu, process in job.placements:
            series = self._gpus.get((gpu.index, process.mig_uuid)) or self._gpus.get((gpu.index, None))
            if series and process.key in series.processes:
                by_pid.setdefault(process.pid, []).append(_usage(job, process, series.while_holding(process.key)))
        ranks = []
        for places in by_pid.values():
            main = max(places, key=_effort)
            ranks.append(replace(main, elsewhere=tuple(place for place in places if place is not main)))
        return JobUsage(job, ranks, self, samples_of(job, self.snapshots))


def _effort(usage: ProcessUsage) -> tuple[float, ...]:
    """The key by which a process's main GPU is chosen. Among busy ones power decides, since waiting looks busiest."""
    power = usage.card.power_share if usage.own_percent >= BUSY_PERCENT else None
    return power or 0, usage.own_percent, usage.process.gpu_memory_bytes or 0


def _usage(job: Job, process: Process, series: _GpuSeries) -> ProcessUsage:
    readings, card, pids = series.processes[process.key], series.means, job.pids
    neighbours = {pid: neighbour for pid, neighbour in series.working.items() if pid not in pids}
    if process.mps_role:
        # The server is charged with its clients' work, which is all this job's if it has no others.
        clients = series.clients_beside(process)
        of_server = series.shares_of_server(process) if clients.issubset(pids) else []
        shares, busy = [share / len(clients) for share in of_server], mean(of_server)
    else:
        shares = known(each.sm_percent for each in readings)
        busy = min(sum(known(map(series.shares.get, pids))), 100)
    if not (has_own_share := bool(shares)):
        shares = known(gpu.load_percent for gpu in card.readings)
        busy = mean(shares)
    host, own = HostMeans.of(readings), mean(shares) or 0
    return ProcessUsage(process, readings, card, host, shares, own, has_own_share, busy, neighbours)


def _has_rates(snapshot: Snapshot) -> bool:
    return any(process.host and process.host.main_thread_percent is not None for _, process in snapshot.placements())
