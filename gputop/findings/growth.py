"""The rule for a job whose memory keeps growing, on a GPU or on the host."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.units import DAY, MIB, MINUTE, duration_text, mebibytes
from gputop.findings.host_memory import SEE_THE_LARGEST
from gputop.findings.memory_use import MemoryUse, about, uses_by_job
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.snippets import STOP_GROWTH, lines_for
from gputop.findings.wording import job_text, step, steps, who
from gputop.model import Finding, Job, Process, Snapshot
from gputop.trends import History
from gputop.trends.sizes import HostSizes, Sizes, size_at
from gputop.trends.tracks import ProcessTrack

SLICES = 5
LEAST_GROWTH = 32 * MIB
LARGEST_DIP, SLOWEST_END, LEAST_NEW = 1 / 3, 0.7 / SLICES, 1 / 2  # shares of the growth on the host
LOOK_FOR_IT = "Save its work if you can, then look for something that is kept from step to step."
IN_WORKERS = (
    "In a loader's workers it is often a cache in the dataset. Workers that start anew with each epoch give it back, "
    "and fewer workers hold less."
)


@rule("memory-growth", word="filling", after_seconds=300, needs_watching=True)
def memory_growth(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    """Finds memory that would fill a GPU or the host within a day. A job that fills both has one finding."""
    changing = {pid for (_, (pid, _)), track in history.processes.items() if _has_changed_often(track)}
    jobs = [job for job in snapshot.jobs if not changing.isdisjoint(job.pids)] if changing else []
    on_host = {job.pids: found for job in jobs if (found := _on_host(job, snapshot, history))}
    for finding in _on_gpus(snapshot, history, changing):
        job = snapshot.job_of(finding.pids[0])
        also = on_host.pop(job.pids, None) if job else None
        yield replace(finding, evidence=(*finding.evidence, also.summary)) if also else finding
    yield from on_host.values()


def _has_changed_often(track: ProcessTrack) -> bool:
    """Whether it has had enough sizes to have grown in all slices but one. Most processes have not."""
    on_host = track.host_memory
    return max(len(track.sizes), len(on_host.own.sizes), len(on_host.workers.sizes)) >= SLICES - 1


def _steady_parts(sizes: Sizes, size: int, history: History) -> list[int]:
    """The growth in each slice of the window, up to the present `size`. It is empty unless it is spread over them."""
    now, window = (history.time or 0) + history.interval / 2, history.growth_window  # readings come a little late
    if size_at(sizes, now - window) in (None, size):
        return []
    marks = [size_at(sizes, now - window * n / SLICES) or 0 for n in range(SLICES, 0, -1)] + [size]
    growth, parts = marks[-1] - marks[0], [later - earlier for earlier, later in pairwise(marks)]
    flat = sum(part < growth / (4 * SLICES) for part in parts)  # one may be, if it leaks once an epoch
    return parts if growth >= LEAST_GROWTH and flat <= 1 and 0 <= min(parts) <= max(parts) <= growth / 2 else []


def _on_gpus(snapshot: Snapshot, history: History, pids: set[int]) -> Iterator[Finding]:
    def rate(use: MemoryUse) -> float:
        """Bytes a second, or 0 if it does not grow steadily."""
        sizes = history.of_process(use.device.gpu, use.process).sizes
        return sum(_steady_parts(sizes, use.size, history)) / history.growth_window

    for uses in uses_by_job(snapshot, lambda use: use.process.pid in pids and rate(use) * DAY > use.room):
        first = min(uses, key=lambda use: use.room / rate(use))
        filled = first.device.label if first.room == first.free else f"its MPS limit on {first.device.label}"
        yield Finding(
            id=memory_growth.id,
            severity="warning",
            confidence="likely",
            **about(uses),
            summary=f"{who(first.process)} grows by {mebibytes(rate(first) * MINUTE)} a minute, and at that rate fills "
            f"{filled} in about {duration_text(first.room / rate(first))}.",
            evidence=tuple(
                f"On {use.device.label} it grew by {mebibytes(rate(use) * history.growth_window)} in the last "
                f"{duration_text(history.growth_window)}, to {mebibytes(use.size)}; {mebibytes(use.free)} are free."
                for use in uses
            ),
            fix=_gpu_fix(first.process),
        )


def _gpu_fix(process: Process) -> str:
    lines = lines_for(process, STOP_GROWTH)
    cause = "a tensor with its graph" if process.framework == "pytorch" else "a model built in a loop"
    return step(f"{LOOK_FOR_IT} Often it is {cause}:", *lines) if lines else LOOK_FOR_IT


def _on_host(job: Job, snapshot: Snapshot, history: History) -> Finding | None:
    own = of_workers = 0
    for track in {each.pid: history.of_process(gpu, each).host_memory for gpu, each in job.placements}.values():
        own += _host_growth(track.own, history)
        of_workers += _host_growth(track.workers, history)
    window = history.growth_window
    if not (rate := (own + of_workers) / window) or (history.idle_seconds(job) or 0) > window / SLICES:
        return None  # a job that leaves its GPU idle is still loading its data
    room = min(_rooms(job, snapshot), default=None)
    if room is None or rate * DAY <= room.size:
        return None
    grown = {"it": own, "its workers": of_workers}
    return Finding(
        id=memory_growth.id,
        severity="warning",
        confidence="likely",
        gpus=job.gpus,
        pid=job.lead.pid,
        pids=job.pids,
        summary=f"{job_text(job)} grows by {mebibytes(rate * MINUTE)} of host memory a minute, and at that rate fills "
        f"{room.name} in about {duration_text(room.size / rate)}.",
        evidence=(
            *(f"In the last {duration_text(window)} {part} grew by {mebibytes(n)}." for part, n in grown.items() if n),
            f"Mapped files and cache do not count. There is room for {mebibytes(room.size)} more.",
        ),
        fix=steps(SEE_THE_LARGEST, LOOK_FOR_IT, IN_WORKERS if of_workers and job.lead.program.trains else None),
    )


def _host_growth(track: HostSizes, history: History) -> int:
    """The steady growth over the window, or 0. A warm-up slows down, and batches that come and go rise by chance."""
    sizes, start = track.sizes, (history.time or 0) - history.growth_window
    parts = _steady_parts(sizes, sizes[-1][1], history) if sizes else []
    if not parts or parts[-1] < SLOWEST_END * sum(parts):
        return 0
    if sizes[-1][1] - (size_at(track.peaks, start) or 0) < LEAST_NEW * sum(parts):
        return 0  # it has held about as much before, and given it back
    within = [size for time, size in sizes if time >= start]
    dip = max(peak - size for peak, size in zip(accumulate(within, max), within, strict=True))
    return sum(parts) if dip <= LARGEST_DIP * sum(parts) else 0


class _Room(Struct, frozen=True, order=True):
    size: int
    name: str


def _rooms(job: Job, snapshot: Snapshot) -> Iterator[_Room]:
    system = snapshot.system
    if system and system.memory_total_bytes and system.memory_used_bytes is not None:
        yield _Room(max(system.memory_total_bytes - system.memory_used_bytes, 0), "the host's RAM")
    for memory in filter(None, (process.cgroup_memory for process in job.processes)):
        yield _Room(memory.free_bytes, f"its limit of {mebibytes(memory.total_bytes)}")
