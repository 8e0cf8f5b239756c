"""A bounded memory of earlier snapshots. It is frozen too, so any thread may read it while sampling goes on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gputop.model import Gpu, Process, ProcessKey, Snapshot
from gputop.units import percent_of

GAP = 255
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
    sm: Trace = b""
    memory: Trace = b""


@dataclass(frozen=True)
class History:
    """What is known of one host's GPUs, and of the processes that are still on them."""

    interval: float = 1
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
        tick = _Tick(min(max(steps, 0), TRACE_STEPS), 1 if steps > 0 else self.samples_in_step + 1)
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
        return ProcessTrack(
            self._add(track.sm, gpu, process.sm_percent),
            self._add(track.memory, gpu, percent_of(process.gpu_memory_bytes, gpu.memory_total_bytes)),
        )

    def _add(self, trace: Trace, gpu: Gpu, value: float | None) -> Trace:
        """The last value is the mean of its step so far."""
        if self.new_steps or not trace:
            trace = (trace + bytes([GAP]) * (self.new_steps if trace else 1))[-TRACE_STEPS:]
        if value is None or gpu.reading_age_seconds:
            return trace
        mean = value if trace[-1] == GAP else trace[-1] + (value - trace[-1]) / self.samples_in_step
        return trace[:-1] + bytes([min(max(round(mean), 0), 100)])
