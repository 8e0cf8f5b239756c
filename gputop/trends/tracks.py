"""What is remembered of the host, of one GPU, and of one process on it."""

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.units import percent_of
from gputop.model import Gpu, Process, System
from gputop.model.availability import has_unexplained_work
from gputop.model.verdict import Verdict
from gputop.trends.sizes import HostMemoryTrack, Sizes, with_size
from gputop.trends.traces import Trace, TraceUpdate

LEAP_SHARE = 0.1
BLIP_PERCENT, BLIP_SHARE = 2, 0.003
GAP_SHARE, LONGEST_GAP = 0.05, 300


class SystemTrack(Struct, frozen=True, array_like=True):
    """The charts of the host, in percent. That of swap has only gaps on a host without any."""

    cpu: Trace = b""
    memory: Trace = b""
    swap: Trace = b""


class GpuTrack(Struct, frozen=True, array_like=True):
    """The charts of one GPU, and since when its present `claimants` have been seen to hold it."""

    utilization: Trace = b""
    memory: Trace = b""
    power: Trace = b""
    temperature: Trace = b""
    claimants: tuple[int, ...] = ()
    claimed_since: float | None = None


class Plateau(Struct, frozen=True, array_like=True):
    """Since when a process has held about so much, and the ids of the findings that it had on getting there."""

    since: float
    size: int
    findings: frozenset[str] = frozenset()


class Idleness(Struct, frozen=True, array_like=True):
    """Since when a process has done nothing, but for blips that add up to `work_seconds`."""

    since: float
    work_seconds: float = 0


class ProcessTrack(Struct, frozen=True, array_like=True):
    """The charts of one process on one GPU, and what the rules remember of it.

    `sizes` are the times at which its memory changed, with the new size. They cover only unbroken watching.
    """

    sm: Trace = b""
    memory: Trace = b""
    cpu: Trace = b""
    workers: Trace = b""
    idleness: Idleness | None = None
    sizes: Sizes = ()
    plateau: Plateau | None = None
    host_memory: HostMemoryTrack = HostMemoryTrack()


class CurrentVerdict(Struct, frozen=True, array_like=True):
    """A job's verdict, and since when it has held. `doubted_since` is when the readings began to say otherwise."""

    verdict: Verdict
    since: float
    doubted_since: float | None = None


class TrackUpdate(Struct, frozen=True):
    """Adds one snapshot to the tracks of the host, GPUs and processes."""

    now: float
    elapsed: float
    growth_window: float
    traces: TraceUpdate

    def system(self, track: SystemTrack, system: System) -> SystemTrack:
        return SystemTrack(
            self.traces.add(track.cpu, system.cpu_percent),
            self.traces.add(track.memory, percent_of(system.memory_used_bytes, system.memory_total_bytes)),
            self.traces.add(track.swap, percent_of(system.swap_used_bytes, system.swap_total_bytes)),
        )

    def gpu(self, track: GpuTrack, gpu: Gpu) -> GpuTrack:
        values = (
            gpu.load_percent,
            percent_of(gpu.memory_used_bytes, gpu.memory_total_bytes),
            percent_of(gpu.power_watts, gpu.power_limit_watts),
            gpu.temperature_celsius,
        )
        fresh = (None,) * len(values) if gpu.reading_age_seconds else values
        claimants = tuple(claim.pid for claim in gpu.claims)
        since = track.claimed_since if claimants == track.claimants and self.traces.is_unbroken else self.now
        charts = track.utilization, track.memory, track.power, track.temperature
        utilization, memory, power, temperature = map(self.traces.add, charts, fresh)
        return GpuTrack(utilization, memory, power, temperature, claimants, since)

    def process(self, track: ProcessTrack, gpu: Gpu, process: Process) -> ProcessTrack:
        sizes = track.sizes if self.traces.is_unbroken else ()
        host_memory = track.host_memory if self.traces.is_unbroken else HostMemoryTrack()
        idleness = track.idleness if self.traces.is_unbroken or self._is_short_gap(track.idleness) else None
        size, host, is_fresh = process.gpu_memory_bytes, process.host, not gpu.reading_age_seconds
        return ProcessTrack(
            self.traces.add(track.sm, process.sm_percent if is_fresh else None),
            self.traces.add(track.memory, percent_of(size, gpu.memory_total_bytes) if is_fresh else None),
            self.traces.add(track.cpu, process.cpu_percent),
            self.traces.add(track.workers, host.worker_cpu_percent) if host and host.workers else b"",
            self._idleness(idleness, gpu, process, was_watched=self.traces.is_unbroken and bool(track.sm)),
            with_size(sizes, size, self.now, self.growth_window),
            self._plateau(track.plateau, size),
            host_memory.extended(process, self.now, self.growth_window),
        )

    def _is_short_gap(self, idleness: Idleness | None) -> bool:
        """Says whether a gap is too short to count. A minute without readings does not undo hours of idleness."""
        return idleness is not None and 0 <= self.elapsed <= min(GAP_SHARE * (self.now - idleness.since), LONGEST_GAP)

    def _idleness(self, idleness: Idleness | None, gpu: Gpu, process: Process, *, was_watched: bool) -> Idleness | None:
        """Carries idleness on. It begins with a measured 0 or with what a recording says, and outlasts a rare blip."""
        percent = process.sm_percent
        if percent is None or percent > BLIP_PERCENT or not _can_be_trusted(gpu, process):
            return None
        if idleness is None:
            seconds = process.idle_seconds or (self.elapsed if was_watched else 0)  # a share covers the last interval
            return Idleness(self.now - seconds) if not percent or process.idle_seconds else None
        work_seconds = idleness.work_seconds + self.elapsed * percent / 100
        allowed = BLIP_SHARE * (self.now - idleness.since) + self.elapsed * BLIP_PERCENT / 100
        return replace(idleness, work_seconds=work_seconds) if not percent or work_seconds <= allowed else None

    def _plateau(self, plateau: Plateau | None, size: int | None) -> Plateau | None:
        if size is None or (plateau and abs(size - plateau.size) <= LEAP_SHARE * plateau.size):
            return plateau
        return Plateau(self.now, size)


def _can_be_trusted(gpu: Gpu, process: Process) -> bool:
    """Says whether a share of 0 means idle. It does not under MPS, beside video, or if nobody explains the load."""
    if process.mps_role or not process.computes or gpu.reading_age_seconds or gpu.works_on_video:
        return False
    return not has_unexplained_work(gpu)
