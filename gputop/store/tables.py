"""The rows of `gputop jobs` and `gputop usage`, under the names that their JSON has."""

import time
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from functools import cache
from typing import Any

from gputop.base.units import HOUR
from gputop.model.filters import Filters
from gputop.store.accounts import JobRecord
from gputop.store.amounts import Amounts, total

Row = dict[str, Any]

JOB_KEYS = (
    "host", "pids", "user", "name", "command", "gpus", "first_seen", "last_seen", "running", "peak_gpu_memory_bytes",
    "mean_busy_percent", "gpu_hours", "idle_gpu_hours", "energy_joules", "verdict", "findings",
)  # fmt: skip
GROUP_KEYS = {"user": ("user",), "gpu": ("host", "gpu"), "day": ("day",)}
USAGE_KEYS = ("gpu_hours", "busy_gpu_hours", "idle_gpu_hours", "energy_joules")


def passes(job: JobRecord, filters: Filters) -> bool:
    if not any(filters):
        return True
    is_named = not filters.pids or any(pid in job.members or pid == job.latest.launcher_pid for pid in filters.pids)
    is_theirs = filters.shows_user(job.latest.user, job.latest.uid)
    return is_named and is_theirs and any(_is_shown(job, gpu, filters) for gpu in job.gpus)


def _is_shown(job: JobRecord, gpu: int, filters: Filters) -> bool:
    return not filters.ids or filters.names_gpu(gpu, [job.sheet.uuids.get(gpu, "")])


def job_row(job: JobRecord, *, is_running: bool) -> Row:
    entry, amounts = job.latest, job.amounts()
    hours, _, idle_hours, joules = _figures(amounts)
    mean_busy = round(100 * amounts.busy / amounts.measured, 1) if amounts.measured else None
    identity = job.sheet.host, list(job.members), entry.user, entry.name, entry.command, job.gpus
    life = _iso(job.first_seen), _iso(job.last_seen), is_running
    figures = job.peak_bytes, mean_busy, hours, idle_hours, joules
    return dict(zip(JOB_KEYS, (*identity, *life, *figures, job.verdict, job.findings), strict=True))


def usage_rows(jobs: Iterable[JobRecord], by: str, since: float, until: float, filters: Filters) -> list[Row]:
    """Days and GPUs come in their order, and users by their hours."""
    groups: dict[tuple[Any, ...], list[Amounts]] = {}
    for job in jobs:
        for day, start, end in _days(job, since, until) if by == "day" else [(None, since, until)]:
            for gpu, amounts in job.portions(start, end):
                if not filters.ids or _is_shown(job, gpu, filters):
                    group = (job.latest.user,) if by == "user" else (day,) if by == "day" else (job.sheet.host, gpu)
                    groups.setdefault(group, []).append(amounts)
    totals = {group: total(parts) for group, parts in groups.items()}
    order = sorted(totals, key=lambda group: (-totals[group].split, str(group))) if by == "user" else sorted(totals)
    keys = (*GROUP_KEYS[by], *USAGE_KEYS)
    return [dict(zip(keys, (*group, *_figures(totals[group])), strict=True)) for group in order]


def _days(job: JobRecord, since: float, until: float) -> Iterator[tuple[str | None, float, float]]:
    """The local days on which it ran, each with its part of the time."""
    day, last = date.fromtimestamp(max(job.first_seen, since)).toordinal(), min(job.last_seen, until)
    while (start := _midnight(day)) <= last:
        yield date.fromordinal(day).isoformat(), max(start, since), min(_midnight(day + 1), until)
        day += 1


@cache
def _midnight(day: int) -> float:
    return datetime.fromordinal(day).timestamp()


def _figures(amounts: Amounts) -> tuple[float, float | None, float | None, int | None]:
    """In the order of `USAGE_KEYS`."""
    busy, idle = (_hours(amounts.busy), _hours(amounts.idle)) if amounts.measured else (None, None)
    return _hours(amounts.split), busy, idle, round(amounts.joules) if amounts.metered else None


def _hours(seconds: float) -> float:
    return round(seconds / HOUR, 4)


def _iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(moment))
