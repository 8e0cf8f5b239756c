"""The GPUs that a job was given, by a claim or by Slurm."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

from msgspec import Struct

from gputop.model import Claimant, Gpu, Job, Process, Snapshot
from gputop.model.availability import CudaDevice, cuda_devices
from gputop.model.visibility import VARIABLE

SLURM_JOB_GPUS, SLURM_STEP_GPUS, SLURM_NODES = "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_JOB_NUM_NODES"


class Allotment(Struct, frozen=True):
    """The devices of one claimant or one Slurm job, with all its jobs that are on any GPU. They count together."""

    source: Literal["claim", "slurm"]
    devices: tuple[CudaDevice, ...]
    jobs: tuple[Job, ...]
    claimant: Claimant | None = None
    nodes: int = 1

    @property
    def gpus(self) -> tuple[int, ...]:
        return tuple(sorted({device.gpu.index for device in self.devices}))

    def includes(self, job: Job) -> bool:
        return any(job.lead.pid == each.lead.pid for each in self.jobs)

    @property
    def placements(self) -> list[tuple[Gpu, Process]]:
        return [placement for job in self.jobs for placement in occupied_by(job)]


def occupied_by(job: Job) -> list[tuple[Gpu, Process]]:
    """The job's placements, less those with no memory: some drivers list each rank on every card."""
    return [(gpu, process) for gpu, process in job.placements if process.gpu_memory_bytes != 0]


def allotments(snapshot: Snapshot) -> list[Allotment]:
    """Each that is known, those of claims first."""
    return [*_of_claims(snapshot), *_of_slurm(snapshot.jobs, snapshot)]


def allotment_of(job: Job, snapshot: Snapshot) -> Allotment | None:
    """What was given to the job, if that is known. A claim within a Slurm job is the narrower of the two."""
    slurm_id = job.lead.slurm_job_id
    steps = [other for other in snapshot.jobs if other.lead.slurm_job_id == slurm_id] if slurm_id else []
    return next((each for each in chain(_of_claims(snapshot), _of_slurm(steps, snapshot)) if each.includes(job)), None)


def slurm_gpus(processes: Iterable[Process], gpus: Sequence[Gpu]) -> list[Gpu]:
    """The GPUs that Slurm gave to the processes of one job on this node, or none if that cannot be told."""
    given = [(process, numbers) for process in processes if (numbers := _slurm_numbers(process))]
    numbers = {number for _, its_numbers in given for number in its_numbers}
    if not numbers or any(gpu.mig_enabled for gpu in gpus):  # Slurm then counts MIG devices
        return []
    if len(numbers) == len(gpus):  # where devices are constrained, these are all that a job sees, numbered anew
        return list(gpus)
    named = [gpu for gpu in gpus if gpu.index in numbers]
    confined = {process.pid for process, _ in given if _looks_confined(process)}
    elsewhere = (p for gpu in gpus if gpu.index not in numbers for p in gpu.processes or () if p.gpu_memory_bytes != 0)
    # A confined process cannot leave its devices. If it seems to have, Slurm's numbers are not the driver's.
    return named if len(named) == len(numbers) and not any(p.pid in confined for p in elsewhere) else []


def _slurm_numbers(process: Process) -> set[int]:
    """A step inherits the job's list from the batch script, where it is that of the job's first node."""
    settings = process.settings
    step, job = _numbers(settings.get(SLURM_STEP_GPUS)), _numbers(settings.get(SLURM_JOB_GPUS))
    return step if step and settings.get(SLURM_NODES, "1") != "1" else step | job


def _looks_confined(process: Process) -> bool:
    """Where Slurm constrains devices, it does so by a cgroup, and numbers them from 0."""
    value = process.settings.get(VARIABLE)
    seen = _numbers(value)
    return bool(process.in_slurm_cgroup) and seen == set(range(len(seen)))


def _numbers(text: str | None) -> set[int]:
    return set(map(int, text.split(","))) if text and re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})*", text) else set()


def _of_slurm(jobs: Iterable[Job], snapshot: Snapshot) -> Iterator[Allotment]:
    by_id: dict[tuple[str, int | None], list[Job]] = {}
    for job in jobs:
        if job.lead.slurm_job_id:
            by_id.setdefault((job.lead.slurm_job_id, job.lead.uid), []).append(job)
    for steps in by_id.values():
        if gpus := slurm_gpus((process for job in steps for process in job.processes), snapshot.gpus):
            yield Allotment("slurm", tuple(map(CudaDevice, gpus)), tuple(steps))


def _of_claims(snapshot: Snapshot) -> Iterator[Allotment]:
    by_holder: dict[int, list[tuple[CudaDevice, Claimant]]] = {}
    for device in cuda_devices(gpu for gpu in snapshot.gpus if gpu.claims):
        for claim in device.claims:
            if claim.pids is not None:
                by_holder.setdefault(claim.pid, []).append((device, claim))
    for held in by_holder.values():
        pids = {pid for _, claim in held for pid in claim.pids or ()}
        jobs = tuple(job for job in snapshot.jobs if pids.intersection(job.pids))
        devices = {device.uuid: device for device, _ in held}
        yield Allotment("claim", tuple(devices.values()), jobs, held[0][1])
