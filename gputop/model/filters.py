"""The filters `--id`, `--user` and `--pid`. They hide rows after the rules have run, and change no figure."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.errors import UsageError
from gputop.model import Finding, Gpu, Job, Process, Snapshot


class Filters(Struct, frozen=True, array_like=True):
    """What the caller has asked to see. It is an array in a question to another host."""

    ids: Sequence[str] = ()
    users: Sequence[str] = ()
    pids: Sequence[int] = ()
    name: str | None = None
    """The name or the title of the jobs that `why` is asked about."""

    @property
    def is_empty(self) -> bool:
        return not (self.ids or self.users or self.pids or self.name)

    def check(self, snapshots: Sequence[Snapshot]) -> None:
        """Raises `UsageError` if an id names no GPU, unless it may be the UUID of one that cannot be read."""
        gpus = [gpu for snapshot in snapshots for gpu in snapshot.gpus]
        for wanted in self.ids if gpus else ():
            might_be = not wanted.isdecimal() and any(gpu.uuid is None and gpu.unavailable for gpu in gpus)
            if not might_be and not any(_is_named(gpu.index, gpu.uuids, wanted) for gpu in gpus):
                known = ", ".join(map(str, sorted({gpu.index for gpu in gpus})))
                raise UsageError(f"there is no GPU {wanted!r} (the indices are {known})")

    def apply(self, snapshot: Snapshot) -> Snapshot:
        if self.is_empty:
            return snapshot
        pids = {*self.pids, *(pid for job in snapshot.jobs if self._names_whole(job) for pid in job.pids)}
        pids |= {pid for job in snapshot.ended_jobs if any(map(job.includes, self.pids)) for pid in job.pids}

        def shows(process: Process) -> bool:
            return self.shows_user(process.user, process.uid) and (not pids or process.pid in pids)

        gpus = list(filter(self.shows_gpu, snapshot.gpus))
        hidden = {process.pid for process in snapshot.known_processes() if not shows(process)}

        def concerns_us(finding: Finding) -> bool:
            on_shown_gpu = not finding.gpus or any(gpu.index in finding.gpus for gpu in gpus)
            job = snapshot.job_of(finding.pid) if finding.pid else None
            subjects = job.pids if job and len(finding.pids) > 1 else finding.pids
            return on_shown_gpu and not (subjects and hidden.issuperset(subjects))

        of_jobs = (placement for job in snapshot.jobs for placement in job.placements)
        shown = {process.pid for gpu in gpus for process in gpu.processes or ()} - hidden
        return replace(
            snapshot,
            filtered=snapshot.filtered or any(self.shows_gpu(gpu) and not shows(each) for gpu, each in of_jobs),
            gpus=tuple(replace(gpu, processes=gpu.processes and tuple(filter(shows, gpu.processes))) for gpu in gpus),
            whole_jobs=tuple(job for job in snapshot.job_entries or () if shown.intersection(job.pids)),
            bystanders=tuple(each for each in snapshot.bystanders if each.process.pid not in hidden),
            ended_jobs=tuple(
                job
                for job in snapshot.ended_jobs
                if not hidden.issuperset(job.pids) and any(gpu.index in job.gpus for gpu in gpus)
            ),
            findings=tuple(filter(concerns_us, snapshot.findings)),
        )

    def shows_gpu(self, gpu: Gpu) -> bool:
        return not self.ids or self.names_gpu(gpu.index, gpu.uuids)

    def names_gpu(self, index: int, uuids: Sequence[str]) -> bool:
        return any(_is_named(index, uuids, wanted) for wanted in self.ids)

    def shows_user(self, user: str | None, uid: int | None) -> bool:
        return not self.users or user in self.users or str(uid) in self.users

    def shows_name(self, name: str | None, title: str | None) -> bool:
        """A script may be typed with its folder."""
        return not self.name or not {self.name, self.name.rpartition("/")[2]}.isdisjoint((name, title))

    def shows_job(self, job: Job) -> bool:
        is_named = not self.pids or any(map(job.includes, self.pids))
        is_named &= any(self.shows_name(each.name, each.title) for each in job.processes)
        is_theirs = self.shows_user(job.lead.user, job.lead.uid)
        return is_named and is_theirs and any(self.shows_gpu(gpu) for gpu, _ in job.placements)

    def _names_whole(self, job: Job) -> bool:
        """Whether `pids` has the job's launcher or a worker. Those stand for the job, and a rank only for itself."""
        ranks = {p.pid for p in job.processes if p.pid != job.launcher_pid or p.rank is not None}
        return any(job.includes(pid) and pid not in ranks for pid in self.pids)


def _is_named(index: int, uuids: Sequence[str], wanted: str) -> bool:
    if wanted.isdecimal():
        return wanted.lstrip("0") == str(index).lstrip("0")
    return len(wanted) > len("GPU-") and any(uuid.lower().startswith(wanted.lower()) for uuid in uuids)
