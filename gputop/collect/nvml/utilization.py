"""How busy a GPU and each of its processes have been, from the readings that the driver takes five times a second."""

import math
import time
from collections.abc import Collection
from functools import lru_cache
from operator import mul

from msgspec import Struct

from gputop.collect.nvml.driver import NOT_FOUND, Unavailable
from gputop.collect.nvml.listing import gpu_samples, newest_samples
from gputop.collect.nvml.readers import Device

SHORTEST_SECONDS = 1.0  # a shorter span often holds no sample of a busy process
SHORTEST_MICROSECONDS = round(SHORTEST_SECONDS * 1e6)
SHARED_SECONDS = 10.0  # 50 readings, which tell the shares of several processes to within about 5 points
READINGS_PER_SECOND = 5
FALSE_ZERO_CHANCE = 0.01  # that any one of a card's equal jobs reads 0 at a given moment


class GpuUtilization:
    """The mean of a GPU's readings since the last round, or over the last second if that is longer.

    Some drivers stamp their readings with the time since boot, so a stamp is compared only with other stamps.
    """

    def __init__(self) -> None:
        self._newest_stamp = 0
        self._renewed_at = 0.0

    def read(self, device: Device) -> float:
        before, self._newest_stamp = self._newest_stamp, 0  # after a failure, all are asked for again
        if not (samples := gpu_samples(device, after=max(before - SHORTEST_MICROSECONDS, 0))):
            raise Unavailable(NOT_FOUND)
        newest = self._newest_stamp = max(samples)
        since = min(before or newest, newest - SHORTEST_MICROSECONDS)
        if newest != before:
            self._renewed_at = time.monotonic()
        elif time.monotonic() - self._renewed_at > SHORTEST_SECONDS:  # the driver has stopped taking readings
            raise Unavailable(NOT_FOUND)
        recent = [percent for stamp, percent in samples.items() if stamp > since]
        believable = [percent for percent in recent if percent <= 100] or recent  # the model refuses what is left
        return round(sum(believable) / len(believable), 1)


class RecentShares(Struct, frozen=True):
    """What one process has done on one GPU in the last `SHARED_SECONDS` at most.

    `percents` are its shares, the newest first, and `seconds` say how long each has held.
    """

    percents: tuple[float, ...] = ()
    seconds: tuple[float, ...] = ()
    unsampled_seconds: float = 0

    def extended(self, seconds: float, percent: float | None) -> "RecentShares":
        """Returns it with one more share. `percent` is None if the driver has no sample of the process."""
        kept = _latest_spans(seconds, *self.seconds)
        unsampled = self.unsampled_seconds + seconds if percent is None else 0
        return RecentShares((percent or 0, *self.percents)[: len(kept)], kept, unsampled)

    @property
    def has_worked(self) -> bool:
        return any(self.percents)

    def share(self, rivals: int) -> float | None:
        """Its share beside so many other processes that work, or None if there are too few readings to tell.

        After a second for each process, an equal share has won five readings. To be sure of 0 takes longer.
        """
        if not rivals:
            return self.percents[0]
        if not self.has_worked:
            return None if 0 < self.unsampled_seconds < _longest_unlucky_seconds(rivals + 1) else 0
        seconds = sum(self.seconds)
        if round(seconds) < min(rivals + 1, SHARED_SECONDS):
            return None
        return max(round(sum(map(mul, self.seconds, self.percents)) / seconds, 1), 0.1)


@lru_cache(maxsize=32)
def _latest_spans(*seconds: float) -> tuple[float, ...]:
    """Cuts spans of time, the newest first, to `SHARED_SECONDS` in all. Most processes of a GPU have the same ones."""
    *newer, oldest = seconds
    while sum(newer) >= SHARED_SECONDS:
        oldest = newer.pop()
    return *newer, min(oldest, SHARED_SECONDS - sum(newer))


def _longest_unlucky_seconds(jobs: int) -> float:
    """How long one of so many equal jobs may go without a reading by chance: 2 s for 2, 9 s for 7 and 48 s for 30."""
    return jobs * math.log(jobs / FALSE_ZERO_CHANCE) / READINGS_PER_SECOND


class ProcessUtilization:
    """Each process's share of one GPU.

    The driver gives each reading wholly to one process. So where several work, a second's figure is a matter of luck,
    and the share is a mean over `SHARED_SECONDS`.
    """

    def __init__(self) -> None:
        self._read_at: float | None = None
        self._usages: dict[int, RecentShares] = {}

    def read(self, device: Device, pids: Collection[int]) -> dict[int, float | None]:
        """Returns the share of each of the listed pids. Raises `Unavailable`."""
        before, self._read_at = self._read_at, time.monotonic()
        earlier, self._usages = self._usages, {}
        if not pids:
            return {}
        seconds = SHARED_SECONDS if before is None else self._read_at - before
        percents = _first_percents(device, pids) if before is None else _percents(device, seconds)
        # In a container, drivers 535 to 570 list its own pids and sample the host's.
        if any(percents.values()) and percents.keys().isdisjoint([*pids, *earlier]):
            raise Unavailable(NOT_FOUND)
        self._usages = {pid: earlier.get(pid, RecentShares()).extended(seconds, percents.get(pid)) for pid in pids}
        working = {pid for pid, usage in self._usages.items() if usage.has_worked}
        return {pid: usage.share(len(working) - (pid in working)) for pid, usage in self._usages.items()}


def _first_percents(device: Device, pids: Collection[int]) -> dict[int, float]:
    """The shares for a first round. Those on a shared GPU reach further back, into the driver's own buffer."""
    if len(pids) > 1:
        percents = _percents(device, SHARED_SECONDS)
        if sum(bool(percents.get(pid)) for pid in pids) > 1:
            return percents
    return _percents(device, SHORTEST_SECONDS)


def _percents(device: Device, seconds: float) -> dict[int, float]:
    """Each pid's share over the last seconds. They are counted on our clock, since a sample can have a junk time."""
    since = time.time() - max(seconds, SHORTEST_SECONDS)
    return {pid: sample.sm_percent for pid, sample in newest_samples(device, since).items()}
