"""Compares the ranks of a job. One that waits in a collective spins, and so looks as busy as one that works."""

from collections.abc import Sequence

from msgspec.structs import replace

from gputop.findings.speed import advice
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.measures import JobUsage, ProcessUsage, at_least, below, mean
from gputop.findings.speed.on_gpu import spin_evidence, spins
from gputop.findings.speed.on_host import BUSY_THREAD_PERCENT
from gputop.findings.speed.storage import storage_bound
from gputop.findings.stacks.ranks import least_waiting
from gputop.findings.wording import gpus_text, some_of, steps
from gputop.model import Process

STRAGGLER_POINTS, STRAGGLER_SHARE = 20, 0.3  # equal ranks differ by less, in points and as a share of the others' time
UNEVEN_SLICE_SHARE = 0.5  # ranks that take turns on one GPU can differ by this much
UNEVEN_POWER_SHARE = 0.7  # cards that do the same work draw within a tenth of each other
OCCUPIED_CORES = 0.2  # a process that waits for a lock or a person uses less
MOST_NAMED = 4


def rank_name(process: Process) -> str:
    return f"pid {process.pid}" if process.rank is None else f"rank {process.rank} (pid {process.pid})"


def rank_names(ranks: Sequence[ProcessUsage]) -> str:
    return some_of([rank_name(rank.process) for rank in ranks], MOST_NAMED)


def stuck(job: JobUsage) -> Bottleneck:
    """The result for a job whose working ranks all spin. The rank that they wait for is one that runs nothing."""
    spinning, absent = job.working, job.resting
    fact = spin_evidence(spinning[0])
    if absent:
        late, fix = rank_names(absent), advice.look_inside(absent[0].process, "See what keeps that rank")
        predicate, facts = f"is stuck: its other ranks wait for {late}", (fact, f"{late}: no kernel runs.")
        found = Bottleneck("stuck", predicate, facts, fix, culprits=_pids(absent))
        is_occupied = any(rank.host.cores >= OCCUPIED_CORES or storage_bound(rank) for rank in absent)
        return found.doubted("That rank is at work on the host, and may yet come.") if is_occupied else found
    fix = advice.look_inside(spinning[0].process, "See where it stands")
    if len(spinning) > 1:
        unseen = "All its ranks here spin, so they wait for each other or for another host."
        fix = steps(fix, advice.first_collective(job))
        found = Bottleneck("stuck", "is stuck: every rank's kernel spins and does no work", (fact, unseen), fix)
        return found if job.sees_all_ranks else found.doubted("Ranks that are not seen here may be at work.")
    found = Bottleneck("stuck", "may be stuck: a kernel spins and does no work", (fact,), fix)
    return found.doubted("One very long kernel looks the same.")


def waiting_for(active: Sequence[ProcessUsage], job: JobUsage) -> Bottleneck:
    """The result for a job some of whose ranks are at work while the others only spin."""
    spinning = [rank for rank in job.working if rank.process.pid not in {each.process.pid for each in active}]
    predicate = f"waits for {rank_names(active)}, as in an evaluation: its other ranks only spin"
    facts = f"{rank_names(spinning)}: a kernel spins and does no work.", spin_evidence(spinning[0])
    fix = advice.watch_longer(advice.look_inside(active[0].process, "See what that rank does alone"), job.window)
    return Bottleneck("waiting", predicate, facts, fix, is_sure=False, culprits=_pids(active))


