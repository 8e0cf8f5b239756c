"""Tests on a job's stacks. They sharpen what its readings gave, or correct it."""

from collections.abc import Sequence

from msgspec.structs import replace

from gputop.findings.speed import advice, advice_at
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.cores import free_cores
from gputop.findings.speed.measures import JobUsage, ProcessUsage
from gputop.findings.stacks.meanings import Task, Wait
from gputop.findings.stacks.places import LEAST_PERCENT, Trace
from gputop.findings.stacks.sample import Sample
from gputop.findings.stacks.samples import MOSTLY_PERCENT, commonest, percent
from gputop.findings.wording import place_text, steps
from gputop.model import Place

THROUGHOUT_PERCENT = 90
EXPLAINING_SHARE = 0.5  # of the GPU's idle time: what takes so much of the job's time is the reason for it
LEAST_EXPLAINING_PERCENT = 15
OPEN = ("waiting", "host-bound", "input-bound")
"""Verdicts that rest on the use of the CPU alone, which does not show what the job does."""
TRAINING_LOOPS = ("fit", "train")

FOR_A_PERSON: dict[Wait | None, str] = {"debugger": "in the debugger", "input": "asking for input"}
DOING: dict[Task | None, str] = {
    "compiling": "compiling",
    "downloading": "downloading files",
    "saving": "saving a checkpoint",
    "loading": "loading saved weights or data",
    "evaluating": "evaluating",
}
WAITING: dict[Wait | None, str] = {
    "network": "waits on the network",
    "sleep": "sleeps",
    "lock": "waits for a lock or an event",
    "process": "waits for another process",
    "queue": "waits on a queue",
    "result": "waits for a pool's result",
    "join": "waits for another thread",
    "events": "waits in an event loop",
    "collective": "waits for other ranks",
}


def sharpened(found: Bottleneck, seen: Trace, rank: ProcessUsage, job: JobUsage) -> Bottleneck:
    """Tries the tests in order. `seen` has at least one place."""
    enough = max(LEAST_EXPLAINING_PERCENT, EXPLAINING_SHARE * rank.idle_percent)
    task = commonest(seen.main, lambda each: each.task if each.task in DOING else None, enough)
    if sharp := _waits_for_owner(found, seen, rank) or (task and _other_work(found, seen, task)):
        return sharp
    if rank.process.is_server and found.id in ("waiting", "idle"):  # its wait is for requests
        return found
    found = (
        _waits_for_data(found, seen, enough, rank, job)
        or _waits_for_helpers(found, seen, enough)
        or _waits_itself(found, seen, enough)
        or _computes(found, seen, rank, job)
        or found
    )
    return replace(found, predicate=f"{_doing(task, seen)}, and {found.predicate}") if task else found


def _waits_for_owner(found: Bottleneck, seen: Trace, rank: ProcessUsage) -> Bottleneck | None:
    wait = commonest(seen.helpers or seen.main, lambda each: each.wait, MOSTLY_PERCENT)
    if wait not in FOR_A_PERSON:
        return None
    place = seen.places[0]
    predicate = f"waits for its owner: it is {FOR_A_PERSON[wait]} at {place_text(place)}"
    found = Bottleneck("idle", predicate, (), advice_at.answer(wait, place), culprits=found.culprits, where=found.where)
    return replace(found, id="waiting") if rank.own_percent else found


def _other_work(found: Bottleneck, seen: Trace, task: Task) -> Bottleneck | None:
    """Finds work that is no step of training. The window does not show how much of the whole run that takes."""
    if found.id not in (*OPEN, "idle", "unknown", "storage-bound"):
        return None
    if task == "evaluating" and found.id != "unknown" and not found.culprits:  # it has the limits that training has
        return None
    found = replace(_without_guesses(found), predicate=_doing(task, seen), fix=advice_at.other_work(task, seen))
    return replace(found, id="waiting" if found.id in ("idle", "input-bound") else found.id, speedup=None)


def _doing(task: Task, seen: Trace) -> str:
    share = percent(seen.main, lambda each: each.task == task)
    return f"is {DOING[task]}" if share >= THROUGHOUT_PERCENT else f"spends {share:.0f}% of its time {DOING[task]}"


