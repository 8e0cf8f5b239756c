"""Gives one verdict for a job, from what each of its processes did over a window."""

from msgspec.structs import replace

from gputop.base.text import listed
from gputop.findings.mps import limits_text
from gputop.findings.notebooks import CELL_ADVICE, CELL_FACTS, runs_a_cell
from gputop.findings.speed import advice, on_gpu, pace, ranks, requests
from gputop.findings.speed.bottleneck import Bottleneck, unknown
from gputop.findings.speed.doubts import doubts, why_unmeasured
from gputop.findings.speed.located import located
from gputop.findings.speed.measures import JobUsage, ProcessUsage, Window, mean
from gputop.findings.speed.model_layout import partly_on_cpu, split_model
from gputop.findings.speed.on_host import blocked_in_kernel, bottleneck_on_host
from gputop.findings.speed.speedup import with_speedup
from gputop.findings.speed.storage import storage_bound
from gputop.findings.verdict_notes import with_notes
from gputop.findings.wording import ASK_AGAIN, ASK_DOCTOR, continue_step, gpus_text, job_text, steps, why_unread
from gputop.model import Gpu, Job
from gputop.model.allotment import allotment_of
from gputop.model.serving import Serving
from gputop.model.verdict import Verdict

FAINT_PERCENT = 72  # a GPU that is busier waits too little for the signs on the host to stand out
SILENT_SECONDS = 2  # a GPU that is merely slow answers within the next round


def judge(job: Job, window: Window) -> Verdict:
    usage = window.usage_of(job)
    if silent := silent_gpus(job, window):
        return _verdict(_without_answers(silent), replace(usage, ranks=[]))
    if count := pace.readings_since_halt(usage):
        usage = window.tail(count).usage_of(job)
        return _verdict(_after_halt(_with_doubts(usage), usage, window), usage)
    return _verdict(_with_doubts(usage), usage)


def silent_gpus(job: Job, window: Window) -> list[Gpu]:
    """The GPUs that the job was on within the window, and that do not answer at its end."""
    silent = [gpu for gpu in window.last.gpus if gpu.processes is None or gpu.reading_age_seconds >= SILENT_SECONDS]
    earlier = (snapshot.job_of(job.lead.pid) for snapshot in (window.snapshots if silent else ()))
    indices = {index for each in (job, *earlier) if each for index in each.gpus}
    return [gpu for gpu in silent if gpu.index in indices]


def _verdict(found: Bottleneck, usage: JobUsage) -> Verdict:
    found, job, working = located(found, usage), usage.job, usage.working
    busy = mean(rank.busy_percent for rank in working or usage.ranks if rank.has_own_share or not rank.neighbours)
    at_work = sorted({rank.card.gpu.index for rank in working}) or job.gpus
    work = () if busy is None else (f"Its kernels run {busy:.0f}% of the time on {gpus_text(at_work)}.",)
    limits = limits_text(max(working, key=lambda rank: rank.own_percent).process if working else job.lead)
    verdict = Verdict(
        id=found.id,
        confidence="certain" if found.id == "stopped" else "likely" if found.is_sure else "possible",
        pids=job.pids,
        gpus=job.gpus,
        name=job.lead.name,
        title=job.lead.title,
        busy_percent=None if busy is None else round(busy, 1),
        speedup=found.speedup and round(found.speedup, 1),
        summary=f"{job_text(job)} {found.predicate}.",
        evidence=(*work, *found.evidence, *filter(None, [limits])),
        fix=found.fix,
        progress=job.progress,
        serving=job.serving or (Serving() if job.lead.is_server else None),
        culprit_pid=next(iter(found.culprits), None),
        where=found.where,
        where_unavailable=found.where_unavailable,
    )
    last, nodes = usage.window.last, usage.window.nodes
    return with_notes(verdict, job, last, nodes.allotment(last) if nodes else allotment_of(job, last))


def _without_answers(gpus: list[Gpu]) -> Bottleneck:
    fact = "Nothing is known of its work there since. A job whose GPU has failed usually hangs or ends."
    return unknown(f"cannot be judged: {listed(map(why_unread, gpus))}", fact, ASK_DOCTOR)


def _after_halt(found: Bottleneck, since: JobUsage, window: Window) -> Bottleneck:
    """Qualifies the result for the time since a job stopped its work, which may be a hang or only a pause."""
    if found.id == "stopped" or (found.id == "idle" and since.job.lead.only_serves):
        return found
    if found.id == "idle":
        found = replace(found, id="unknown", predicate="ceased to work while it was watched")
    fact = f"Its work changed while it was watched, so only the last {len(since.window.snapshots)} readings count."
    return replace(found.doubted(fact), speedup=None, fix=advice.watch_longer(found.fix, window))


def _with_doubts(job: JobUsage) -> Bottleneck:
    found = requests.with_queue(_bottleneck(job), job)
    if found.id not in ("stopped", "unknown") and (reasons := list(doubts(found, job))):
        found = found.doubted(*reasons)
    resting = [rank for rank in job.resting if rank.process.rank is not None]
    if job.working and resting and found.id not in ("stuck", "stopped"):
        found = found.doubted(f"{ranks.rank_names(resting)}: no kernel runs, so the others may wait there.")
        found = replace(found, fix=advice.with_look_inside(found.fix, resting[0].process))
    return found


