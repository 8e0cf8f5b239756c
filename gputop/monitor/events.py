"""What has changed from one snapshot to the next: a job starts or ends, a finding comes or goes."""

from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

from gputop.base.units import duration_text, mebibytes
from gputop.findings.wording import gpus_text, job_text
from gputop.model import Finding, Gpu, Job, Process, ProcessKey, Snapshot
from gputop.model.availability import places_of
from gputop.model.filters import Filters

Kind = Literal["started", "ended", "finding", "cleared", "near-full"]


class Event(NamedTuple):
    """`text` is a sentence for a person. `job` is as it was last seen.

    A finding about no job has its `process` or its `gpus`. `pid` and `program` name a command that was no job.
    """

    kind: Kind
    time: datetime
    host: str
    text: str
    job: Job | None = None
    finding: Finding | None = None
    process: Process | None = None
    gpus: tuple[Gpu, ...] = ()
    pid: int | None = None
    program: str | None = None

    @property
    def name(self) -> str | None:
        return self.job.lead.name if self.job else self.program

    @property
    def document(self) -> dict[str, Any]:
        """Its JSON."""
        pids = self.job.pids if self.job else self.finding.pids if self.finding else (self.pid,) if self.pid else ()
        facts = {"event": self.kind, "time": self.time, "host": self.host, "pids": pids, "name": self.name}
        about = {"id": self.finding.id, "severity": self.finding.severity} if self.finding else {}
        return facts | about | {"text": self.text}

    def passes(self, filters: Filters) -> bool:
        if self.job:
            return filters.shows_job(self.job)
        if self.process:
            is_theirs = filters.shows_user(self.process.user, self.process.uid)
            return is_theirs and (not filters.pids or self.process.pid in filters.pids)
        return not self.gpus or any(map(filters.shows_gpu, self.gpus))


class Changes:
    """Follows one host. What was there at first has not started, but a finding that was there is news."""

    def __init__(self) -> None:
        self._jobs: list[Job] | None = None
        self._findings: dict[Hashable, Event] = {}
        self._near_full: set[ProcessKey] = set()

    def of(self, snapshot: Snapshot) -> tuple[Event, ...]:
        return *self._of_jobs(snapshot), *self._of_memory(snapshot), *self._of_findings(snapshot)

    def _of_jobs(self, snapshot: Snapshot) -> Iterator[Event]:
        if not snapshot.gpus:
            return
        before, self._jobs = self._jobs, list(snapshot.jobs)
        if before is None:
            return
        earlier, present = _members(before), _members(self._jobs)
        for job in snapshot.jobs:
            if not _is_among(job, earlier):
                yield Event(
                    "started", snapshot.time, snapshot.host, f"{job_text(job)} started on {gpus_text(job.gpus)}.", job
                )
        readable = {gpu.index for gpu in snapshot.gpus if gpu.lists_all_processes}
        for job in (job for job in before if not _is_among(job, present)):
            if readable.issuperset(job.gpus):
                yield Event("ended", snapshot.time, snapshot.host, _ended_text(job, snapshot.time), job)
            else:  # a list that cannot be read is no sign of an end
                self._jobs.append(job)

    def _of_memory(self, snapshot: Snapshot) -> Iterator[Event]:
        """Once for each job, however often its GPU fills up."""
        full = {
            (place.gpu.index, place.mig and place.mig.uuid): place
            for place in places_of(snapshot.gpus)
            if place.is_near_full
        }
        for job in snapshot.jobs if full else ():
            place = next(filter(None, (full.get((gpu.index, each.mig_uuid)) for gpu, each in job.placements)), None)
            if place and self._near_full.isdisjoint(process.key for process in job.processes):
                self._near_full |= {process.key for process in job.processes}
                free = mebibytes(place.device.memory_free_bytes or 0)
                text = f"{place.label} is nearly full under {job_text(job)}: {free} are free."
                yield Event("near-full", snapshot.time, snapshot.host, text, job)
        if self._near_full:
            self._near_full &= {process.key for job in self._jobs or () for process in job.processes}

    def _of_findings(self, snapshot: Snapshot) -> Iterator[Event]:
        before = self._findings
        present = {finding.key: before.get(finding.key) or _found(finding, snapshot) for finding in snapshot.findings}
        self._findings = present if snapshot.gpus else before | present
        yield from (event for key, event in present.items() if key not in before)
        for event in (event for key, event in before.items() if key not in self._findings):
            yield event._replace(kind="cleared", time=snapshot.time, text=f"No longer so: {event.text}")


def _found(finding: Finding, snapshot: Snapshot) -> Event:
    job = snapshot.job_of(finding.pid) if finding.pid else None
    process = next((each.process for each in snapshot.bystanders if each.process.pid == finding.pid), None)
    gpus = tuple(gpu for gpu in snapshot.gpus if gpu.index in finding.gpus)
    return Event("finding", snapshot.time, snapshot.host, finding.summary, job, finding, process, gpus)


def _members(jobs: list[Job]) -> dict[int, Process]:
    return {process.pid: process for job in jobs for process in job.processes}


def _is_among(job: Job, members: dict[int, Process]) -> bool:
    """A job lasts while any of its ranks does. A start time can become known a round late."""
    for process in job.processes:
        other = members.get(process.pid)
        if other and (other.start_time == process.start_time or None in (other.start_time, process.start_time)):
            return True
    return False


def _ended_text(job: Job, time: datetime) -> str:
    start = job.lead.start_time
    after = f" after {duration_text(max((time - start).total_seconds(), 0))}" if start else ""
    return f"{job_text(job)} ended on {gpus_text(job.gpus)}{after}."
