"""Adds up what `gputop usage` shows: first for each machine and day, and from that its rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gputop.model.filters import Filters
from gputop.past.accounts.amounts import Amounts
from gputop.past.accounts.coverage import RecordedTime
from gputop.past.accounts.days import Days, day_text
from gputop.past.accounts.jobs import JobSummary, MachineFacts
from gputop.past.accounts.jobs_file import JobsFileReader
from gputop.past.accounts.merge import Accounts
from gputop.past.accounts.tables import Row, figures, hours_of, passes

GROUP_KEYS = {"user": ("user",), "gpu": ("host", "gpu"), "host": ("host",), "day": ("day",)}
USAGE_KEYS = ("gpu_hours", "busy_gpu_hours", "idle_gpu_hours", "energy_joules")
CAPACITY = "capacity_gpu_hours"
NO_USE = 0.0, 0.0, 0.0, None  # energy is measured only under a job


class DayUsage(Struct):
    """One day of one machine. `recorded` is by GPU, and `used` has a user, a GPU and their amounts."""

    recorded: dict[int, RecordedTime] = {}
    used: list[tuple[str | None, int, Amounts]] = []


class MachineUsage(Struct):
    host: str
    uuids: list[str]
    days: dict[int, DayUsage]


def usage_of(read: JobsFileReader, since: float, until: float, filters: Filters, days: Days) -> list[MachineUsage]:
    accounts, of_jobs = Accounts(JobSummary), replace(filters, ids=())
    totals: dict[tuple[MachineFacts, int, str | None, int], Amounts] = defaultdict(Amounts)

    def is_wanted(gpu: int, uuids: dict[int, str]) -> bool:
        return not filters.ids or filters.names_gpu(gpu, [uuids.get(gpu, "")])

    for job, counted in accounts.counted_times(read(since, until)):
        if passes(job, of_jobs) and is_wanted(counted.usage.gpu, counted.file.uuids):
            for day, start, end in days.parts(max(counted.start, since), min(counted.end, until)):
                if amounts := counted.amounts(start, end):
                    key = job.machine, day, job.user, counted.usage.gpu
                    totals[key] = totals[key].plus(amounts)
    machines = {each: MachineUsage(each.host, list(each.uuids.values()), {}) for each in accounts.machines}
    for (facts, day, user, gpu), amounts in totals.items():
        machines[facts].days.setdefault(day, DayUsage()).used.append((user, gpu, amounts))
    for facts, machine in machines.items():
        spans = (
            (gpu, span) for gpu, its in facts.coverage.spans.items() if is_wanted(gpu, facts.uuids) for span in its
        )
        for gpu, (first, last) in spans:
            for day, start, end in days.parts(max(first, since), min(last, until)):
                _add(machine.days.setdefault(day, DayUsage()).recorded, gpu, RecordedTime(end - start, start, end))
    return list(machines.values())


def usage_keys(by: str) -> tuple[str, ...]:
    return (*GROUP_KEYS[by], *USAGE_KEYS, *([CAPACITY] if "host" in GROUP_KEYS[by] else []))


def usage_rows(machines: Iterable[MachineUsage], by: str) -> list[Row]:
    """Users come by their hours, and all else in its order. A host has a row even if nobody used it."""
    totals: dict[tuple[Any, ...], Amounts] = defaultdict(Amounts)
    capacities: dict[tuple[Any, ...], float] = defaultdict(float)
    has_capacity = CAPACITY in usage_keys(by)

    def group_of(**names: object) -> tuple[Any, ...]:
        return tuple(names[key] for key in GROUP_KEYS[by])

    for machine in machines:
        for day, usage in machine.days.items():
            date = day_text(day)
            for user, gpu, amounts in usage.used:
                group = group_of(host=machine.host, day=date, user=user, gpu=gpu)
                totals[group] = totals[group].plus(amounts)
            for gpu, recorded in usage.recorded.items() if has_capacity else ():
                capacities[group_of(host=machine.host, gpu=gpu)] += recorded.seconds
    order = sorted(totals, key=lambda group: (-totals[group].split, str(group)))
    rows = []
    for group in order if by == "user" else sorted({*totals, *capacities} if by == "host" else totals):
        use = figures(totals[group]) if group in totals else NO_USE
        capacity = [hours_of(capacities[group])] if has_capacity else []
        rows.append(dict(zip(usage_keys(by), (*group, *use, *capacity), strict=True)))
    return rows


def recorded_times(machines: Sequence[MachineUsage]) -> dict[str, RecordedTime]:
    """Returns for each host the figures of the GPU that was recorded for the longest."""
    hosts: dict[str, RecordedTime] = {}
    for machine in sorted(machines, key=lambda machine: machine.host):
        gpus: dict[int, RecordedTime] = {}
        for gpu, recorded in (each for usage in machine.days.values() for each in usage.recorded.items()):
            _add(gpus, gpu, recorded)
        for recorded in gpus.values():
            hosts[machine.host] = max(recorded, hosts.get(machine.host, recorded))
    return hosts


def _add(gpus: dict[int, RecordedTime], gpu: int, recorded: RecordedTime) -> None:
    gpus[gpu] = gpus[gpu].plus(recorded) if gpu in gpus else recorded