def _bottleneck(job: JobUsage) -> Bottleneck:
    working = job.working
    if stopped := [process for process in job.job.processes if process.is_stopped]:
        which = "Its main thread is" if len(job.job.pids) == 1 else f"{listed(map(ranks.rank_name, stopped))}:"
        fact = f"{which} suspended, by Ctrl-Z, SIGSTOP or a debugger."
        return Bottleneck("stopped", "is stopped", (fact,), continue_step(job.job))
    if not job.ranks:
        return unknown("cannot be judged", f"There is no fresh reading of {gpus_text(job.job.gpus)}.")
    if on_cpu := partly_on_cpu(job.ranks[0], job):
        return on_cpu
    if not working:
        return _without_kernels(job)
    active = [rank for rank in working if not on_gpu.spins(rank)]
    if not active:
        return ranks.stuck(job)
    for rank in active:
        if not rank.leaves_gpu_waiting and (throttled := on_gpu.throttled(rank, job)):
            return ranks.held_up_by(rank, throttled, working)
    if straggler := ranks.straggler(working) or ranks.straggler_by_stacks(job):
        found = ranks.held_up_by(straggler, _of_process(straggler, job), working)
        return ranks.with_others_spinning(found, job) if len(active) == 1 else found
    if len(active) < len(working):
        return ranks.waiting_for(active, job)
    for rank in working:
        if between_gpus := ranks.waiting_between_gpus(rank, job):
            return between_gpus
    if waiting := [rank for rank in working if rank.leaves_gpu_waiting]:
        return _of_process(max(waiting, key=lambda rank: rank.idle_percent), job)
    hardest = ranks.hardest_working(working)
    return ranks.with_uneven_work(_of_process(hardest, job), hardest, working)


def _of_process(usage: ProcessUsage, job: JobUsage) -> Bottleneck:
    found = _while_gpu_waits(usage, job) if usage.leaves_gpu_waiting else on_gpu.bottleneck_on_gpu(usage, job)
    # A server's pace is that of its requests.
    if found.id in ("compute-bound", "unknown") or usage.process.only_serves or not pace.changed_pace(usage):
        return found
    found = found.doubted("It paused or changed its pace once, as for a checkpoint or an evaluation.")
    return replace(found, speedup=None, fix=advice.watch_longer(found.fix, job.window))


def _while_gpu_waits(usage: ProcessUsage, job: JobUsage) -> Bottleneck:
    found, busy = bottleneck_on_host(usage, job), usage.busy_percent
    if busy is None or (usage.neighbours and not usage.has_own_share):
        # Without its utilization, only what plainly holds it up can be told.
        is_plain = found.id in ("cpu-starved", "input-bound", "storage-bound", "shared")
        return found if is_plain else unknown("cannot be judged", why_unmeasured(usage))
    if found.id in ("host-bound", "waiting") and len(job.working) == 1 and (in_turns := split_model(usage)):
        return in_turns
    if at_rest := requests.between_requests(found, usage):
        return at_rest
    found = with_speedup(found, usage, job)
    return found.doubted("The GPU waits only a little, so the signs are faint.") if busy > FAINT_PERCENT else found


def _without_kernels(job: JobUsage) -> Bottleneck:
    """The result for a job that ran no kernel in the whole window."""
    busiest = max(job.ranks, key=lambda rank: rank.host.cores)
    if any(gpu.works_on_video for rank in job.ranks for gpu in rank.card.readings):
        fact = "It runs no kernel, and its GPU's video encoder or decoder is at work."
        return unknown("may work on video alone", fact)
    if on_disk := storage_bound(busiest):
        return on_disk.doubted("It ran no kernel at all, so it may be starting or saving.")
    if blocked := blocked_in_kernel(busiest):
        return blocked
    if of_server := requests.without_kernels(job):
        return of_server
    if busiest.process.is_notebook:
        return _of_notebook(busiest, job)
    if busiest.host.cores >= ranks.OCCUPIED_CORES and not busiest.process.is_server:
        fact = f"It uses {busiest.host.cores:.0%} of a core, as while starting, compiling or evaluating on the CPU."
        fix = steps(ASK_AGAIN, advice.look_inside(busiest.process, "See what the job does"))
        return unknown("works on the CPU alone at present", fact, fix)
    return Bottleneck(
        "idle", "holds memory and does no work", (advice.IDLE_LOOKS_THE_SAME,), advice.idle(busiest.process)
    )


def _of_notebook(kernel: ProcessUsage, job: JobUsage) -> Bottleneck:
    """The result for a notebook whose GPU rests."""
    look = advice.look_inside(kernel.process, "See at which line the cell is")
    in_cell = runs_a_cell(job.job, job.window.snapshots)
    if kernel.host.cores >= ranks.OCCUPIED_CORES and in_cell is not False:
        fact = f"It uses {kernel.host.cores:.0%} of a core, and runs nothing on its GPU."
        return unknown("runs a cell that works on the CPU alone at present", fact, steps(ASK_AGAIN, look))
    predicate = "runs a cell that leaves its GPU idle" if in_cell else "holds memory and does no work"
    return Bottleneck("idle", predicate, (CELL_FACTS[in_cell],), CELL_ADVICE[in_cell])
