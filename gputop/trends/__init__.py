"""A bounded memory of earlier snapshots, for the charts and the rules. It is frozen, so any thread may read it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from gputop.model import EndedJob, Gpu, Job, Process, ProcessKey, Snapshot, System
from gputop.trends.sizes import HostMemoryTrack
from gputop.trends.traces import GAP, TRACE_STEPS, Trace, TraceUpdate, resampled
from gputop.trends.tracks import CurrentVerdict, GpuTrack, ProcessTrack, SystemTrack, TrackUpdate
from gputop.trends.xids import HeardXid, heard_by

SLACK_SECONDS = 1
SAMPLES_PER_STEP = 4  # a chart that scrolled with every second would be sent anew with every second
SETTLING_SECONDS = 3  # a GPU's memory and its list of processes are not read at the same instant
RECENT_SECONDS, RECENT_INTERVALS = 12, 3.5
MOST_DEPARTED, CROWD = 64, 100
NO_GPU_TRACK, NO_PROCESS_TRACK = GpuTrack(), ProcessTrack()


class History(Struct, frozen=True, array_like=True):
    """What is known of one host, of its GPUs, and of the processes that are still on them."""

    interval: float = 1
    growth_window: float = 300
    time: float | None = None
    samples_in_step: int = 0
    gpus: Mapping[int, GpuTrack] = MappingProxyType({})
    processes: Mapping[tuple[int, ProcessKey], ProcessTrack] = MappingProxyType({})
    recent: tuple[Snapshot, ...] = ()
    """Whole snapshots of the last few seconds, about one a second, which verdicts are drawn from."""
    verdicts: Mapping[ProcessKey, CurrentVerdict] = MappingProxyType({})
    judged_at: float = 0
    departed: Mapping[tuple[int, ProcessKey], ProcessTrack] = MappingProxyType({})
    """The last few processes that have left their GPU, whose charts are still shown for a while."""
    xids: tuple[HeardXid, ...] = ()
    system: SystemTrack = SystemTrack()
    ended_jobs: tuple[EndedJob, ...] = ()
    """Those of the last snapshot, for a monitor that starts after they have ended."""

    @property
    def step_seconds(self) -> float:
        return max(SAMPLES_PER_STEP * min(self.interval, 1), self.interval)

    @property
    def crowding(self) -> float:
        """A factor from 1 to 3 by which fewer snapshots are kept and verdicts come less often, with many processes."""
        return min(max(len(self.processes) / CROWD, 1), 3)

    @property
    def _longest_gap(self) -> float:
        return 3 * self.interval + SLACK_SECONDS

    def of_gpu(self, gpu: Gpu) -> GpuTrack:
        return self.gpus.get(gpu.index, NO_GPU_TRACK)

    def of_process(self, gpu: Gpu, process: Process) -> ProcessTrack:
        key = gpu.index, process.key
        return self.processes.get(key) or self.departed.get(key, NO_PROCESS_TRACK)

    def reaches(self, now: float) -> bool:
        """Says whether a snapshot at that time would follow on without a gap."""
        return self.time is not None and 0 <= now - self.time <= self._longest_gap

    def at_pace(self, interval: float, growth_window: float, now: float) -> "History":
        """Returns the history at another interval, for a monitor that takes over from another at that time."""
        paced = replace(self, interval=interval, growth_window=growth_window, time=now, judged_at=0)

        def moved(track: Any) -> Any:
            traces = {name: value for name, value in asdict(track).items() if isinstance(value, Trace)}
            steps = self.step_seconds, paced.step_seconds, now - (self.time or now)
            return replace(track, **{name: resampled(trace, *steps) for name, trace in traces.items()})

        gpus = {index: moved(track) for index, track in self.gpus.items()}
        processes = {key: moved(track) for key, track in self.processes.items()}
        return replace(paced, system=moved(self.system), gpus=gpus, processes=processes)

    def verdict_of(self, job: Job) -> CurrentVerdict | None:
        return self.verdicts.get(job.lead.key)

    def jobs_judged(self, snapshot: Snapshot, *ids: str) -> list[tuple[Job, CurrentVerdict]]:
        """Returns each job that has one of these verdicts, with its verdict."""
        held = {key: current for key, current in self.verdicts.items() if current.verdict.id in ids}
        return [(job, held[key]) for job in snapshot.jobs if (key := job.lead.key) in held] if held else []

    def peak_work(self, gpu: Gpu, process: Process, seconds: float) -> int | None:
        """Returns the process's largest share of the GPU's time in the last `seconds`, in percent."""
        steps = max(round(seconds / self.step_seconds), 1)
        return max((value for value in self.of_process(gpu, process).sm[-steps:] if value != GAP), default=None)

    def peak_load(self, gpu: Gpu, seconds: float) -> int | None:
        """Returns the GPU's highest load in the last `seconds`, in percent."""
        steps = max(round(seconds / self.step_seconds), 1)
        return max((value for value in self.of_gpu(gpu).utilization[-steps:] if value != GAP), default=None)

    def seconds_on_gpu(self, gpu: Gpu, process: Process) -> float:
        """Returns how long the process has been on the GPU. If it was there before watching began, its age."""
        now, track = self.time or 0, self.of_process(gpu, process)
        watched = max((len(track.sm) - 1) * self.step_seconds, now - track.plateau.since if track.plateau else 0)
        was_seen_to_come = len(track.sm) < len(self.of_gpu(gpu).utilization)
        return watched if was_seen_to_come else max(watched, now - (process.start_timestamp or now))

    def idle_seconds(self, job: Job) -> float | None:
        """Returns how long all the job's processes are known to have done nothing."""
        spells = [self.of_process(gpu, process).idleness for gpu, process in job.placements]
        return None if None in spells else (self.time or 0) - max(spell.since for spell in spells if spell)

    def with_idle_seconds(self, snapshot: Snapshot) -> Snapshot:
        """Returns the last snapshot, with how long each of its processes is known to have been idle on its GPU."""

        def timed(gpu: Gpu, process: Process) -> Process:
            spell = self.of_process(gpu, process).idleness
            return replace(process, idle_seconds=round((self.time or 0) - spell.since, 1)) if spell else process

        gpus = (
            replace(gpu, processes=gpu.processes and tuple(timed(gpu, each) for each in gpu.processes))
            for gpu in snapshot.gpus
        )
        is_any_idle = any(track.idleness for track in self.processes.values())
        return replace(snapshot, gpus=tuple(gpus)) if is_any_idle else snapshot

    def extended(self, snapshot: Snapshot) -> "History":
        now = snapshot.time.timestamp()
        steps = 1 if self.time is None else int(now // self.step_seconds - self.time // self.step_seconds)
        is_unbroken = self.reaches(now)
        traces = TraceUpdate(min(max(steps, 0), TRACE_STEPS), 1 if steps > 0 else self.samples_in_step + 1, is_unbroken)
        update = TrackUpdate(now, now - (self.time or now), self.growth_window, traces)
        processes = {
            (gpu.index, process.key): update.process(self.of_process(gpu, process), gpu, process)
            for gpu, process in snapshot.placements()
        }
        if unread := {gpu.index for gpu in snapshot.gpus if gpu.processes is None}:
            kept = ((key, track) for key, track in self.processes.items() if key[0] in unread)
            processes |= {key: ProcessTrack(plateau=track.plateau) for key, track in kept}
        gpus = {gpu.index: update.gpu(self.of_gpu(gpu), gpu) for gpu in snapshot.gpus}
        history = self if is_unbroken else replace(self, recent=(), verdicts={}, judged_at=0)
        return replace(
            history,
            time=now,
            samples_in_step=traces.samples_in_step,
            system=update.system(self.system, snapshot.system or System()),
            gpus=gpus,
            processes=processes,
            recent=history._recent_with(snapshot, now),
            departed=self._departed_from(processes),
            xids=heard_by(snapshot, self.xids, next_due=now + self._longest_gap),
            ended_jobs=snapshot.ended_jobs,
        )

    def _departed_from(self, present: Mapping[Any, ProcessTrack]) -> Mapping[tuple[int, ProcessKey], ProcessTrack]:
        if not (gone := self.processes.keys() - present.keys()):
            return self.departed
        forgotten: dict[str, Any] = {"idleness": None, "sizes": (), "plateau": None, "host_memory": HostMemoryTrack()}
        charts = ((key, replace(self.processes[key], **forgotten)) for key in gone)
        return dict([*self.departed.items(), *charts][-MOST_DEPARTED:])

    def _recent_with(self, snapshot: Snapshot, now: float) -> tuple[Snapshot, ...]:
        """Adds a snapshot to the recent ones. At a quick pace it replaces the last, until a second has passed."""
        start = now - max(RECENT_SECONDS, RECENT_INTERVALS * self.interval)
        kept = [each for each in self.recent if each.time.timestamp() >= start]
        is_crowded = len(kept) > 1 and (kept[-1].time - kept[-2].time).total_seconds() < 0.8 * self.crowding
        last = [] if is_crowded else map(replace, kept[-1:])  # a copy lets go of the jobs that were worked out of it
        return *kept[:-1], *last, snapshot

    def with_findings_of(self, snapshot: Snapshot) -> "History":
        """Notes what was found of processes that have just taken their memory. The snapshot is the last one."""
        found = {(f.id, index, pid) for f in snapshot.findings for index in f.gpus for pid in f.pids}
        settled = (self.time or 0) - max(SETTLING_SECONDS, self.interval + SLACK_SECONDS)
        noted = {}
        for (index, key), track in self.processes.items() if found else ():
            if (plateau := track.plateau) and plateau.since >= settled:
                ids = plateau.findings | {name for name, *place in found if place == [index, key[0]]}
                noted[index, key] = replace(track, plateau=replace(plateau, findings=ids))
        return replace(self, processes={**self.processes, **noted}) if noted else self
