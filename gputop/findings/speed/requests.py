"""Tests for a model server: whether it has more requests than it can take, or none."""

from msgspec.structs import replace

from gputop.base.text import counted
from gputop.findings.speed import advice
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.measures import JobUsage, ProcessUsage, at_least, known
from gputop.findings.speed.model_layout import LAYERS_CPU_PERCENT
from gputop.findings.speed.ranks import OCCUPIED_CORES
from gputop.findings.wording import SEE_ITS_OUTPUT, steps
from gputop.model import Process

FEWEST_QUEUED_LINES, SURE_QUEUED_LINES = 2, 3  # any burst of requests leaves one line with a queue
FULL_CACHE_PERCENT = 90  # a request waits until all its prompt fits, so a cache that is short is seldom wholly full
FULL_SLOTS_SHARE = 0.9  # some requests end between two steps
HIGHEST_SHARE = 0.9  # of a card: beyond it, a server may run out of memory for its activations
OWN_CAUSES = ("stuck", "stopped", "throttled", "shared", "cpu-starved", "partly-on-cpu")
"""Verdicts that say why a server takes fewer requests than it could."""
ANOTHER_COPY = "another copy of the server on another GPU"


def with_queue(found: Bottleneck, job: JobUsage) -> Bottleneck:
    """Turns the result into `saturated` if requests have waited throughout."""
    log, serving = job.job.server_log, job.job.serving
    loads = [process.serving for rank in job.ranks for process in rank.readings if process.serving]
    if not (log and serving and serving.waiting and all(load.waiting for load in loads)):
        return found
    if not at_least(log.queued_lines, FEWEST_QUEUED_LINES):
        return found
    fact = f"Requests were waiting in each of the last {log.queued_lines} lines in which its log tells of them."
    if found.id in OWN_CAUSES:
        return replace(found, evidence=(*found.evidence, fact))
    cache = max(known(load.cache_percent for load in loads), default=None)
    lack, reason, fix = _shortage(job.job.lead, serving.running or 0, cache, preempts=log.preempts)
    eager = advice.without_eager(job.job.lead) if found.id in ("host-bound", "small-kernels") else None
    predicate = f"has more requests than it can take{lack}"
    is_sure = at_least(log.queued_lines, SURE_QUEUED_LINES)
    return Bottleneck("saturated", predicate, (fact, reason), steps(eager, fix), is_sure)


def _shortage(process: Process, running: int, cache: float | None, *, preempts: bool) -> tuple[str, str, str]:
    """Returns what is short, how that is known, and the fix."""
    program, slots = process.program, _number(process, process.program.slots_option)
    if preempts or at_least(cache, FULL_CACHE_PERCENT):
        reason = "It puts running requests back for lack of room." if preempts else f"The cache was {cache:.0f}% full."
        share = _number(process, program.share_option)
        more = f"If the card has room, raise its `{program.share_option}`." if share and share < HIGHEST_SHARE else None
        fix = steps(more, program.cache_advice) or f"Give it more memory, or start {ANOTHER_COPY}."
        return ": its KV cache is short", reason, fix
    if cache is None or (slots and running < FULL_SLOTS_SHARE * slots):
        reason = (
            "Nothing shows that it is short of room or of slots. Long prompts may arrive faster than it reads them."
        )
        return "", reason, f"Send it less, or start {ANOTHER_COPY}."
    reason = f"It runs {counted(running, 'request')} at once, and has room for the tokens of more."
    option = f"its `{program.slots_option}`" if program.slots_option else "its limit on running requests"
    fix = f"Raise {option}. Each request then gets slower, so if that matters, start {ANOTHER_COPY}."
    return ": its slots are short", reason, fix


def _number(process: Process, option: str) -> float | None:
    try:
        return float(process.option(option) or "") if option else None
    except ValueError:
        return None


def without_kernels(job: JobUsage) -> Bottleneck | None:
    """The result for a known model server that ran no kernel."""
    serving = job.job.serving
    if serving and serving.tokens_per_second == 0 and (requests := (serving.running or 0) + (serving.waiting or 0)):
        fact = f"Its log tells of {counted(requests, 'request')}, and of no tokens."
        return Bottleneck("stuck", "may be stuck: it has requests and runs no kernel", (fact,), SEE_ITS_OUTPUT, False)
    if not job.job.lead.only_serves:
        return None
    fact = "A server keeps its model in memory while it rests. That is health."
    found = Bottleneck("idle", "waits for requests", (fact,), None)
    if any(rank.host.cores >= OCCUPIED_CORES for rank in job.ranks):
        return found.doubted("It uses the CPU, as a server does that polls for requests, or that is still starting.")
    return found


def between_requests(found: Bottleneck, usage: ProcessUsage) -> Bottleneck | None:
    """The result for a server whose GPU waits for nothing but work. Its threads and helpers may poll meanwhile."""
    process = usage.process
    is_open = found.id in ("host-bound", "waiting") or (found.id == "input-bound" and process.only_serves)
    computes = process.program.spills and at_least(usage.host.cpu_percent, LAYERS_CPU_PERCENT)
    if not process.is_server or not is_open or computes or (found.id == "host-bound" and advice.eager_option(process)):
        return None
    if process.serving and not process.serving.waiting:
        return Bottleneck("waiting", "waits for requests", ("Its log tells of no queue.",), advice.MORE_REQUESTS)
    fact = "It looks like a server, whose GPU rests when there is nothing to answer."
    return Bottleneck("waiting", "probably waits for requests", (fact,), advice.MORE_REQUESTS, is_sure=False)
