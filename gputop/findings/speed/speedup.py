"""Estimates how much faster a job would run if its GPU did not have to wait for it."""

from msgspec.structs import replace

from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.measures import WORKING_PERCENT, JobUsage, ProcessUsage
from gputop.findings.speed.sharing import available_percent, has_busy_neighbours, neighbours_evidence

LEAST_SHARED_PERCENT = 10  # on a shared card, a share is off by about 5 points, so a smaller one gives no ratio
LEAST_SPEEDUP = 1.1  # less is within the error of the estimate
GPU_WAITS = ("cpu-starved", "input-bound", "storage-bound", "host-bound", "waiting", "transfer-bound")


def with_speedup(found: Bottleneck, usage: ProcessUsage, job: JobUsage) -> Bottleneck:
    """Adds the estimate. The ranks keep in step, so the job can go no faster than its most crowded GPU allows."""
    if found.id not in GPU_WAITS or usage.busy_percent is None:
        return found
    tightest = min(job.working, key=lambda rank: available_percent(rank, job))
    if has_busy_neighbours(tightest):
        found = replace(found, evidence=(*found.evidence, neighbours_evidence(tightest, job)))
    least = LEAST_SHARED_PERCENT if usage.neighbours else WORKING_PERCENT
    if usage.busy_percent < least or (found.id == "host-bound" and usage.may_take_turns):
        return found
    # A straggler that caught up would still share its GPU with the other ranks there.
    busy = max(usage.busy_percent, usage.own_percent * job.ranks_beside(usage))
    speedup = available_percent(tightest, job) / busy
    return replace(found, speedup=speedup) if speedup >= LEAST_SPEEDUP else found
