"""From sheets to whole jobs. Sheets may overlap and come in any order: each second of a job on a GPU counts once."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from gputop.store.amounts import Amounts, Minute, total
from gputop.store.folder import LONGEST_FILE_SECONDS, Store
from gputop.store.sheets import LONGEST_GAP_SECONDS, Entry, Note, Sheet, Use, read_sheet

SAME_START_SECONDS = 2  # a start time is reckoned from the boot time, which follows the clock
SLACK_SECONDS = 5


class JobRecord:
    """One job over its whole life. `entries` are in order of time, and `sheet` is that of the last."""

    def __init__(self, sheet: Sheet, sheets_of_host: list[Sheet]) -> None:
        self.sheet, self._sheets_of_host = sheet, sheets_of_host
        self.entries: list[Entry] = []
        self.first_seen, self.last_seen = math.inf, -math.inf
        self.is_in_last_snapshot = False
        self._sheet_of: dict[Use, Sheet] = {}

    def add(self, entry: Entry, sheet: Sheet) -> None:
        self.entries.append(entry)
        for use in entry.uses:
            self._sheet_of[use] = sheet
            if use.start < self.first_seen:
                self.first_seen = use.start
            if use.end > self.last_seen:
                self.last_seen, self.sheet, self.latest = use.end, sheet, entry

    def absorb(self, other: "JobRecord") -> None:
        for entry in other.entries:
            self.add(entry, other._sheet_of[entry.uses[0]])

    def minutes(self) -> Iterator[tuple[Use, Minute]]:
        """Sheet by sheet, so that the details of each are unpacked once."""
        return ((use, minute) for use, sheet in self._sheet_of.items() for minute in use.minutes(sheet.details))

    @property
    def outlasts_readings(self) -> bool:
        """No snapshot follows its last, as when the recorder or the machine stopped."""
        due = self.last_seen + 3 * self.sheet.interval + SLACK_SECONDS
        return not any(sheet.start <= due and sheet.end > self.last_seen for sheet in self._sheets_of_host)

    @property
    def members(self) -> dict[int, float | None]:
        """The start time of each pid, the lowest rank first."""
        return {pid: start for entry in (self.latest, *self.entries) for pid, start in entry.members}

    @property
    def uses(self) -> list[Use]:
        """By GPU, and then in order of time. Of two that start together, the longer is first."""
        return sorted(self._sheet_of, key=lambda use: (use.gpu, use.start, -use.end))

    @property
    def gpus(self) -> list[int]:
        return sorted({use.gpu for use in self._sheet_of})

    @property
    def peak_bytes(self) -> int | None:
        peaks = [use.peak_bytes for use in self._sheet_of if use.peak_bytes is not None]
        return max(peaks) if peaks else None

    @property
    def findings(self) -> list[str]:
        return list({name: None for entry in self.entries for name in entry.findings})

    @property
    def verdict(self) -> str | None:
        """The one that held longest."""
        seconds: dict[str, float] = {}
        for entry in self.entries:
            for name, more in entry.verdict_seconds.items():
                seconds[name] = seconds.get(name, 0) + more
        return max(sorted(seconds), key=seconds.__getitem__) if seconds else None

    def note(self, name: str) -> Note | None:
        """The last words of a finding or a verdict."""
        having = (entry for entry in reversed(self.entries) if name in entry.findings or name in entry.verdict_seconds)
        return next((entry.notes(self._sheet_of[entry.uses[0]].details).get(name) for entry in having), None)

    def amounts(self, since: float = -math.inf, until: float = math.inf) -> Amounts:
        return total([amounts for _, amounts in self.portions(since, until)])

    def portions(self, since: float = -math.inf, until: float = math.inf) -> Iterator[tuple[int, Amounts]]:
        """What it used within that time, in parts, each with its GPU."""
        gpu, covered = None, -math.inf
        for use in self.uses:
            if use.gpu != gpu:
                gpu, covered = use.gpu, -math.inf
            if use.end <= covered or not use.amounts.held:
                covered = max(use.end, covered) if covered == -math.inf or use.is_arrival else covered
                continue
            if 0 < use.start - covered <= LONGEST_GAP_SECONDS and not use.is_arrival:  # between two writers
                gap = min(use.start, until) - max(covered, since)
                yield from [(use.gpu, use.amounts.times(gap / use.amounts.held))] if gap > 0 else []
            start, covered = max(covered, since), use.end
            if start <= use.start and use.end <= until:
                yield use.gpu, use.amounts
            elif start < use.end and use.start < until:
                minutes = use.minutes(self._sheet_of[use].details)
                yield use.gpu, _cut(minutes, start - use.start, until - use.start)


ByPid = dict[int, list[tuple[float | None, JobRecord]]]
"""The jobs that have had each pid, with its start time in each."""


def _cut(minutes: list[Minute], start: float, end: float) -> Amounts:
    """Within a minute, all is taken to be even."""
    parts = []
    for first, last, _, amounts in minutes:
        if start <= first and last <= end:
            parts.append(amounts)
        elif start < last and first < end:
            parts.append(amounts.times((min(last, end) - max(first, start)) / (last - first)))
    return total(parts)


def jobs_in(sheets: Iterable[Sheet]) -> list[JobRecord]:
    """Entries that share a process are one job."""
    by_host: dict[str, list[Sheet]] = {}
    for sheet in sorted(sheets, key=attrgetter("start", "end")):
        by_host.setdefault(sheet.host, []).append(sheet)
    return [job for its_sheets in by_host.values() for job in _jobs_of_host(its_sheets)]


def _jobs_of_host(sheets: list[Sheet]) -> list[JobRecord]:
    jobs: dict[JobRecord, None] = {}
    by_pid: ByPid = {}
    for sheet in sheets:
        for entry in sheet.entries:
            job = None
            for pid, start in entry.members:
                found = _job_with(pid, start, entry, by_pid)
                job = job or found or JobRecord(sheet, sheets)
                if found is None:
                    by_pid.setdefault(pid, []).append((start, job))
                elif found is not job:  # ranks that were first seen apart
                    del jobs[found]
                    _absorb(job, found, by_pid)
            if job:
                jobs[job] = None
                job.add(entry, sheet)
    soon = time.time() + LONGEST_GAP_SECONDS  # what lies beyond is from a clock that was wrong
    end = max((sheet.end for sheet in sheets if sheet.start <= soon), default=math.inf)
    for job in jobs:
        job.is_in_last_snapshot = job.last_seen >= end
    return list(jobs)


def _job_with(pid: int, start: float | None, entry: Entry, by_pid: ByPid) -> JobRecord | None:
    """A pid may be used again. With no start time, only its name and an unbroken presence tell."""
    for known_start, job in reversed(by_pid.get(pid, ())):
        if start is not None and known_start is not None:
            if abs(start - known_start) <= SAME_START_SECONDS:
                return job
            if job.latest.name == entry.name and _is_by_another_clock(known_start, start, job, entry):
                by_pid[pid].append((start, job))
                return job
        elif entry.uses[0].start - job.last_seen <= LONGEST_GAP_SECONDS and job.latest.name in (None, entry.name):
            return job
    return None


def _is_by_another_clock(known_start: float, start: float, job: JobRecord, entry: Entry) -> bool:
    """Both had the pid at once. Or the clock stepped forward, which moves the start time and leaves a gap as long."""
    gap = entry.uses[0].start - job.last_seen
    return gap < 0 or (start < job.last_seen and 0 < start - known_start <= gap + SAME_START_SECONDS)


def _absorb(job: JobRecord, other: JobRecord, by_pid: ByPid) -> None:
    job.absorb(other)
    for pid in other.members:
        by_pid[pid] = [(start, job if each is other else each) for start, each in by_pid[pid]]


class Sheets:
    """A store's sheets. Each is read when a question first reaches its hour."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._files = [file for folder in store.host_folders() for file in store.files(folder, "jobs")]
        self._read: dict[str, Sheet | None] = {}

    def between(self, since: float, until: float = math.inf) -> list[Sheet]:
        """With those just outside, from which a short gap is bridged."""
        first, last = since - LONGEST_FILE_SECONDS - LONGEST_GAP_SECONDS, until + LONGEST_GAP_SECONDS
        paths = [path for start, path in self._files if first <= start <= last]
        self._read |= {path: read_sheet(self._store, path) for path in paths if path not in self._read}
        return [sheet for path in paths if (sheet := self._read[path])]


def whole_jobs(sheets: Callable[[float, float], list[Sheet]], since: float, until: float) -> list[JobRecord]:
    """Those that ran at some time in between, each over its whole life, the newest first."""
    seen = sheets(since, math.inf)
    births = (start or since for sheet in seen for entry in sheet.entries for _, start in entry.members)
    jobs = jobs_in(sheets(min(since, min(births, default=since)), math.inf))
    within = (job for job in jobs if job.last_seen >= since and job.first_seen <= until)
    return sorted(within, key=lambda job: (job.first_seen, job.last_seen, job.latest.members[0][0]), reverse=True)
