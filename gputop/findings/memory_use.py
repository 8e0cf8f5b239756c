"""Finds how much memory each process holds on each GPU or MIG device, and puts that into words."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from gputop.base.text import listed
from gputop.base.units import mebibytes
from gputop.findings.wording import gpus_text, who_all
from gputop.model import Gpu, Process, Snapshot
from gputop.model.availability import CudaDevice, one_device_per_memory

MOST_LISTED = 4


class MemoryUse(Struct, frozen=True):
    """The bytes that one process holds on one device, with that device's total and free bytes."""

    device: CudaDevice
    process: Process
    size: int
    total: int
    free: int

    @property
    def share(self) -> float:
        return self.size / self.total

    @property
    def room(self) -> int:
        """How much more it can take: what is free, unless an MPS limit stops it sooner."""
        limit = self.process.memory_limit_bytes
        return min(limit - self.size, self.free) if limit and limit >= self.size else self.free


def sized_devices(gpus: Iterable[Gpu]) -> Iterator[tuple[CudaDevice, int, int]]:
    """Each GPU or MIG device whose total and free bytes are known, with those."""
    for device in one_device_per_memory(gpus):
        total, free = device.readings.memory_total_bytes, device.readings.memory_free_bytes
        if total and free is not None:
            yield device, total, free


@lru_cache(maxsize=1)
def _all_uses(gpus: tuple[Gpu, ...]) -> list[MemoryUse]:
    """A dozen rules ask for those of the same snapshot, one after another."""
    return [
        MemoryUse(device, process, process.gpu_memory_bytes, total, free)
        for device, total, free in sized_devices(gpus)
        for process in device.processes
        if process.gpu_memory_bytes
    ]


def uses_by_job(snapshot: Snapshot, where: Callable[[MemoryUse], object]) -> list[list[MemoryUse]]:
    """The uses that meet the condition, in one list for each job, with its lowest rank first."""
    jobs: dict[tuple[int, ...], list[MemoryUse]] = {}
    for use in filter(where, _all_uses(snapshot.gpus)):
        pid = use.process.pid
        job = snapshot.job_of(pid)
        jobs.setdefault(job.pids if job and pid in job.pids else (pid,), []).append(use)
    return [sorted(uses, key=lambda use: pids.index(use.process.pid)) for pids, uses in jobs.items()]


def about(uses: list[MemoryUse]) -> dict[str, Any]:
    """The fields of a `Finding` that say which GPUs and processes it concerns."""
    pids = tuple(process.pid for process in holders(uses))
    return {"gpus": gpu_indices(uses), "pid": pids[0], "pids": pids}


def holders(uses: list[MemoryUse]) -> list[Process]:
    return list({use.process.pid: use.process for use in uses}.values())


def gpu_indices(uses: list[MemoryUse]) -> tuple[int, ...]:
    return tuple(sorted({use.device.gpu.index for use in uses}))


def holders_text(uses: list[MemoryUse]) -> str:
    return who_all(holders(uses))


def devices_text(uses: list[MemoryUse]) -> str:
    """Names the devices, as in 'GPU 0' or 'GPUs 0 and 1'."""
    return uses[0].device.label if len(gpu_indices(uses)) == 1 else gpus_text(gpu_indices(uses))


def sizes_text(uses: list[MemoryUse]) -> str:
    """Lists what is held on each GPU, in the order of the GPUs."""
    return each_text([sum(use.size for use in uses if use.device.gpu.index == index) for index in gpu_indices(uses)])


def each_text(sizes: list[int]) -> str:
    return f"{mebibytes(min(sizes))} or more each" if len(sizes) > MOST_LISTED else listed(map(mebibytes, sizes))
