"""A bounded memory of earlier snapshots. It is frozen too, so any thread may read it while sampling goes on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gputop.base.units import percent_of
from gputop.model import Gpu, Process, ProcessKey, Snapshot
from gputop.model.availability import has_unexplained_work

GAP = 255
GAP_SECONDS = 1
SIZES_PER_WINDOW = 40
TRACE_STEPS = 300
SAMPLES_PER_STEP = 4  # a chart that scrolled with every sample would be sent anew with every sample

Trace = bytes
"""One value from 0 to 100 for each step of time, oldest first, or GAP."""


class GpuTrack(NamedTuple):
    utilization: Trace = b""
    memory: Trace = b""
    power: Trace = b""
    temperature: Trace = b""


class ProcessTrack(NamedTuple):
    """`sizes` are the times at which its memory changed, with the new size. Both cover only unbroken watching."""

    sm: Trace = b""
    memory: Trace = b""
    idle_since: float | None = None
    sizes: tuple[tuple[float, int], ...] = ()


@dataclass(frozen=True)
class History:
    """What is known of one host's GPUs, and of the processes that are still on them."""

    interval: float = 1
    growth_window: float = 300
    time: float | None = None
    samples_in_step: int = 0
    gpus: Mapping[int, GpuTrack] = field(default_factory=dict)
    processes: Mapping[tuple[int, ProcessKey], ProcessTrack] = field(default_factory=dict)

    @property
    def step_seconds(self) -> float:
        return self.interval * SAMPLES_PER_STEP

    def of_gpu(self, gpu: Gpu) -> GpuTrack:
        return self.gpus.get(gpu.index) or GpuTrack()

    def of_process(self, gpu: Gpu, process: Process) -> ProcessTrack:
        return self.processes.get((gpu.index, process.key)) or ProcessTrack()

    def extended(self, snapshot: Snapshot) -> "History":
        now = snapshot.time.timestamp()
        steps = 1 if self.time is None else int(now // self.step_seconds - self.time // self.step_seconds)
        tick = _Tick(
            now=now,
            is_unbroken=self.time is not None and 0 <= now - self.time <= 3 * self.interval + GAP_SECONDS,
            growth_window=self.growth_window,
            new_steps=min(max(steps, 0), TRACE_STEPS),
            samples_in_step=1 if steps > 0 else self.samples_in_step + 1,
        )
        return replace(
            self,
            time=now,
            samples_in_step=tick.samples_in_step,
            gpus={gpu.index: tick.gpu(self.of_gpu(gpu), gpu) for gpu in snapshot.gpus},
            processes={
                (gpu.index, process.key): tick.process(self.of_process(gpu, process), gpu, process)
                for gpu, process in snapshot.placements()
            },
        )


class _Tick(NamedTuple):
    """Moves tracks on by one snapshot."""

    now: float
    is_unbroken: bool
    growth_window: float
    new_steps: int
    samples_in_step: int

    def gpu(self, track: GpuTrack, gpu: Gpu) -> GpuTrack:
        return GpuTrack(
            self._add(track.utilization, gpu, gpu.utilization_percent),
            self._add(track.memory, gpu, percent_of(gpu.memory_used_bytes, gpu.memory_total_bytes)),
            self._add(track.power, gpu, percent_of(gpu.power_watts, gpu.power_limit_watts)),
            self._add(track.temperature, gpu, gpu.temperature_celsius),
        )

    def process(self, track: ProcessTrack, gpu: Gpu, process: Process) -> ProcessTrack:
        since, sizes = (track.idle_since, track.sizes) if self.is_unbroken else (None, ())
        return ProcessTrack(
            self._add(track.sm, gpu, process.sm_percent),
            self._add(track.memory, gpu, percent_of(process.gpu_memory_bytes, gpu.memory_total_bytes)),
            (since or self.now) if _is_measured_idle(gpu, process) else None,
            self._with_size(sizes, process.gpu_memory_bytes),
        )

    def _with_size(self, sizes: tuple[tuple[float, int], ...], size: int | None) -> tuple[tuple[float, int], ...]:
        if size is None:
            return ()
        if sizes and (size == sizes[-1][1] or self.now - sizes[-1][0] < self.growth_window / SIZES_PER_WINDOW):
            return sizes
        return (*sizes[-SIZES_PER_WINDOW - 1 :], (self.now, size))

    def _add(self, trace: Trace, gpu: Gpu, value: float | None) -> Trace:
        """The last value is the mean of its step so far."""
        if self.new_steps or not trace:
            trace = (trace + bytes([GAP]) * (self.new_steps if trace else 1))[-TRACE_STEPS:]
        if value is None or gpu.reading_age_seconds:
            return trace
        mean = value if trace[-1] == GAP else trace[-1] + (value - trace[-1]) / self.samples_in_step
        return trace[:-1] + bytes([min(max(round(mean), 0), 100)])


def _is_measured_idle(gpu: Gpu, process: Process) -> bool:
    """MPS muddles who works, and a busy GPU with no busy process has samples that cannot be trusted."""
    if process.sm_percent != 0 or process.mps_role or not process.computes or gpu.reading_age_seconds:
        return False
    return not has_unexplained_work(gpu)
