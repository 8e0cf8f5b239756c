"""Adds to a snapshot the progress of the jobs that gputop looks into, and the endings of those that are over."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gputop.collect.logs.followed_job import FollowedJob, Member
from gputop.collect.logs.pipes import Pipes
from gputop.collect.ownership import may_look_into
from gputop.collect.proc.tree import ProcessTree
from gputop.collect.task import Task
from gputop.model import Gpu, Job, Process, Snapshot
from gputop.model.ending import FAILURE_SECONDS, EndedJob

BYTES_IN_ALL, LEAST_BYTES = 64 << 10, 2 << 10
FEW_JOBS, JOBS_PER_SECOND, LONGEST_PAUSE = 8, 3, 10  # with more than a few jobs, each is read less often
STUCK_SECONDS, PATIENCE_SECONDS = 0.05, 0.5
KEPT_SECONDS, MOST_KEPT = 60, 100
UNATTENDED_SECONDS = 20


class LogReader:
    """Follows the caller's jobs from one snapshot to the next. Root also follows the job that has `named_pid`."""

    def __init__(self, named_pid: int | None = None) -> None:
        self._named_pid = named_pid
        self._jobs: list[FollowedJob] = []
        self._ended: deque[tuple[float, EndedJob]] = deque(maxlen=MOST_KEPT)
        self._pipes = Pipes()
        self._lock = threading.Lock()
        self._added_at = 0.0
        self._caretaker: Task[None] | None = None

    def add(self, snapshot: Snapshot, tree: ProcessTree | None, deadline: float) -> Snapshot:
        with self._lock:
            clock = self._added_at = time.monotonic()
            if tree is None or tree is not self._pipes.tree:
                self._pipes = Pipes(tree)
            jobs = [job for job in snapshot.jobs if self._looks_into(job)]
            whole = self._follow(jobs)
            for job in self._jobs:
                if job not in whole:
                    job.notice_end(clock)
            self._read(self._due(clock), deadline)
            self._retire()
            if self._jobs and (self._caretaker is None or self._caretaker.finished):
                self._caretaker = Task(self._take_care)
            gpus = self._with_readings(snapshot.gpus, {pid for job in jobs for pid in job.pids})
            leaving = () if whole.issuperset(self._jobs) else self._leaving(snapshot, clock)
            return replace(snapshot, gpus=gpus, ended_jobs=(*self._ended_jobs(clock), *leaving))

    def close(self) -> None:
        with self._lock:
            jobs, self._jobs = self._jobs, []
        for job in jobs:
            Task(job.close)

    def _looks_into(self, job: Job) -> bool:
        is_named = self._named_pid is not None and job.includes(self._named_pid)
        return all(may_look_into(each, is_named=is_named) and each.uid == job.lead.uid for each in job.processes)

    def _follow(self, jobs: Sequence[Job]) -> set[FollowedJob]:
        """Matches the jobs to those that are followed. Returns those of which no process is missing."""
        owners = {key: followed for followed in self._jobs if not followed.ended for key in followed.members}
        seen, whole = set(), set()
        for job in jobs:
            known = (owners[each.key] for each in job.processes if each.key in owners)
            if (followed := next((each for each in known if each not in seen), None)) is None:
                self._jobs.append(followed := FollowedJob())
            members = {each.key: _member(each, owners.get(each.key), followed) for each in job.processes}
            followed.see(job, members)
            seen.add(followed)
            if len(members) == len(followed.members):
                whole.add(followed)
        for emptied in [followed for followed in self._jobs if not followed.members]:
            self._drop(emptied)
        return whole

    def _due(self, clock: float) -> list[FollowedJob]:
        pause = min(len(self._jobs) / JOBS_PER_SECOND, LONGEST_PAUSE) if len(self._jobs) > FEW_JOBS else 0
        return [job for job in self._jobs if not job.is_being_read and (job.ended or clock >= job.read_at + pause)]

    def _read(self, jobs: list[FollowedJob], deadline: float) -> None:
        if jobs:
            limit = max(BYTES_IN_ALL // len(self._jobs), LEAST_BYTES)
            _run_all([partial(job.read, self._pipes, limit) for job in jobs], deadline)

    def _retire(self) -> None:
        for job in list(self._jobs):
            if job.ended and job.ended.ending:
                self._ended.append((job.ended_at, job.ended))
                self._drop(job)

    def _drop(self, job: FollowedJob) -> None:
        self._jobs.remove(job)
        Task(job.close)

    def _take_care(self) -> None:
        """Ends what is over while no snapshot is taken, so that a program that rests holds no dead job's file."""
        while self._jobs:
            time.sleep(UNATTENDED_SECONDS)
            with self._lock:
                if (clock := time.monotonic()) > self._added_at + UNATTENDED_SECONDS:
                    for job in self._jobs:
                        job.notice_end(clock)
                    self._read([job for job in self._jobs if job.ended], clock + PATIENCE_SECONDS)
                    self._retire()

    def _with_readings(self, gpus: tuple[Gpu, ...], pids: set[int]) -> tuple[Gpu, ...]:
        """Where several jobs write to one place, there is no telling whose the progress is."""
        by_job = [job.readings for job in self._jobs if not job.ended]
        writers = Counter(place for job in by_job for place in {p for each in job.values() for p in each.places})
        readings = {pid: reading for job in by_job for pid, reading in job.items() if pid in pids}
        ends = {pid: job.slurm_end_time for job in self._jobs if job.slurm_end_time for pid in job.readings}

        def completed(process: Process) -> Process:
            if (reading := readings.get(process.pid)) is None:
                return process
            if process.pid in ends:
                process = replace(process, slurm_end_time=ends[process.pid])
            if any(writers[place] > 1 for place in reading.places):
                return replace(process, log=reading.log)
            return replace(process, log=reading.log, progress=reading.progress, server_log=reading.server_log)

        if not readings:
            return gpus
        return tuple(replace(g, processes=tuple(map(completed, g.processes))) if g.processes else g for g in gpus)

    def _leaving(self, snapshot: Snapshot, clock: float) -> Iterator[EndedJob]:
        present = {process.key for job in snapshot.jobs for process in job.processes}
        readable = {gpu.index for gpu in snapshot.gpus if gpu.lists_all_processes}
        for job in self._jobs:
            has_left = present.isdisjoint(job.members) and all(readable >= m.gpus.keys() for m in job.members.values())
            if has_left and not job.ended and (leaving := job.leaving(clock)):
                yield leaving

    def _ended_jobs(self, clock: float) -> tuple[EndedJob, ...]:
        def is_kept(ended_at: float, job: EndedJob) -> bool:
            return clock - ended_at < (FAILURE_SECONDS if job.ending and job.ending.is_failure else KEPT_SECONDS)

        self._ended = deque((entry for entry in self._ended if is_kept(*entry)), MOST_KEPT)
        return *(job for _, job in self._ended), *(job.ended for job in self._jobs if job.ended)


def _member(process: Process, owner: FollowedJob | None, followed: FollowedJob) -> Member:
    """The process as a member. It moves if it was first taken for a part of another job."""
    if owner is None:
        return Member(process)
    member = owner.members[process.key]
    if owner is not followed:
        owner.members = {key: each for key, each in owner.members.items() if each is not member}
    return member


def _run_all(calls: Sequence[Callable[[], None]], deadline: float) -> None:
    """Runs the calls in turn on one thread. If that gets stuck, each call that is left gets a thread of its own."""
    queue = deque(calls)

    def work() -> None:
        with suppress(IndexError):
            while True:
                queue.popleft()()

    tasks, left = [Task(work)], len(calls) + 1
    while len(queue) < left and time.monotonic() < deadline:
        left = len(queue)
        if tasks[0].wait(min(deadline, time.monotonic() + STUCK_SECONDS)):
            return
    tasks += [Task(work) for _ in range(len(queue))]
    deadline = min(deadline, time.monotonic() + PATIENCE_SECONDS)
    for task in tasks:
        task.wait(deadline)
