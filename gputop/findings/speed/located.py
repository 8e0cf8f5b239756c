"""Adds to a bottleneck what the job's stacks show: the lines that hold it up, or else why those are not known."""

from msgspec.structs import replace

from gputop.base.text import clip, printable
from gputop.findings.speed import advice, standstill
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.in_stacks import sharpened
from gputop.findings.speed.measures import JobUsage, Window, mean
from gputop.findings.speed.ranks import held_up_text
from gputop.findings.stacks.places import trace, with_other_ranks
from gputop.findings.stacks.samples import samples_of
from gputop.findings.stacks.whole import whole_stacks
from gputop.findings.wording import NO_LINE, SEE_ITS_OUTPUT, steps, without_looks
from gputop.model import Job, ProcessStacks
from gputop.model.verdict import Verdict

ON_THE_GPU = ("compute-bound", "memory-bound", "no-tensor-cores", "throttled", "shared")
OF_THE_MODEL = ("partly-on-cpu", "split-model", "saturated")
UNEXPLAINED = ("stuck", "waiting", "idle", "host-bound")
"""Verdicts whose fix may be no more than to look at the stacks."""
LONGEST_REASON = 300
NOT_SAMPLED = f"{NO_LINE} This source has no stacks of it."


def located(found: Bottleneck, usage: JobUsage) -> Bottleneck:
    # No line of a server's own code is its owner's to change.
    if found.id in OF_THE_MODEL or (usage.job.lead.only_serves and found.id != "stuck"):
        return replace(found, where=(), fix=without_looks(found.fix))
    if usage.stacks.main_threads(usage.job.pids):
        found = _with_stacks(replace(found, fix=without_looks(found.fix)), usage)
    else:
        found = _without_stacks(found, usage)
    return replace(found, fix=found.fix or (SEE_ITS_OUTPUT if found.id in UNEXPLAINED else None))


def with_whole_stacks(verdict: Verdict, job: Job, window: Window) -> Verdict:
    """Adds the stacks. Whoever asks for those is told why there are none, even if the verdict needs none."""
    if stacks := whole_stacks(job, window.snapshots):
        return replace(verdict, stacks=stacks, fix=without_looks(verdict.fix))
    reason = _why_none(samples_of(job, window.snapshots).refusal) or NOT_SAMPLED
    return verdict if reason in verdict.evidence else replace(verdict, evidence=(*verdict.evidence, reason))


def _why_none(refusal: ProcessStacks | None) -> str | None:
    reason = refusal and refusal.reason
    return f"{NO_LINE} {clip(printable(reason), LONGEST_REASON)}" if reason else None


def _without_stacks(found: Bottleneck, usage: JobUsage) -> Bottleneck:
    if not (refusal := usage.stacks.refusal):
        return replace(found, where_unavailable="not-live")
    found = replace(found, where_unavailable=refusal.unavailable, fix=without_looks(found.fix))
    if not (reason := _why_none(refusal)) or found.id in (*ON_THE_GPU, "stopped"):
        return found
    return replace(found, evidence=(*found.evidence, reason))


def _with_stacks(found: Bottleneck, usage: JobUsage) -> Bottleneck:
    if found.id in ON_THE_GPU:
        return replace(found, where=())
    if stuck := standstill.stuck(found, usage):
        return stuck
    job, pids = usage.job, found.culprits or usage.job.pids
    ranks = [rank for rank in usage.ranks if rank.process.pid in pids]
    working = [rank for rank in ranks if rank.own_percent]
    if working and not found.culprits:  # a launcher that only holds a context has no part in the work
        pids = tuple(pid for pid in pids if pid not in {rank.process.pid for rank in usage.resting})
    busy = mean(rank.busy_percent for rank in working) or 0
    # A copy is the cause of a transfer-bound job, and no mere wait for the GPU.
    excused = 0 if found.id == "transfer-bound" else busy
    seen = trace(pids, usage.stacks, excused, is_starved=found.id in ("input-bound", "cpu-starved"))
    found = replace(found, where=with_other_ranks(seen.places, pids, job, usage.stacks))
    if not seen.places or not ranks or found.id == "stopped":
        return found
    rank = min(working or ranks, key=lambda rank: rank.own_percent)
    held_up = held_up_text(rank.process, "") if found.culprits else ""
    own = replace(found, predicate=found.predicate.removeprefix(held_up))
    sharp = sharpened(own, seen, rank, usage)
    sharp = replace(sharp, predicate=found.predicate if sharp.predicate == own.predicate else held_up + sharp.predicate)
    longer = advice.longer_watch_in(found.fix)
    return sharp if not longer or longer in (sharp.fix or "") else replace(sharp, fix=steps(sharp.fix, longer))
