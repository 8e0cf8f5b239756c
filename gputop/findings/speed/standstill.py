"""Words a hang from the stacks: where the late rank is, and where the others wait for it."""

from collections.abc import Iterator

from msgspec.structs import replace

from gputop.findings.speed import advice_at
from gputop.findings.speed.bottleneck import Bottleneck
from gputop.findings.speed.in_stacks import DOING, FOR_A_PERSON
from gputop.findings.speed.measures import JobUsage
from gputop.findings.stacks import ranks
from gputop.findings.stacks.places import Trace, trace, with_other_ranks
from gputop.findings.stacks.samples import MOSTLY_PERCENT, commonest, percent
from gputop.findings.wording import line_text, on_nodes, place_text, some_of

MOST_NAMED, MOST_GROUPS = 6, 3


def stuck(found: Bottleneck, usage: JobUsage) -> Bottleneck | None:
    """Rewrites the result for a job that is stuck, or that only its stacks show to be. It is None for any other."""
    job, samples = usage.job, usage.stacks
    if found.id == "stuck":
        late = found.culprits or ranks.odd_ranks(job, samples)
    elif found.id in ("idle", "unknown", "storage-bound") and _waits_without_kernels(usage):
        late = ranks.late_ranks(job, samples)
        found = _without_spinning(late, usage)
    else:
        return None
    groups = ranks.by_place(late or job.pids, samples)
    traces = {group: seen for group in groups[:MOST_GROUPS] if (seen := trace(group, samples)).places}
    if not traces:  # the late rank's stacks cannot be read
        return replace(found, where=with_other_ranks([], late, job, samples))
    first, seen = next(iter(traces.items()))
    sentences = [f"{_names(group, usage)} {_state(group, each)}" for group, each in traces.items()]
    opening = "may be stuck" if found.predicate.startswith("may") else "is stuck"
    return replace(
        found,
        predicate=". ".join([opening, *sentences, *(_waiters(late, usage) if late else ())]),
        fix=advice_at.hang(seen, first[0], is_late=bool(late), places=len(groups), usage=usage),
        culprits=late,
        where=with_other_ranks(seen.places, first, job, samples),
    )


def _waits_without_kernels(usage: JobUsage) -> bool:
    """Whether ranks sleep in a collective all the time. In gloo's they run no kernel, and so look idle."""
    waiting = usage.stacks.main_threads(ranks.waiting_ranks(usage.job, usage.stacks))
    if usage.working or not usage.ranks or not waiting or usage.job.lead.is_server:  # whose ranks await requests so
        return False
    if percent(waiting, lambda each: each.wait == "collective") >= MOSTLY_PERCENT:
        return True
    return len(usage.ranks) > 1 and percent(waiting, lambda each: each.stack.is_running) < MOSTLY_PERCENT


def _without_spinning(late: tuple[int, ...], usage: JobUsage) -> Bottleneck:
    found = Bottleneck("stuck", "is stuck", ("The ranks that wait stood at one line while they were watched.",), None)
    if not late:
        return found.doubted("No rank that is seen here is elsewhere, so the one that they wait for is not known.")
    if percent(usage.stacks.main_threads(late), lambda each: each.stack.is_running) >= MOSTLY_PERCENT:
        return found.doubted("The other is at work on the host, and may yet come.")
    return found


def _names(pids: tuple[int, ...], usage: JobUsage) -> str:
    job, nodes = usage.job, usage.window.nodes
    if len(job.pids) == 1:
        return "It"
    if len(pids) == len(job.pids):
        return "All its ranks"
    numbers = [process.rank for process in job.processes if process.pid in pids]
    noun, names = ("Pid", list(pids)) if None in numbers else ("Rank", numbers)
    hosts = list(dict.fromkeys(map(nodes.host_of, pids))) if nodes and noun == "Rank" else None
    return f"{noun}{'s' * (len(pids) > 1)} {some_of([str(name) for name in names], MOST_NAMED)}{on_nodes(hosts)}"


def _state(pids: tuple[int, ...], seen: Trace) -> str:
    """Says what some ranks do, as in 'is saving a checkpoint at train.py:88, in save'."""
    place = seen.places[0]
    wait = commonest(seen.main, lambda each: each.wait, MOSTLY_PERCENT)
    task = commonest(seen.main, lambda each: each.task, MOSTLY_PERCENT)
    doing = FOR_A_PERSON.get(wait) or DOING.get(task)
    if place.role == "worker" or place.is_thread:
        doing = f"waiting for a {'thread' if place.is_thread else 'worker'}"
    return " ".join(filter(None, ["are" if len(pids) > 1 else "is", doing, f"at {place_text(place)}"]))


def _waiters(late: tuple[int, ...], usage: JobUsage) -> Iterator[str]:
    others = tuple(pid for pid in usage.job.pids if pid not in late)
    for group in ranks.by_place(others, usage.stacks)[::-1][:MOST_GROUPS]:
        for place in with_other_ranks([], tuple(set(usage.job.pids) - set(group)), usage.job, usage.stacks):
            verb, whom = "wait" if len(group) > 1 else "waits", "them" if len(late) > 1 else "it"
            yield f"{_names(group, usage)} {verb} for {whom} at {line_text(place)}"
