"""Tells whether two jobs that were seen at different times are the same job.

A pid with its start time would not do as a key. A start time can become known late or never, and it moves when the
clock is set.
"""

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from msgspec import Struct

SAME_START_SECONDS = 2  # a start time is reckoned from the boot time, which the kernel gives in whole seconds

T = TypeVar("T")


class Boot(Struct, frozen=True, array_like=True):
    """One boot of a machine. `time` is the one from which start times were reckoned, and moves with the clock."""

    id: str
    time: float


class Sighting(Struct, frozen=True):
    """A job as it was seen at one time. `starts` has the start time of each of its pids."""

    starts: Mapping[int, float | None]
    name: str | None
    time: float
    boot: Boot | None = None


def is_same_job(earlier: Sighting, later: Sighting, *, longest_pause: float | None = None) -> bool:
    """Says whether two jobs of one machine have a process in common. A job lasts while any of its ranks does.

    Give `longest_pause` if nobody watched in between. A pid with no start time then counts only for so many seconds.
    """
    return any(_is_same_process(pid, earlier, later, longest_pause) for pid in later.starts if pid in earlier.starts)


def _is_same_process(pid: int, earlier: Sighting, later: Sighting, longest_pause: float | None) -> bool:
    known_start, start, pause = earlier.starts[pid], later.starts[pid], later.time - earlier.time
    if known_start is None or start is None:
        names_agree = earlier.name == later.name or None in (earlier.name, later.name)
        return longest_pause is None or pause <= 0 or (pause <= longest_pause and names_agree)
    moved = start - known_start
    if earlier.boot and later.boot:
        clock_step = later.boot.time - earlier.boot.time
        return earlier.boot.id == later.boot.id and abs(moved - clock_step) <= SAME_START_SECONDS
    if abs(moved) <= SAME_START_SECONDS:
        return True
    # Both had the pid at once, or the clock went back, or it stepped forward and left a pause as long.
    has_clock_stepped = pause <= 0 or (start < earlier.time and moved <= pause + SAME_START_SECONDS)
    return has_clock_stepped and earlier.name == later.name


class JobIndex(Generic[T]):
    """Keeps a value for each job that is being watched, and finds it again by a later sighting."""

    def __init__(self, items: Iterable[tuple[Sighting, T]] = ()) -> None:
        self.by_pid = {pid: (sighting, value) for sighting, value in items for pid in sighting.starts}

    def add(self, sighting: Sighting, value: T) -> None:
        self.by_pid |= dict.fromkeys(sighting.starts, (sighting, value))

    def find(self, later: Sighting) -> list[T]:
        """Returns the value for each of its pids that is known. Ranks that were seen apart have different ones."""
        candidates = (self.by_pid[pid] for pid in later.starts if pid in self.by_pid)
        return [value for earlier, value in candidates if is_same_job(earlier, later)]
