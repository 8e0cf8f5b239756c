"""What has changed from one snapshot to the next: a job starts or ends, a finding comes or goes."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.units import duration_text, mebibytes
from gputop.findings.failures import job_failed
from gputop.findings.wording import gpus_text, job_text
from gputop.model import Ending, Finding, Gpu, Job, Process, ProcessKey, Snapshot
from gputop.model.availability import cuda_devices
from gputop.model.filters import Filters
from gputop.model.sighting import JobIndex, Sighting

Kind = Literal["started", "ended", "finding", "cleared", "near-full"]


class Event(Struct, frozen=True):
    """One change, with `text` as a sentence for a person, and its `job` as that was last seen.

    An event about no job has its `process` or its `gpus`.
    """

    kind: Kind
    time: datetime
    host: str
    text: str
    job: Job | None = None
    finding: Finding | None = None
    process: Process | None = None
    gpus: tuple[Gpu, ...] = ()
    ending: Ending | None = None

    @property
    def name(self) -> str | None:
        return subject.name if (subject := self._subject) else None

    @property
    def user(self) -> str | None:
        """Whose job it is about. The machine's own events have none."""
        return subject.user if (subject := self._subject) else None

    @property
    def title(self) -> str | None:
        return subject.title if (subject := self._subject) else None

    @property
    def pids(self) -> tuple[int, ...]:
        if about := self.job or self.finding:
            return about.pids
        return (self.process.pid,) if self.process else ()

    @property
    def _subject(self) -> Process | None:
        return self.job.lead if self.job else self.process

    @property
    def document(self) -> dict[str, Any]:
        """The event as JSON has it."""
        facts: dict[str, Any] = {"event": self.kind, "time": self.time, "host": self.host}
        facts |= {"pids": self.pids, "name": self.name, "title": self.title, "user": self.user}
        about = {"id": self.finding.id, "severity": self.finding.severity} if self.finding else {}
        return facts | about | ({"ending": self.ending} if self.kind == "ended" else {}) | {"text": self.text}

    def with_ending(self, ending: Ending | None) -> "Event":
        return replace(self, text=f"{self.text} {ending.summary}", ending=ending) if ending else self

    def without_log(self) -> "Event":
        """Returns the event for a notification, which leaves the machine."""
        return replace(self, ending=self.ending and replace(self.ending, evidence=(), fix=None, log=None))

    def passes(self, filters: Filters) -> bool:
        if self.job:
            return filters.shows_job(self.job)
        is_on_shown_gpu = not self.gpus or any(map(filters.shows_gpu, self.gpus))
        if process := self.process:
            is_named = not filters.pids or process.pid in filters.pids or process.launcher_pid in filters.pids
            return is_on_shown_gpu and is_named and filters.shows_user(process.user, process.uid)
        return is_on_shown_gpu


class _SeenJob(Struct, frozen=True):
    job: Job
    time: float

    @property
    def sighting(self) -> Sighting:
        return self.job.sighting(self.time)


