"""Puts whole jobs together from their entries. Files may overlap, and each second of a job on a GPU counts once.

The files are added up hour by hour and then let go, so the memory goes by the jobs, and not by how long they ran.
"""

import math
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Generic, TypeVar

from msgspec.structs import replace

from gputop.model.sighting import Sighting, is_same_job
from gputop.past.accounts.amounts import Amounts
from gputop.past.accounts.counting import CountedTime, Overlap
from gputop.past.accounts.jobs import JobSummary, MachineFacts
from gputop.past.accounts.jobs_file import JobEntry, JobsFile, JobsFileReader, longest_gap
from gputop.past.store.folder import hour_of

J = TypeVar("J", bound=JobSummary)


class Accounts(Generic[J]):
    """Finds the jobs of any machines in files that come in order of start. `kind` says how much is kept of each."""

    def __init__(self, kind: type[J]) -> None:
        self._kind = kind
        self._machines: list[_Machine[J]] = []
        self._by_uuid: dict[str, _Machine[J]] = {}
        self._by_host: dict[str, _Machine[J]] = {}

    @property
    def machines(self) -> list[MachineFacts]:
        return [machine.facts for machine in self._machines]

    def counted_times(self, files: Iterable[JobsFile]) -> Iterator[tuple[J, CountedTime]]:
        """Yields all time that counts, with its job as far as that is known by then."""
        for _, of_the_hour in groupby(files, key=lambda file: hour_of(file.start)):
            by_machine: dict[_Machine[J], list[JobsFile]] = {}
            # The file with the most GPUs comes first, since it shows which of the others belong together.
            for file in sorted(of_the_hour, key=lambda file: -len(file.uuids)):
                machine = self._machine_of(file)
                if earlier := by_machine.setdefault(machine, []):
                    file.renumber(earlier[0].indices)  # nvidia-smi's XML numbers from 0 the GPUs that `-i` chose
                earlier.append(file)
                machine.facts.add(file)
            for machine, its_files in by_machine.items():
                yield from machine.count_hour(its_files)

    def jobs(self, files: Iterable[JobsFile]) -> list[J]:
        for job, counted in self.counted_times(files):
            job.totals = job.totals.plus(counted.amounts() or Amounts())
        return [job for machine in self._machines for job in machine.jobs]

    def _machine_of(self, file: JobsFile) -> "_Machine[J]":
        """Knows a machine by its GPUs, since it can have several names, and two machines can have the same."""
        owners = {self._by_uuid.get(uuid) for uuid in file.uuids.values()}
        machine = owners.pop() if len(owners) == 1 else None
        if machine is None:
            machine = self._by_host.get(file.host)
            if machine is None or machine.facts.has_other_gpus_than(file):
                self._machines.append(machine := _Machine(self._kind))
        self._by_uuid |= dict.fromkeys(file.uuids.values(), machine)
        self._by_host[file.host] = machine
        return machine


class _Machine(Generic[J]):
    """The jobs of one machine."""

    def __init__(self, kind: type[J]) -> None:
        self.jobs: dict[J, None] = {}
        self.facts = MachineFacts()
        self._kind = kind
        self._by_pid: dict[int, J] = {}
        self._counted_to: dict[tuple[J, str | int], float] = {}  # for each recent job and GPU

    def count_hour(self, files: list[JobsFile]) -> Iterator[tuple[J, CountedTime]]:
        recent = min(file.start - 2 * longest_gap(file.interval) for file in files)  # a usage can begin a gap earlier
        self._counted_to = {place: end for place, end in self._counted_to.items() if end >= recent}
        parts = self._with_jobs([(entry, file) for file in files for entry in file.entries])
        self._add_endings(files)
        usages = [(job, usage, file) for job, entry, file in parts for usage in entry.usages]
        if len(files) > 1:
            overlap = Overlap(parts)
            usages = sorted((each for each in usages if overlap.counts(*each)), key=lambda u: (u[1].start, -u[1].end))
        for job, usage, file in usages:
            place = job, file.name_of(usage.gpu)
            counted_to = self._counted_to.get(place, -math.inf)
            if usage.amounts.held and usage.end > counted_to:
                if 0 < usage.start - counted_to <= longest_gap(file.interval) and not usage.is_arrival:
                    yield job, CountedTime(file, usage, counted_to, usage.start)  # between two writers
                yield job, CountedTime(file, usage, max(usage.start, counted_to), usage.end)
            if usage.amounts.held or usage.is_arrival or place not in self._counted_to:
                self._counted_to[place] = max(usage.end, counted_to)

    def _with_jobs(self, entries: list[tuple[JobEntry, JobsFile]]) -> list[tuple[J, JobEntry, JobsFile]]:
        parts: list[tuple[J, JobEntry, JobsFile]] = []
        for entry, file in sorted(entries, key=lambda each: each[0].first_seen):
            seen = Sighting(dict(entry.members), entry.name, entry.first_seen, file.boot)
            pause = longest_gap(file.interval)
            candidates = {self._by_pid[pid]: None for pid in seen.starts if pid in self._by_pid}
            known = [job for job in candidates if is_same_job(job.last_sighting, seen, longest_pause=pause)]
            job, *others = known or [self._kind(self.facts)]
            for other in others:  # ranks that were first seen apart
                self._join(job, other)
                parts = [(job if part[0] is other else part[0], *part[1:]) for part in parts]
            job.add(entry, file)
            self.jobs[job] = None
            self._by_pid |= dict.fromkeys(seen.starts, job)
            parts.append((job, entry, file))
        return parts

    def _add_endings(self, files: list[JobsFile]) -> None:
        for file in files:
            for ended in file.ended_jobs:
                job = self._by_pid.get(ended.pids[0])
                if job and is_same_job(job.last_sighting, replace(ended.sighting, boot=file.boot)):
                    job.add_ending(ended.ending)

    def _join(self, job: J, other: J) -> None:
        job.absorb(other)
        del self.jobs[other]
        self._by_pid |= {pid: job for pid in other.members if self._by_pid[pid] is other}
        for gpu, end in [(gpu, end) for (each, gpu), end in self._counted_to.items() if each is other]:
            self._counted_to[job, gpu] = max(end, self._counted_to.get((job, gpu), end))


def whole_jobs(kind: type[J], read: JobsFileReader, since: float, until: float) -> list[J]:
    """Returns the jobs that ran at some time between two moments, each over its whole life, the newest first."""

    def jobs_from(first: float) -> list[J]:
        jobs = Accounts(kind).jobs(read(first, max(until, time.time())))
        return [job for job in jobs if job.last_seen >= since and job.first_seen <= until]

    entries = (entry for file in read(since, since) for entry in file.entries)
    at_the_start = (entry for entry in entries if any(usage.end >= since for usage in entry.usages))
    first = _earliest(since, (start for entry in at_the_start for _, start in entry.members))
    jobs = jobs_from(first)
    if (earlier := _earliest(first, (start for job in jobs for start in job.members.values()))) < first:
        del jobs  # one of them is older, and was on no GPU at the start
        jobs = jobs_from(earlier)
    return sorted(jobs, key=lambda job: (job.first_seen, job.last_seen, next(iter(job.members))), reverse=True)


def _earliest(moment: float, starts: Iterable[float | None]) -> float:
    return min(moment, min(filter(None, starts), default=moment))
