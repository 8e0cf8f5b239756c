"""The snapshot of one host at one moment, and its findings."""

import json
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime, timezone
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import asdict, astuple, force_setattr, replace

from gputop.model.confidence import Confidence
from gputop.model.ending import EndedJob
from gputop.model.fields import BYTES, COUNT, NUMBER, PERCENT, Readings, reading
from gputop.model.gpu import Gpu
from gputop.model.job import Job, JobEntry, jobs_of
from gputop.model.privacy import Public, PublicInProc
from gputop.model.process import Bystander, Process
from gputop.model.stacks import ProcessStacks

SCHEMA = 1

Severity = Literal["info", "warning", "critical"]


class Waiter(Struct, frozen=True, kw_only=True):
    """A process that queues for GPUs through gputop. `uuids` are the GPUs that would suit it."""

    pid: Public[int]
    user: PublicInProc[str | None] = None
    name: PublicInProc[str | None] = None
    command: PublicInProc[str | None] = None
    since: Public[datetime]
    gpu_count: Public[int]
    memory_bytes: Public[int | None] = None
    uuids: Public[tuple[str, ...]] = ()
    suspended: Public[bool] = False


# A declaration reads best on one line.
# ruff: noqa: E501
# fmt: off
class System(Readings, frozen=True, kw_only=True):
    """The host's own load."""

    cpu_count: Public[int | None] = reading("Cores", COUNT, "How many cores the host has.")
    cpu_percent: Public[float | None] = reading("CPU", PERCENT, "Share of all cores' time that was used.")
    load_average: Public[float | None] = reading("Load", NUMBER, "The kernel's load average over a minute.")
    memory_total_bytes: Public[int | None] = reading("RAM", BYTES, "The host's memory.")
    memory_used_bytes: Public[int | None] = reading("RAM used", BYTES, "Host memory that is not available to a new program.")
    swap_total_bytes: Public[int | None] = reading("Swap", BYTES, "The host's swap space, which is 0 if it has none.")
    swap_used_bytes: Public[int | None] = reading("Swap used", BYTES, "Swap space that is in use.")
    # fmt: on


class Finding(Struct, frozen=True, kw_only=True):
    """Something worth knowing, and what to do about it. The indented lines of `fix` can be pasted.

    `pids` are all the processes that it concerns, and `pid` is the first of them.
    """

    id: str
    severity: Severity
    confidence: Confidence
    gpus: tuple[int, ...] = ()
    pid: int | None = None
    pids: tuple[int, ...] = ()
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str

    def __post_init__(self) -> None:
        if self.pid is not None and not self.pids:
            force_setattr(self, "pids", (self.pid,))

    @property
    def key(self) -> Hashable:
        """Identifies the finding from one snapshot to the next, whatever its figures."""
        return self.id, self.pid or self.gpus


class Snapshot(Struct, frozen=True, kw_only=True, dict=True):
    """One host at one moment. If it has no GPUs, a finding says why. If `filtered`, -u or -p hid a job or a rank."""

    schema: Public[int] = SCHEMA
    time: Public[datetime]
    host: Public[str]
    demo: Public[bool] = False
    filtered: Public[bool] = False
    driver_version: Public[str | None] = None
    cuda_version: Public[str | None] = None
    system: Public[System | None] = None
    gpus: Public[tuple[Gpu, ...]] = ()
    whole_jobs: tuple[JobEntry, ...] | None = field(default=None, name="jobs")
    """The jobs with all their ranks, where a filter may have hidden some. If None, the processes tell."""
    waiters: Public[tuple[Waiter, ...]] = ()
    bystanders: tuple[Bystander, ...] = ()
    ended_jobs: tuple[EndedJob, ...] = ()
    """Those of the caller's jobs that have just ended."""
    stacks: tuple[ProcessStacks, ...] = ()
    """Those of the jobs that someone has asked about."""
    findings: tuple[Finding, ...] = ()

    def placements(self) -> Iterator[tuple[Gpu, Process]]:
        """Yields each process with each GPU that it is on."""
        return ((gpu, process) for gpu in self.gpus for process in gpu.processes or ())

    def known_processes(self) -> Iterator[Process]:
        """Yields each process that a finding can be about: of a job that has ended, on a GPU, or on none."""
        yield from (process for job in self.ended_jobs for process in job.processes)
        yield from (process for _, process in self.placements())
        yield from (bystander.process for bystander in self.bystanders)

    def ended_job_of(self, *pids: int) -> EndedJob | None:
        """Returns the last job to have ended that had one of these pids as a rank or its launcher."""
        jobs = (job for job in self.ended_jobs if any(map(job.includes, pids)))
        return max(jobs, key=lambda job: job.time, default=None)

    @cached_property
    def jobs(self) -> tuple[Job, ...]:
        return jobs_of(self.placements())

    @property
    def job_entries(self) -> tuple[JobEntry, ...] | None:
        """The `jobs` of the JSON, or None if none of its GPUs has a list of processes."""
        if self.gpus and all(gpu.processes is None for gpu in self.gpus):
            return None
        if self.whole_jobs is not None:
            return self.whole_jobs
        return tuple(
            JobEntry(pids=job.pids, gpus=job.gpus, name=job.name, title=job.title, user=job.user) for job in self.jobs
        )

    def jobs_where(self, condition: Callable[[Process], object]) -> list[Job]:
        """Returns the jobs in which any process meets the condition."""
        pids = {process.pid for job in self.jobs for process in job.processes if condition(process)}
        return [job for job in self.jobs if not pids.isdisjoint(job.pids)] if pids else []

    def job_of(self, pid: int) -> Job | None:
        """Returns the job that has this pid as a rank, a worker or its launcher."""
        return self._jobs_by_rank.get(pid) or next((job for job in self.jobs if job.includes(pid)), None)

    @cached_property
    def _jobs_by_rank(self) -> dict[int, Job]:
        return {process.pid: job for job in self.jobs for process in job.processes}

    def with_findings(self, findings: tuple[Finding, ...]) -> "Snapshot":
        """Returns a copy with these findings. Unlike `replace`, it keeps the jobs that have been worked out."""
        changed = replace(self, findings=findings)
        vars(changed).update(vars(self))
        return changed

    def to_dict(self) -> dict[str, Any]:
        """Returns the snapshot as its JSON document."""
        document: dict[str, Any] = json.loads(json.dumps(self, default=as_json))
        return document


def as_json(value: Any) -> Any:
    """Converts a time or a Struct for `json.dumps`, whose `default` it is."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    if isinstance(value, Snapshot):
        return dict(zip(value.__struct_encode_fields__, astuple(value), strict=True)) | {"jobs": value.job_entries}
    return astuple(value) if value.__struct_config__.array_like else asdict(value)


def now() -> datetime:
    """Returns the present time to the millisecond, which is all that the JSON keeps."""
    moment = datetime.now(timezone.utc)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