class ChangeDetector:
    """Turns one host's snapshots into events. Of what the first one shows, only the findings are news."""

    def __init__(self) -> None:
        self._jobs: list[_SeenJob] | None = None
        self._findings: dict[Hashable, Event] = {}
        self._near_full_pids: set[int] = set()
        self.held_back: tuple[Event, ...] = ()
        """The `ended` events that wait for their job's ending."""

    def events_of(self, snapshot: Snapshot) -> tuple[Event, ...]:
        of_jobs = self._with_endings((*self.held_back, *self._of_jobs(snapshot)), snapshot)
        return *of_jobs, *self._of_memory(snapshot), *self._of_findings(snapshot)

    def _with_endings(self, events: Iterable[Event], snapshot: Snapshot) -> Iterator[Event]:
        self.held_back = ()
        for event in events:
            ended = snapshot.ended_job_of(*event.job.pids) if event.kind == "ended" and event.job else None
            if ended and not ended.ending:
                self.held_back += (event,)
            else:
                yield event.with_ending(ended.ending if ended else None)

    def _of_jobs(self, snapshot: Snapshot) -> Iterator[Event]:
        if not snapshot.gpus:
            return
        time, host, now = snapshot.time, snapshot.host, snapshot.time.timestamp()
        before, self._jobs = self._jobs, [_SeenJob(job, now) for job in snapshot.jobs]
        if before is None or _process_keys(before) == _process_keys(self._jobs):
            return
        index, lasting = JobIndex((seen.sighting, seen.job.pids) for seen in before), set()
        for job in snapshot.jobs:
            lasting.update(same := index.find(job.sighting(now)))
            if not same:
                yield Event("started", time, host, f"{job_text(job)} started on {gpus_text(job.gpus)}.", job)
        readable = {gpu.index for gpu in snapshot.gpus if gpu.lists_all_processes}
        for seen in (seen for seen in before if seen.job.pids not in lasting):
            if readable.issuperset(seen.job.gpus):
                self._near_full_pids.difference_update(seen.job.pids)
                yield Event("ended", time, host, _ended_text(seen.job, time), seen.job)
            else:  # a list that cannot be read is no sign of an end
                self._jobs.append(seen)

    def _of_memory(self, snapshot: Snapshot) -> Iterator[Event]:
        """Yields `near-full` once for each job, however often its GPU fills up."""
        devices = (device for device in cuda_devices(snapshot.gpus) if device.is_near_full)
        full = {(device.gpu.index, device.mig and device.mig.uuid): device for device in devices}
        for job in snapshot.jobs if full else ():
            device = next(filter(None, (full.get((gpu.index, each.mig_uuid)) for gpu, each in job.placements)), None)
            if device and self._near_full_pids.isdisjoint(job.pids):
                self._near_full_pids.update(job.pids)
                free = mebibytes(device.readings.memory_free_bytes or 0)
                text = f"{device.label} is nearly full under {job_text(job)}: {free} are free."
                yield Event("near-full", snapshot.time, snapshot.host, text, job)
        if self._near_full_pids:
            self._near_full_pids &= {pid for seen in self._jobs or () for pid in seen.job.pids}

    def _of_findings(self, snapshot: Snapshot) -> Iterator[Event]:
        before = self._findings
        present = {finding.key: before.get(finding.key) or _found(finding, snapshot) for finding in snapshot.findings}
        self._findings = present if snapshot.gpus else before | present
        yield from (event for key, event in present.items() if key not in before)
        for event in (event for key, event in before.items() if key not in self._findings):
            if not _tells_a_failure(event):  # that grows old, and stays true
                yield replace(event, kind="cleared", time=snapshot.time, text=f"No longer so: {event.text}")


def _process_keys(jobs: Iterable[_SeenJob]) -> list[ProcessKey]:
    return [process.key for seen in jobs for process in seen.job.processes]


def told_once(events: Sequence[Event]) -> list[Event]:
    """Drops the `job-failed` finding of a job whose `ended` event says the same."""
    told = {(event.host, pid) for event in events if event.ending for pid in event.pids}
    return [
        event
        for event in events
        if not (_tells_a_failure(event) and any((event.host, pid) in told for pid in event.pids))
    ]


def _tells_a_failure(event: Event) -> bool:
    return event.finding is not None and event.finding.id == job_failed.id


def _found(finding: Finding, snapshot: Snapshot) -> Event:
    job = snapshot.job_of(finding.pid) if finding.pid else None
    process = next((each for each in snapshot.known_processes() if each.pid == finding.pid), None)
    gpus = tuple(gpu for gpu in snapshot.gpus if gpu.index in finding.gpus)
    return Event("finding", snapshot.time, snapshot.host, finding.summary, job, finding, process, gpus)


def _ended_text(job: Job, time: datetime) -> str:
    start = job.lead.start_time
    after = f" after {duration_text(max((time - start).total_seconds(), 0))}" if start else ""
    return f"{job_text(job)} ended on {gpus_text(job.gpus)}{after}."