def _waits_for_data(
    found: Bottleneck, seen: Trace, enough: float, rank: ProcessUsage, job: JobUsage
) -> Bottleneck | None:
    """Finds a loader that the job waits for, in workers or in its own process."""
    loading = [each for each in seen.main if each.task == "data"]
    if seen.wait == "loader" and found.id == "input-bound":
        enough = LEAST_PERCENT
    if percent(seen.main, lambda each: each.task == "data") < enough:
        return None
    has_workers, place = seen.wait == "loader", seen.places[0]
    wait = commonest(seen.helpers if has_workers else loading, _stall, MOSTLY_PERCENT)
    if wait and found.id in (*OPEN, "cpu-starved", "idle"):
        found = replace(_without_guesses(found), predicate=f"waits for its loader, which {WAITING[wait]}")
        fix = advice_at.stalled_loader(wait, place, has_workers=has_workers, is_moving=found.id != "idle")
        return replace(found, id="idle" if found.id == "idle" else "input-bound", fix=fix)
    if not has_workers or found.id not in (*OPEN, "cpu-starved"):
        return None
    cheaper = advice_at.cheaper_samples(place) if seen.helpers else None
    if found.id == "cpu-starved":
        return replace(found, fix=steps(found.fix, cheaper))
    workers = max(round(rank.host.workers or 0), 1)
    more = advice.workers_to_add(rank, workers, free_cores(rank, job))
    predicate = found.predicate if found.id == "input-bound" else "waits for its loader"
    fix = steps(more, cheaper) or advice.more_workers(rank, workers, 0)
    return replace(found, id="input-bound", predicate=predicate, fix=fix)


def _waits_for_helpers(found: Bottleneck, seen: Trace, enough: float) -> Bottleneck | None:
    """Finds that it waits for threads or processes that are no DataLoader's. A queue is taken to bring its data."""
    if not seen.helpers or found.id not in (*OPEN, "idle", "unknown"):
        return None
    if percent(seen.main, lambda each: each.wait == seen.wait) < enough:
        return None
    place, wait = seen.places[0], commonest(seen.helpers, _stall, MOSTLY_PERCENT)
    helper = "a worker process" if place.role == "worker" else "another of its threads"
    predicate = f"waits for {helper}" + (f", which {WAITING[wait]}" if wait else "")
    fix = advice_at.helpers(wait, place, is_moving=found.id != "idle")
    found = replace(_without_guesses(found), predicate=predicate, fix=fix)
    brings_data = seen.wait in ("queue", "loader") or percent(seen.main, lambda each: each.task == "data") >= enough
    return replace(found, id="input-bound") if brings_data and found.id in OPEN else found


def _waits_itself(found: Bottleneck, seen: Trace, enough: float) -> Bottleneck | None:
    if found.id not in ("waiting", "idle"):
        return None
    wait = commonest(seen.main, lambda each: each.wait if each.wait in WAITING else None, enough)
    place = _place_of([each for each in seen.main if each.wait == wait] if wait else seen.main, seen)
    fix = advice_at.waiting(wait, place, is_moving=found.id != "idle")
    if wait is None:
        return replace(found, fix=fix)
    predicate = f"does no work: it {WAITING[wait]}" if found.id == "idle" else f"{WAITING[wait]} between its GPU work"
    return replace(_without_guesses(found), predicate=predicate, fix=fix)


def _computes(found: Bottleneck, seen: Trace, rank: ProcessUsage, job: JobUsage) -> Bottleneck | None:
    """Fits the fix to what a busy thread does."""
    if found.id == "cpu-starved":
        is_at_work = percent(seen.helpers or seen.main, lambda each: each.wait is None) >= MOSTLY_PERCENT
        return replace(found, fix=steps(found.fix, advice_at.needs_less(seen.places[0]))) if is_at_work else None
    is_running = percent(seen.main, lambda each: each.stack.is_running) >= MOSTLY_PERCENT
    if found.id == "input-bound" and is_running and seen.wait is None:
        fact = "Its main thread is seldom seen to wait for its workers, so they may work beside it."
        found = replace(found, id="host-bound", predicate="is limited by one CPU thread").doubted(fact)
    if found.id != "host-bound" or advice.eager_option(rank.process):
        return None
    place = seen.places[0]
    there = [each for each in seen.main if (each.frame.file, each.frame.line) == (place.file, place.line)]
    task = commonest(there, lambda each: each.task, MOSTLY_PERCENT)
    wait = commonest(there, lambda each: each.wait, MOSTLY_PERCENT)
    if task is None and place.inside in TRAINING_LOOPS:  # the line stands for all that a framework does
        return replace(found, fix=steps(found.fix, advice_at.whole_stacks(rank.process.pid)))
    predicate = found.predicate.removesuffix(advice.POSSIBLE_THREAD_WORK)
    return replace(found, predicate=predicate, fix=advice_at.busy_thread(task, wait, place, rank, job))


def _stall(sample: Sample) -> Wait | None:
    return sample.wait if sample.wait in ("network", "sleep", "lock", "process", "events") else None


def _place_of(samples: Sequence[Sample], seen: Trace) -> Place:
    line = commonest(samples, lambda each: (each.frame.file, each.frame.line))
    return next((place for place in seen.places if (place.file, place.line) == line), seen.places[0])


def _without_guesses(found: Bottleneck) -> Bottleneck:
    """Drops the evidence which says that the cause cannot be told."""
    return replace(found, evidence=tuple(fact for fact in found.evidence if fact != advice.IDLE_LOOKS_THE_SAME))
