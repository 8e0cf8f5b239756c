"""From the efforts of a job's processes to one verdict, which says no more than they show."""

from collections.abc import Iterator, Sequence

from gputop.base.text import listed
from gputop.findings.speed import advice, on_gpu, on_host
from gputop.findings.speed.limit import BUSY_PERCENT, Limit
from gputop.findings.speed.measures import Effort, Window, mean
from gputop.findings.wording import go_on, gpus_text, job_text, steps
from gputop.model import Job, Process
from gputop.model.verdict import Verdict

STARTING_SECONDS = 10
FEWEST_READINGS = 3
# With one of these gone, the GPU would work all the time.
GPU_WAITS = ("cpu-starved", "input-bound", "storage-bound", "host-bound", "waiting", "shared", "transfer-bound")


def judge(job: Job, window: Window) -> Verdict:
    efforts = window.efforts(job)
    working = [effort for effort in efforts if effort.busy is None or effort.alone > 0]
    limit = _limit(job, efforts, working, window)
    if limit.id not in ("stopped", "unknown") and (doubts := list(_doubts(limit, working or efforts, window))):
        limit = limit.doubted(*doubts)
    resting = [effort.process for effort in efforts if effort not in working and effort.process.rank is not None]
    if working and resting and limit.id not in ("stuck", "stopped"):
        limit = limit.doubted(f"{listed(map(_name, resting[:4]))}: no kernel runs, so the others may wait there.")
        limit = limit._replace(fix=steps(advice.look_inside(resting[0], "See what that rank does:"), limit.fix))
    shares = [effort.busy for effort in working or efforts if effort.is_own or not effort.others]
    busy = mean([share for share in shares if share is not None])
    at_work = sorted({effort.card.gpu.index for effort in working}) or job.gpus
    work = () if busy is None else (f"Its kernels run {busy:.0f}% of the time on {gpus_text(at_work)}.",)
    return Verdict(
        id=limit.id,
        confidence="certain" if limit.id == "stopped" else "likely" if limit.is_sure else "possible",
        pids=job.pids,
        gpus=job.gpus,
        name=job.lead.name,
        busy_percent=None if busy is None else round(busy, 1),
        speedup=limit.speedup and round(limit.speedup, 1),
        summary=f"{job_text(job)} {limit.point}.",
        evidence=(*work, *limit.evidence),
        fix=limit.fix,
    )


def _limit(job: Job, efforts: Sequence[Effort], working: Sequence[Effort], window: Window) -> Limit:
    if stopped := [process for process in job.processes if process.is_stopped]:
        which = "Its main thread is" if len(job.pids) == 1 else f"{listed(map(_name, stopped))}:"
        return Limit("stopped", "is suspended", (f"{which} stopped, by Ctrl-Z, SIGSTOP or a debugger.",), go_on(job))
    if not efforts:
        return _unknown("cannot be judged", "Its GPU gave no fresh reading.")
    if not working:
        return _without_work(efforts)
    if all(map(on_gpu.spins, working)):
        return _stuck(working, [effort for effort in efforts if effort not in working])
    if slowed := next((each for each in working if not _waits(each) and on_gpu.throttled(each)), None):
        return _naming(slowed, on_gpu.limit_on_gpu(slowed), working)
    if straggler := _straggler(working):
        return _naming(straggler, _of_one(straggler, job, window), working)
    return _of_one(min(working, key=lambda effort: effort.busy or 0), job, window)


def _waits(effort: Effort) -> bool:
    return effort.busy is None or effort.busy < BUSY_PERCENT or (not effort.is_own and bool(effort.others))


def _of_one(effort: Effort, job: Job, window: Window) -> Limit:
    if not _waits(effort):
        return on_gpu.limit_on_gpu(effort)
    if effort.busy is None or (effort.others and not effort.is_own):
        return _unmeasured(effort, job, window)
    limit = on_host.limit_on_host(effort, job, window)
    is_eager = "--enforce-eager" in (effort.process.command or "")
    if effort.process.is_server and limit.id in ("host-bound", "waiting") and not is_eager:
        fact = "It looks like a server, whose GPU rests when there is nothing to answer."
        return Limit("waiting", "probably waits for requests", (fact,), advice.MORE_REQUESTS, is_sure=False)
    can_estimate = limit.id in GPU_WAITS and effort.busy >= 1 and (limit.is_sure or limit.id != "shared")
    limit = limit._replace(speedup=100 / effort.busy) if can_estimate else limit
    return limit.doubted("The GPU waits only a little, so the signs are faint.") if effort.busy > 72 else limit


def _unmeasured(effort: Effort, job: Job, window: Window) -> Limit:
    """Only what plainly holds it up on the host can be told."""
    limit = on_host.limit_on_host(effort, job, window)
    if limit.id in ("cpu-starved", "input-bound", "storage-bound", "shared"):
        return limit
    return _unknown("cannot be judged", _why_unmeasured(effort.process))


def _why_unmeasured(process: Process) -> str:
    if process.mig_uuid:
        return "A MIG device has no utilization of its own."
    if process.mps_role:
        return "An MPS client has no utilization of its own: all work is charged to the server."
    return "The driver gives no utilization for this process."


