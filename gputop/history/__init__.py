"""A bounded memory of earlier snapshots, which is asked in seconds. It is frozen, so any thread may read it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from gputop.history.traces import TRACE_STEPS, Advance, Summary, summary
from gputop.history.tracks import GpuTrack, Held, ProcessTrack, Tick
from gputop.model import Gpu, Job, Process, ProcessKey, Snapshot

SLACK_SECONDS = 1
SAMPLES_PER_STEP = 4  # a chart that scrolled with every second would be sent anew with every second
SETTLING_SECONDS = 3  # a GPU's memory and its list of processes are not read at the same instant
RECENT_SECONDS = 12
NO_GPU_TRACK, NO_PROCESS_TRACK = GpuTrack(), ProcessTrack()


class History(NamedTuple):
    """What is known of one host's GPUs, and of the processes that are still on them."""

    interval: float = 1
    growth_window: float = 300
    time: float | None = None
    samples_in_step: int = 0
    gpus: Mapping[int, GpuTrack] = MappingProxyType({})
    processes: Mapping[tuple[int, ProcessKey], ProcessTrack] = MappingProxyType({})
    recent: tuple[Snapshot, ...] = ()
    """Whole snapshots of the last few seconds, about one a second, which verdicts are drawn from."""
    verdicts: Mapping[ProcessKey, Held] = MappingProxyType({})
    judged_at: float = 0

    @property
    def step_seconds(self) -> float:
        return max(SAMPLES_PER_STEP * min(self.interval, 1), self.interval)

    def of_gpu(self, gpu: Gpu) -> GpuTrack:
        return self.gpus.get(gpu.index, NO_GPU_TRACK)

    def of_process(self, gpu: Gpu, process: Process) -> ProcessTrack:
        return self.processes.get((gpu.index, process.key), NO_PROCESS_TRACK)

    def held(self, job: Job) -> Held | None:
        return self.verdicts.get(job.lead.key)

    def work(self, gpu: Gpu, process: Process, seconds: float) -> Summary:
        """The process's share of the GPU's time, over the last `seconds`."""
        return summary(self.of_process(gpu, process).sm, self.step_seconds, seconds)

    def size(self, gpu: Gpu, process: Process, seconds_ago: float) -> int | None:
        """What the process held then. None if watching has been broken since."""
        moment = (self.time or 0) - seconds_ago
        return next((size for time, size in reversed(self.of_process(gpu, process).sizes) if time <= moment), None)

    def idle_seconds(self, job: Job) -> float | None:
        """How long all its processes are known to have done nothing."""
        starts = [self.of_process(gpu, process).idle_since for gpu, process in job.placements]
        return None if None in starts else (self.time or 0) - max(filter(None, starts), default=0)

    def extended(self, snapshot: Snapshot) -> "History":
        now = snapshot.time.timestamp()
        steps = 1 if self.time is None else int(now // self.step_seconds - self.time // self.step_seconds)
        is_unbroken = self.time is not None and 0 <= now - self.time <= 3 * self.interval + SLACK_SECONDS
        advance = Advance(min(max(steps, 0), TRACE_STEPS), 1 if steps > 0 else self.samples_in_step + 1, is_unbroken)
        tick = Tick(now, self.growth_window, advance)
        processes = {
            (gpu.index, process.key): tick.process(self.of_process(gpu, process), gpu, process)
            for gpu, process in snapshot.placements()
        }
        if unread := {gpu.index for gpu in snapshot.gpus if gpu.processes is None}:
            kept = ((key, track) for key, track in self.processes.items() if key[0] in unread)
            processes |= {key: ProcessTrack(plateau=track.plateau) for key, track in kept}
        gpus = {gpu.index: tick.gpu(self.of_gpu(gpu), gpu) for gpu in snapshot.gpus}
        history = self if is_unbroken else self._replace(recent=(), verdicts={}, judged_at=0)
        return history._replace(
            time=now,
            samples_in_step=advance.samples_in_step,
            gpus=gpus,
            processes=processes,
            recent=history._recent_with(snapshot, now),
        )

    def _recent_with(self, snapshot: Snapshot, now: float) -> tuple[Snapshot, ...]:
        """At a quick pace, each snapshot takes the place of the one before until a second has passed."""
        start = now - max(RECENT_SECONDS, 3.5 * self.interval)
        kept = [each for each in self.recent if each.time.timestamp() >= start]
        is_crowded = len(kept) > 1 and (kept[-1].time - kept[-2].time).total_seconds() < 0.8
        return *(kept[:-1] if is_crowded else kept), snapshot

    def with_findings_of(self, snapshot: Snapshot) -> "History":
        """Notes what was found of processes that have just taken their memory. The snapshot is the last one."""
        found = {(f.id, index, pid) for f in snapshot.findings for index in f.gpus for pid in f.pids}
        settled = (self.time or 0) - max(SETTLING_SECONDS, self.interval + SLACK_SECONDS)
        noted = {}
        for (index, key), track in self.processes.items() if found else ():
            if (plateau := track.plateau) and plateau.since >= settled:
                ids = plateau.findings | {name for name, *place in found if place == [index, key[0]]}
                noted[index, key] = track._replace(plateau=plateau._replace(findings=ids))
        return self._replace(processes={**self.processes, **noted}) if noted else self
