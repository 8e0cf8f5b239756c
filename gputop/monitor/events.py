"""What has changed from one snapshot to the next: a job starts or ends, a finding comes or goes."""

from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from gputop.base.units import duration_text
from gputop.findings.wording import gpus_text, job_text
from gputop.model import Finding, Job, Process, Snapshot
from gputop.model.filters import Filters

Kind = Literal["started", "ended", "finding", "cleared"]


class Event(NamedTuple):
    """`text` is a sentence for a person. `job` is as it was last seen."""

    kind: Kind
    time: datetime
    host: str
    text: str
    job: Job | None = None
    finding: Finding | None = None

    def passes(self, filters: Filters) -> bool:
        if self.job:
            return filters.shows_job(self.job)
        indices = [name for name in filters.ids if name.isdecimal()]
        gpus = self.finding.gpus if self.finding else ()
        return not indices or not gpus or any(int(name) in gpus for name in indices)


class Changes:
    """Follows one host. What was there at first has not started, but a finding that was there is news."""

    def __init__(self) -> None:
        self._jobs: list[Job] | None = None
        self._findings: dict[Hashable, tuple[Finding, Job | None]] = {}

    def of(self, snapshot: Snapshot) -> tuple[Event, ...]:
        return *self._of_jobs(snapshot), *self._of_findings(snapshot)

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

    def _of_findings(self, snapshot: Snapshot) -> Iterator[Event]:
        before = self._findings
        present = {f.key: (f, snapshot.job_of(f.pid) if f.pid else None) for f in snapshot.findings}
        self._findings = present if snapshot.gpus else before | present
        for key, (finding, job) in present.items():
            if key not in before:
                yield Event("finding", snapshot.time, snapshot.host, finding.summary, job, finding)
        for key, (finding, job) in before.items():
            if key not in self._findings:
                yield Event("cleared", snapshot.time, snapshot.host, f"No longer so: {finding.summary}", job, finding)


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
