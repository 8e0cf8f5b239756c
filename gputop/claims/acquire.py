"""From a request to GPUs that are held, by way of the queue if need be."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from gputop.availability import Place, places_of
from gputop.claims.choice import Choice, Request, choose, never
from gputop.claims.holding import Hold, ledger_lock
from gputop.claims.refusal import refusal
from gputop.collect import procfs
from gputop.collect.claims import ClaimReader
from gputop.collect.nvml import start_driver
from gputop.collect.sampler import Sampler
from gputop.collect.topology import nvlink_neighbours
from gputop.errors import DriverError, NoDriver, NotEnoughGpus
from gputop.findings.driver import explain_driver_error
from gputop.ledger import CLAIM, LAST_ARRIVAL_MS, WAIT, Entry, read_ledger
from gputop.model import Snapshot
from gputop.units import MIB

LEDGER_POLL_SECONDS, DRIVER_POLL_SECONDS = 0.25, 2
LINK_SECONDS = 1
BRIEF_SECONDS = 0.05


class Acquisition:
    """One request. `timeout` bounds the wait for a GPU's answer, and for the lock."""

    def __init__(self, request: Request, timeout: float) -> None:
        self._request = request
        self._timeout = timeout
        self._sampler = Sampler(timeout)
        self._claims = ClaimReader()
        self._arrival_ms = 0
        self._waiting: Hold | None = None
        self._links: dict[int, set[str]] = {}

    def pick(self) -> list[Place]:
        """Chooses, and holds nothing."""
        snapshot = self._sample()
        choice = choose(self._request, snapshot, self._nvlinks)
        if not choice.places:
            raise NotEnoughGpus(refusal(self._request, choice))
        return choice.places

    def claim(self, wait: float, report: Callable[[str], object]) -> tuple[list[Place], Hold]:
        """All the GPUs or none. `report` hears of each new place in the queue."""
        deadline, position = time.monotonic() + wait, None
        try:
            while True:
                snapshot = self._sample()  # outside the lock, since the driver may be slow
                choose(self._request, snapshot, self._nvlinks)  # so may its answer about links, which is kept
                with ledger_lock(self._timeout):
                    ledger = read_ledger()
                    snapshot = self._with_those_ahead(snapshot, ledger)
                    choice = choose(self._request, snapshot, lambda places: self._links)
                    if choice.places:
                        return choice.places, Hold(self._entries(CLAIM, choice.places))
                    self._stay_in_queue(snapshot, choice, deadline)
                if position != (position := len(snapshot.waiters) + 1):
                    report(f"{refusal(self._request, choice)}\nWaiting, as number {position} in the queue.")
                _sleep_until_change(ledger, min(deadline, time.monotonic() + DRIVER_POLL_SECONDS))
        finally:
            if self._waiting:
                self._waiting.release()

    def _sample(self) -> Snapshot:
        try:
            return self._sampler.sample(self._timeout)
        except DriverError as error:
            finding = explain_driver_error(error)
            raise NoDriver(f"{finding.summary}\n{finding.fix}") from None

    def _with_those_ahead(self, snapshot: Snapshot, ledger: list[Entry]) -> Snapshot:
        """The claims as they are now, and the waiters who came before us."""
        if not self._waiting:
            # After all who are there, whatever the clock has done since they came.
            latest = max((entry.arrival_ms for entry in ledger), default=0)
            self._arrival_ms = min(max(time.time_ns() // 1_000_000, latest + 1), LAST_ARRIVAL_MS)
        ahead = [entry for entry in ledger if entry.kind == CLAIM or entry.arrival_ms < self._arrival_ms]
        return self._claims.add(snapshot, ahead, time.monotonic() + BRIEF_SECONDS)

    def _stay_in_queue(self, snapshot: Snapshot, choice: Choice, deadline: float) -> None:
        """Raises if the time is up, or if no wait could help."""
        if time.monotonic() >= deadline:
            raise NotEnoughGpus(refusal(self._request, choice))
        if self._waiting:
            return
        lineage = set(procfs.lineage(os.getpid()))
        suitable = [
            place
            for place in places_of(snapshot.gpus)
            if not never(self._request, place, snapshot)
            and not any(c.pid in lineage and not (c.memory_bytes and self._request.size) for c in place.claims)
        ]
        if len(suitable) < self._request.gpu_count:
            raise NotEnoughGpus(f"{refusal(self._request, choice)}\nNo wait would change that.")
        self._waiting = Hold(self._entries(WAIT, suitable))

    def _entries(self, kind: Literal["c", "w"], places: Iterable[Place]) -> Iterator[Entry]:
        count, mib = self._request.gpu_count, -(-(self._request.size or 0) // MIB)
        return (Entry(kind, place.uuid, os.getpid(), os.getuid(), count, mib, self._arrival_ms) for place in places)

    def _nvlinks(self, places: Sequence[Place]) -> dict[int, set[str]]:
        unknown = {place.gpu.index for place in places} - self._links.keys()
        self._links |= nvlink_neighbours(start_driver().result(), unknown, time.monotonic() + LINK_SECONDS)
        return self._links


def _sleep_until_change(ledger: list[Entry], deadline: float) -> None:
    """A claim that ends is seen at once and at little cost. Other jobs are seen when the driver is next asked."""
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, LEDGER_POLL_SECONDS))
        if read_ledger() != ledger:
            return
