"""The sizes of a process over time, on a GPU and on the host."""

from msgspec import Struct
from msgspec.structs import replace

from gputop.model import Process

Sizes = tuple[tuple[float, int], ...]
"""The times at which a size changed, with the new size."""

SIZES_PER_WINDOW = 40


def with_size(sizes: Sizes, size: int | None, now: float, window: float) -> Sizes:
    """Adds a reading, and keeps only enough of them to cover the window."""
    if size is None:
        return ()
    if sizes and (size == sizes[-1][1] or now - sizes[-1][0] < window / SIZES_PER_WINDOW):
        return sizes
    return (*sizes[-SIZES_PER_WINDOW - 1 :], (now, size))


def size_at(sizes: Sizes, moment: float) -> int | None:
    return next((size for time, size in reversed(sizes) if time <= moment), None)


class HostSizes(Struct, frozen=True, array_like=True):
    """Sizes on the host, and in `peaks` the most that was held up to each time."""

    sizes: Sizes = ()
    peaks: Sizes = ()

    def extended(self, size: int | None, now: float, window: float) -> "HostSizes":
        if self.sizes and self.peaks and size == self.sizes[-1][1] <= self.peaks[-1][1]:
            return self  # as in most snapshots, since the host's side is read seldom
        peak = max(size or 0, self.peaks[-1][1] if self.peaks else 0)
        return HostSizes(with_size(self.sizes, size, now, window), with_size(self.peaks, peak, now, window))


class HostMemoryTrack(Struct, frozen=True, array_like=True):
    """The sizes of a process and of its workers, over unbroken watching.

    Those of the workers begin anew whenever one comes or goes, as they do with each epoch, but their peak stays.
    """

    own: HostSizes = HostSizes()
    workers: HostSizes = HostSizes()
    worker_pids: tuple[int, ...] | None = None
    has_worked: bool = False

    def extended(self, process: Process, now: float, window: float) -> "HostMemoryTrack":
        if not (host := process.host):
            return HostMemoryTrack()
        # What it held only to load its model would hide a leak for long.
        own = self.own if self.has_worked else replace(self.own, peaks=())
        workers = self.workers if process.worker_pids == self.worker_pids else replace(self.workers, sizes=())
        return HostMemoryTrack(
            own.extended(host.allocated_bytes, now, window),
            workers.extended(host.workers_allocated_bytes, now, window),
            process.worker_pids,
            self.has_worked or process.sm_percent != 0,
        )
