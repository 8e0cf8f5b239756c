"""Memory as a process meets it: a whole GPU, or one MIG device."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from gputop.base.text import listed
from gputop.base.units import mebibytes
from gputop.findings.wording import gpus_text, who_all
from gputop.model import Gpu, MigDevice, Process, Snapshot
from gputop.model.availability import Place, memories_of

MOST_LISTED = 4


class Pool(NamedTuple):
    gpu: Gpu
    mig: MigDevice | None
    total: int
    free: int
    processes: tuple[Process, ...]

    @property
    def label(self) -> str:
        return Place(self.gpu, self.mig).label


class Holding(NamedTuple):
    """A known amount of a pool's memory, held by one process."""

    pool: Pool
    process: Process
    size: int

    @property
    def share(self) -> float:
        return self.size / self.pool.total


def pools(snapshot: Snapshot) -> Iterator[Pool]:
    """Those whose size is known."""
    for place in memories_of(snapshot.gpus):
        total, free = place.device.memory_total_bytes, place.device.memory_free_bytes
        if total and free is not None:
            yield Pool(place.gpu, place.mig, total, free, place.processes)


def holdings(snapshot: Snapshot, where: Callable[[Holding], object], least_share: float = 0) -> list[list[Holding]]:
    """The holdings that meet the condition, grouped by job with its lowest rank first: a finding names a job once."""
    found = []
    for pool in pools(snapshot):
        for process in pool.processes:
            size = process.gpu_memory_bytes
            if size and size >= least_share * pool.total and where(holding := Holding(pool, process, size)):
                found.append(holding)
    return by_job(found, snapshot)


def holdings_of(snapshot: Snapshot, whose: Callable[[Process], object]) -> list[list[Holding]]:
    """The same for a condition on the process alone, which is quick to rule out."""
    is_met = any(whose(process) for gpu in snapshot.gpus for process in gpu.processes or ())
    return holdings(snapshot, lambda holding: whose(holding.process)) if is_met else []


def by_job(held: Iterable[Holding], snapshot: Snapshot) -> list[list[Holding]]:
    groups: dict[tuple[int, ...], list[Holding]] = {}
    for holding in held:
        pid, job = holding.process.pid, snapshot.job_of(holding.process.pid)
        groups.setdefault(job.pids if job and pid in job.pids else (pid,), []).append(holding)
    return [sorted(group, key=lambda holding: pids.index(holding.process.pid)) for pids, group in groups.items()]


def about(held: list[Holding]) -> dict[str, Any]:
    """The fields of a `Finding` that say whom it concerns."""
    pids = tuple(process.pid for process in _processes(held))
    return {"gpus": indices(held), "pid": pids[0], "pids": pids}


def indices(held: list[Holding]) -> tuple[int, ...]:
    return tuple(sorted({holding.pool.gpu.index for holding in held}))


def whose(held: list[Holding]) -> str:
    return who_all(_processes(held))


def where_held(held: list[Holding]) -> str:
    """'GPU 0', or 'GPUs 0 and 1'."""
    return held[0].pool.label if len(indices(held)) == 1 else gpus_text(indices(held))


def sizes_text(held: list[Holding]) -> str:
    """What is held on each GPU, in their order."""
    sizes = (sum(each.size for each in held if each.pool.gpu.index == index) for index in indices(held))
    return each_text(list(sizes))


def each_text(sizes: list[int]) -> str:
    if len(sizes) > MOST_LISTED:
        return f"{mebibytes(min(sizes))} or more each"
    return listed(map(mebibytes, sizes))


def _processes(held: list[Holding]) -> list[Process]:
    return list({holding.process.pid: holding.process for holding in held}.values())