def waiting_between_gpus(usage: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    """Finds a process that works on one of its GPUs while it only spins on others."""
    if not (spinning := [place for place in usage.elsewhere if spins(place)]):
        return None
    indices = sorted(place.card.gpu.index for place in spinning)
    predicate = f"works on GPU {usage.card.gpu.index}, while its kernels on {gpus_text(indices)} only spin"
    fix = advice.watch_longer(advice.look_inside(usage.process, "See what it does"), job.window)
    return Bottleneck("waiting", predicate, (spin_evidence(spinning[0]),), fix, is_sure=False)


def with_others_spinning(found: Bottleneck, job: JobUsage) -> Bottleneck:
    """Doubts a straggler's result. Ranks that wait for one in each step also work in each step, and these do not."""
    found = found.doubted("Its other ranks do no work at all, so this may be an evaluation or a checkpoint.")
    return replace(found, speedup=None, fix=advice.watch_longer(found.fix, job.window))


def hardest_working(working: Sequence[ProcessUsage]) -> ProcessUsage:
    """Picks the rank that waits least among busy ones. A rank that waits draws less power."""
    measured = [rank for rank in working if rank.card.power_share is not None]
    return max(measured, key=lambda rank: rank.card.power_share or 0, default=working[0])


def with_uneven_work(found: Bottleneck, hardest: ProcessUsage, working: Sequence[ProcessUsage]) -> Bottleneck:
    """Doubts the hardest-working rank's result if other ranks seem to wait for it for part of each step."""
    least = UNEVEN_POWER_SHARE * hardest.card.power_share if hardest.card.power_share else None
    lighter = [rank for rank in working if least and below(rank.card.power_share, least)]
    if not lighter:
        return found
    fact = f"{rank_names(lighter)}: far less power is drawn, as by a rank that waits for {rank_name(hardest.process)}."
    return replace(found.doubted(fact), fix=advice.with_look_inside(found.fix, hardest.process))


def straggler(working: Sequence[ProcessUsage]) -> ProcessUsage | None:
    """Finds the rank that the others wait for, which is the one that looks much less busy than they do."""
    slowest = min(working, key=lambda rank: rank.own_percent)
    others = mean(rank.own_percent for rank in working if rank is not slowest)
    if others is None or not slowest.has_own_share:
        return None
    if others - slowest.own_percent < max(STRAGGLER_POINTS, STRAGGLER_SHARE * others):
        return None
    takes_turns = sum(rank.card.gpu.index == slowest.card.gpu.index for rank in working) > 1
    is_ready = at_least(slowest.host.cpu_percent, BUSY_THREAD_PERCENT)
    if takes_turns and is_ready and slowest.own_percent >= UNEVEN_SLICE_SHARE * others:
        return None
    return replace(slowest, busy_percent=slowest.own_percent)


def straggler_by_stacks(job: JobUsage) -> ProcessUsage | None:
    """Finds it where the ranks that wait do not spin, as with gloo."""
    pid = least_waiting([rank.process.pid for rank in job.working], job.stacks)
    return next((rank for rank in job.working if rank.process.pid == pid and rank.leaves_gpu_waiting), None)


def held_up_text(slowest: Process, predicate: str) -> str:
    return f"is held up by {rank_name(slowest)}, which {predicate}"


def held_up_by(slowest: ProcessUsage, found: Bottleneck, working: Sequence[ProcessUsage]) -> Bottleneck:
    """Turns one rank's bottleneck into the job's."""
    if len(working) == 1:
        return found
    others = mean(rank.own_percent for rank in working if rank.process is not slowest.process)
    shares = f"That rank's GPU share is {slowest.own_percent:.0f}%, and the others' {others:.0f}%."
    return replace(
        found,
        predicate=held_up_text(slowest.process, found.predicate),
        evidence=(shares + " A rank that waits spins." * at_least(others, slowest.own_percent + 1), *found.evidence),
        fix=found.fix if found.id == "throttled" else advice.with_look_inside(found.fix, slowest.process),
        culprits=_pids([slowest]),
    )


def _pids(ranks: Sequence[ProcessUsage]) -> tuple[int, ...]:
    """Their pids. A launcher that only holds a context is left out where there is a true rank."""
    numbered = [rank for rank in ranks if rank.process.rank is not None]
    return tuple(rank.process.pid for rank in numbered or ranks)
