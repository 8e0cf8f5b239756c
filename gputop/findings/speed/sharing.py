"""The test for a job that other jobs keep from its GPU, and how much of the GPU they leave it."""

import math

from msgspec.structs import replace

from gputop.findings.speed import advice
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.measures import BUSY_PERCENT, JobUsage, ProcessUsage
from gputop.findings.speed.on_gpu import card_spins, spin_evidence
from gputop.findings.wording import job_text, some_of

READY_SLICE_SHARE = 0.5  # jobs that are always ready get equal slices of time, give or take the error of the readings
READINGS_PER_SECOND = 5  # the driver's, each of which falls wholly to one process
LUCK_DEVIATIONS = 2.5  # of 100 equal jobs, hardly one falls further short of its slice by chance
SHARED_SECONDS = 10  # a share on a shared card is a mean over so long
MOST_NAMED = 3


def shared(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    load = usage.card.load_percent
    if not has_busy_neighbours(usage) or load is None or load < BUSY_PERCENT:
        return None
    is_ready = usage.own_percent >= READY_SLICE_SHARE * _equal_slice(usage, job) / job.ranks_beside(usage)
    if not is_ready and not usage.computes_between_kernels and not _may_be_unlucky(usage, job):
        return None
    predicate = f"shares GPU {usage.card.gpu.index} with {_neighbours_text(usage, job)}"
    taken = min(_taken_percent(usage), usage.idle_percent)  # the shares are noisy, and may add up to over 100
    others = f", and others take {taken:.0f}% of its time" if usage.has_own_share else ""
    found = Bottleneck("shared", predicate, (f"The GPU is {load:.0f}% busy{others}.",), advice.shared(usage, job))
    if not usage.has_own_share and not usage.process.mps_role:
        return replace(found.doubted("It may be idle, too."), fix=advice.watch_longer(found.fix, job.window))
    if card_spins(usage.card):
        found = found.doubted(spin_evidence(usage), "So these jobs' kernels may only spin, as when a job hangs.")
        return replace(found, fix=advice.look_inside(usage.process, "See where it stands"))
    if not is_ready:
        return found.doubted("It gets less than an equal slice. That may be chance, or a limit of its own.")
    # A share below an equal slice is the error of the readings, or another limit. A GPU of its own cures neither.
    busy = usage.busy_percent if usage.has_own_share else None
    return replace(found, speedup=100 / max(busy, _equal_slice(usage, job)) if busy else None)


def has_busy_neighbours(usage: ProcessUsage) -> bool:
    """Whether other jobs take so much of its GPU that it could not keep it busy by itself."""
    return _taken_percent(usage) >= 100 - BUSY_PERCENT


def available_percent(usage: ProcessUsage, job: JobUsage) -> float:
    """The share of its GPU that the job would get if it were always ready: all that is left, or an equal slice."""
    return max(100 - _taken_percent(usage), _equal_slice(usage, job))


def neighbours_evidence(usage: ProcessUsage, job: JobUsage) -> str:
    return (
        f"It shares GPU {usage.card.gpu.index} with {_neighbours_text(usage, job)}, "
        f"and could get about {available_percent(usage, job):.0f}% of its time."
    )


def _equal_slice(usage: ProcessUsage, job: JobUsage) -> float:
    """The job's share if all took equal turns. A neighbour that came or left counts for the time it was there."""
    own = job.ranks_beside(usage)
    return 100 * own / (own + sum(neighbour.presence for neighbour in usage.neighbours.values()))


def _may_be_unlucky(usage: ProcessUsage, job: JobUsage) -> bool:
    """Whether a job that is always ready could win so few readings by chance, as happens among many jobs."""
    readings = READINGS_PER_SECOND * max(job.window.seconds, SHARED_SECONDS)
    due = readings * _equal_slice(usage, job) / job.ranks_beside(usage) / 100
    return readings * usage.own_percent / 100 >= due - LUCK_DEVIATIONS * math.sqrt(due)


def _taken_percent(usage: ProcessUsage) -> float:
    """The share that other jobs take. Where one is unknown, all the load that is not known to be its own counts."""
    neighbours, load = usage.neighbours.values(), usage.card.load_percent
    is_known = usage.has_own_share and all(neighbour.percent is not None for neighbour in neighbours)
    if neighbours and load is not None and not is_known:
        return max(load - (100 - usage.idle_percent), 0) if usage.has_own_share else load
    return sum((neighbour.percent or 0) * neighbour.presence for neighbour in neighbours)


def _neighbours_text(usage: ProcessUsage, job: JobUsage) -> str:
    jobs = {other.lead.pid: other for pid in usage.neighbours if (other := job.window.last.job_of(pid))}
    return some_of(list(jobs.values()), MOST_NAMED, job_text) or "graphics, or a job that has ended"
