"""Turns one host's observations into sheets. Each snapshot accounts for the time since the one before."""

import math
from collections import Counter

from gputop.base.units import HOUR
from gputop.model import Finding, Gpu, Job, Snapshot
from gputop.monitor import Observation
from gputop.store.details import DetailsWriter
from gputop.store.meter import Card, Meter
from gputop.store.sheets import LONGEST_GAP_SECONDS, Entry, Note, Sheet

LONGEST_COMMAND = 2048

Member = tuple[int, float | None]


class Bookkeeper:
    def __init__(self) -> None:
        self._last: Snapshot | None = None
        self._start = self._interval = 0.0
        self._jobs: list[_OpenJob] = []
        self._by_member: dict[Member, _OpenJob] = {}
        self._listed_at: dict[int, float] = {}  # when each GPU last listed all its jobs
        self._marks: list[float] = []
        self._details = DetailsWriter()

    def add(self, observation: Observation) -> Sheet | None:
        """Returns the sheet before, if this snapshot begins a new one: in a new hour, or after the clock went back."""
        snapshot, last = observation.snapshot, self._last
        now, before = snapshot.time.timestamp(), last.time.timestamp() if last else None
        closed = None
        if before is None or now < before or now // HOUR != before // HOUR:
            closed = self.sheet()
            self._turn_the_page(now)
        seconds = now - before if before is not None and _follows(before, now) else 0
        self._last, self._interval = snapshot, observation.history.interval
        self._marks += [now] if any(event.kind == "finding" for event in observation.events) else []
        jobs = [(job, self._open(job)) for job in snapshot.jobs]
        sharers = Counter(
            index for job, book in jobs for index in job.gpus if book.continues_on(index, now, self._listed_at)
        )
        earlier = {gpu.index: gpu for gpu in last.gpus} if last else {}
        cards = {gpu.index: Card.of(gpu, earlier.get(gpu.index), seconds, sharers[gpu.index]) for gpu in snapshot.gpus}
        for job, book in jobs:
            book.add(job, observation, cards, seconds, self._listed_at)
        self._listed_at |= {gpu.index: now for gpu in snapshot.gpus if _lists_all_jobs(gpu)}
        self._details.end_line()
        self._note_lost_gpus(snapshot, before)
        return closed

    def sheet(self) -> Sheet | None:
        """The one that is being filled."""
        if (last := self._last) is None:
            return None
        uuids = {gpu.index: gpu.uuid for gpu in last.gpus if gpu.uuid}
        entries = [job.entry() for job in self._jobs]
        details = self._details.packed({number: each for job in self._jobs for number, each in job.changing_details()})
        return Sheet(
            last.host, self._start, last.time.timestamp(), self._interval, uuids, self._marks, entries, details
        )

    def _note_lost_gpus(self, snapshot: Snapshot, before: float | None) -> None:
        """The jobs of such a GPU are no longer listed, and this may be why they end."""
        for gpu in (gpu for gpu in snapshot.gpus if gpu.state != "ok"):
            for book in (book for book in self._jobs if book.ends.get(gpu.index) == before):
                for finding in (each for each in snapshot.findings if gpu.index in each.gpus and not each.pids):
                    book.note(finding)

    def _turn_the_page(self, now: float) -> None:
        self._start, self._marks, self._jobs, self._details = now, [], [], DetailsWriter()
        going_on = {job: _OpenJob(job.ends, self._details) for job in self._by_member.values() if job.goes_on(now)}
        self._by_member = {member: going_on[job] for member, job in self._by_member.items() if job in going_on}

    def _open(self, job: Job) -> "_OpenJob":
        members = _members(job)
        known = (self._by_member[each] for each in members if each in self._by_member)
        book = next(known, None) or _OpenJob({}, self._details)
        if not book.members:
            self._jobs.append(book)
        self._by_member |= dict.fromkeys(members, book)
        book.members = list(dict.fromkeys([*members, *book.members]))
        return book


def _members(job: Job) -> list[Member]:
    return [(each.pid, each.start_timestamp) for each in job.processes]


def _follows(before: float, now: float) -> bool:
    return 0 <= now - before <= LONGEST_GAP_SECONDS


def _lists_all_jobs(gpu: Gpu) -> bool:
    return gpu.state == "ok" and gpu.processes is not None and not gpu.processes_partial


class _OpenJob:
    def __init__(self, ends: dict[int, float], details: DetailsWriter) -> None:
        """`ends` has the time at which it was last seen on each GPU."""
        self.ends = dict(ends)
        self.members: list[Member] = []
        self._details, self._number = details, details.new_number()
        self._meters: list[Meter] = []
        self._current: dict[int, Meter] = {}
        self._findings: dict[str, None] = {}
        self._verdict_seconds: dict[str, float] = {}
        self._notes: dict[str, Note] = {}

    def continues_on(self, gpu: int, now: float, listed_at: dict[int, float]) -> bool:
        """It was there a short time ago, and no snapshot since has shown the GPU without it."""
        end = self.ends.get(gpu)
        return end is not None and _follows(end, now) and not end < listed_at.get(gpu, end) < now

    def goes_on(self, now: float) -> bool:
        return any(_follows(end, now) for end in self.ends.values())

    def add(
        self, job: Job, observation: Observation, cards: dict[int, Card], seconds: float, listed_at: dict[int, float]
    ) -> None:
        now = observation.snapshot.time.timestamp()
        self._lead, self._launcher_pid = job.lead, job.launcher_pid
        pids, gpus = set(job.pids), set(job.gpus)
        for index in job.gpus:
            continues = self.continues_on(index, now, listed_at)
            if not continues or index not in self._current:
                is_arrival = not continues and _follows(listed_at.get(index, -math.inf), now)
                start = self.ends[index] if continues else now
                self._current[index] = Meter(index, start, self._details, is_arrival=is_arrival)
                self._meters.append(self._current[index])
            self._current[index].add(now, cards[index], [p for gpu, p in job.placements if gpu.index == index])
            self.ends[index] = now
        for finding in observation.snapshot.findings:
            if pids.intersection(finding.pids) if finding.pids else gpus.intersection(finding.gpus):
                self.note(finding)
        if (held := observation.history.held(job)) and (verdict := held.verdict).id != "unknown":
            self._verdict_seconds[verdict.id] = round(self._verdict_seconds.get(verdict.id, 0) + seconds, 2)
            self._notes[verdict.id] = Note(verdict.summary, verdict.fix)

    def note(self, finding: Finding) -> None:
        self._findings[finding.id] = None
        self._notes[finding.id] = Note(finding.summary, finding.fix)

    def entry(self) -> Entry:
        lead = self._lead
        return Entry(
            self.members,
            self._launcher_pid,
            lead.user,
            lead.uid,
            lead.name,
            lead.command and lead.command[:LONGEST_COMMAND],
            [meter.use() for meter in self._meters],
            list(self._findings),
            dict(self._verdict_seconds),
            number=self._number,
        )

    def changing_details(self) -> list[tuple[int, object]]:
        return [(self._number, self._notes), *[meter.last_minute() for meter in self._meters]]
