"""Memory as a process meets it: a whole GPU, or one MIG device."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gputop.base.text import listed
from gputop.model import Gpu, MigDevice, Process, Snapshot
from gputop.model.availability import Place, places_of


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
    for place in places_of(snapshot.gpus):
        total, free = place.device.memory_total_bytes, place.device.memory_free_bytes
        if total and free is not None:
            yield Pool(place.gpu, place.mig, total, free, place.processes)


def holdings(snapshot: Snapshot, where: Callable[[Holding], object], least_share: float = 0) -> list[list[Holding]]:
    """The holdings that meet the condition, grouped by process, since a finding names a process once."""
    by_pid: dict[int, list[Holding]] = {}
    for pool in pools(snapshot):
        for process in pool.processes:
            size = process.gpu_memory_bytes
            if size and size >= least_share * pool.total and where(holding := Holding(pool, process, size)):
                by_pid.setdefault(process.pid, []).append(holding)
    return list(by_pid.values())


def indices(held: list[Holding]) -> tuple[int, ...]:
    return tuple(holding.pool.gpu.index for holding in held)


def where_held(held: list[Holding]) -> str:
    """'GPU 0', or 'GPUs 0 and 1'."""
    return held[0].pool.label if len(held) == 1 else f"GPUs {listed(indices(held))}"