def _without_work(efforts: Sequence[Effort]) -> Limit:
    busiest = max(efforts, key=_host_percent)
    if any(effort.card.readings["encoder_percent"] or effort.card.readings["decoder_percent"] for effort in efforts):
        return _unknown(
            "may work on video alone", "It runs no kernel, and its GPU's video encoder or decoder is at work."
        )
    if on_disk := on_host.storage(busiest):
        return on_disk.doubted("It ran no kernel at all, so it may be starting or saving.")
    if _host_percent(busiest) >= 20 and not busiest.process.is_server:
        fact = (
            f"It uses {_host_percent(busiest):.0f}% of a core, as while starting, compiling or evaluating on the CPU."
        )
        fix = advice.look_inside(busiest.process, "Ask again in a minute, or see what it does:")
        return _unknown("works on the CPU alone at present", fact)._replace(fix=fix)
    fact = "A job that waits for a person, a request or a lock that never opens looks the same."
    return Limit("idle", "holds memory and does no work", (fact,), advice.idle(busiest.process))


def _host_percent(effort: Effort) -> float:
    return effort.own["cpu_percent"] + effort.host["workers_cpu_percent"]


def _stuck(spinning: Sequence[Effort], absent: Sequence[Effort]) -> Limit:
    """In a hung collective the ranks that have entered it spin, and the one that is waited for shows nothing."""
    fact = on_gpu.spin_evidence(spinning[0])
    if absent:
        late = listed(_name(effort.process) for effort in absent[:4])
        fix = advice.look_inside(absent[0].process, "See what keeps that rank:")
        limit = Limit("stuck", f"is stuck: its other ranks wait for {late}", (fact, f"{late}: no kernel runs."), fix)
        is_occupied = any(_host_percent(effort) >= 20 or on_host.storage(effort) for effort in absent)
        return limit.doubted("That rank is at work on the host, and may yet come.") if is_occupied else limit
    fix = advice.look_inside(spinning[0].process, "See where it stands:")
    if len(spinning) > 1:
        unseen = "All its ranks here spin, so they wait for each other or for another host."
        return Limit("stuck", "is stuck: every rank's kernel spins and does no work", (fact, unseen), fix)
    limit = Limit("stuck", "may be stuck: a kernel spins and does no work", (fact,), fix)
    return limit.doubted("One very long kernel looks the same.")


def _straggler(working: Sequence[Effort]) -> Effort | None:
    """Ranks that wait in a collective look busy, so the slow one is the one that looks least so."""
    slowest = min(working, key=lambda effort: effort.alone)
    others = mean([effort.alone for effort in working if effort is not slowest])
    if others is None or not slowest.is_own or others - slowest.alone < max(20, 0.3 * others):
        return None
    takes_turns = sum(effort.card.gpu.index == slowest.card.gpu.index for effort in working) > 1
    if takes_turns and slowest.own["cpu_percent"] >= 90 and slowest.alone >= 0.5 * others:
        return None  # slices of one GPU's time are uneven
    return slowest._replace(busy=slowest.alone)


def _naming(slowest: Effort, limit: Limit, working: Sequence[Effort]) -> Limit:
    if len(working) == 1:
        return limit
    name = _name(slowest.process)
    others = mean([effort.alone for effort in working if effort.process is not slowest.process]) or 0
    fact = f"The straggler's GPU share is {slowest.alone:.0f}%, and the others' {others:.0f}%. A rank that waits spins."
    fix = advice.with_look_inside(limit.fix, slowest.process)
    return limit._replace(point=f"is held up by {name}, which {limit.point}", evidence=(fact, *limit.evidence), fix=fix)


def _name(process: Process) -> str:
    return f"pid {process.pid}" if process.rank is None else f"rank {process.rank} (pid {process.pid})"


def _doubts(limit: Limit, efforts: Sequence[Effort], window: Window) -> Iterator[str]:
    effort = efforts[0]
    if not effort.is_own:
        yield _why_unmeasured(effort.process)
    if len(effort.own.series("pid")) < FEWEST_READINGS:
        yield "It was seen in too few readings to be sure."
    if limit.id in ("compute-bound", "idle"):
        return
    start, sizes = effort.process.start_time, effort.own.series("gpu_memory_bytes")
    is_young = start is not None and (window.last.time - start).total_seconds() < STARTING_SECONDS
    if is_young or (sizes and sizes[-1] > 1.1 * sizes[0]):
        yield "It may still be starting: it is new, or is still taking memory."
    third = len(effort.shares) // 3
    if third and limit.id in ("host-bound", "input-bound", "waiting"):
        early, late = mean(effort.shares[:third]) or 0, mean(effort.shares[-third:]) or 0
        if abs(early - late) > 50:
            yield "Its work changed while it was watched, as between training and evaluation."
    if len(efforts) > 1 and limit.id == "transfer-bound":
        yield "Its ranks' exchange with each other may use the same link."


def _unknown(point: str, missing: str) -> Limit:
    return Limit("unknown", point, (missing,), None, is_sure=False)
