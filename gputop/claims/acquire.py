"""From a request to GPUs that are held, by way of the queue if need be."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from gputop.base.errors import DriverError, NoDriver, NotEnoughGpus
from gputop.base.units import MIB
from gputop.claims.choice import Choice, Request, choose, never
from gputop.claims.holding import Hold, ledger_lock
from gputop.claims.refusal import refusal
from gputop.collect.claims import ClaimReader
from gputop.collect.ledger import CLAIM, LAST_ARRIVAL_MS, WAIT, Entry, own_pid_namespace, read_ledger
from gputop.collect.nvml.driver import start_driver
from gputop.collect.nvml.topology import nvlink_neighbours
from gputop.collect.plan import Plan
from gputop.collect.proc import procfs
from gputop.collect.sampler import Sampler
from gputop.findings.driver import explain_driver_error
from gputop.model import Snapshot
from gputop.model.availability import Place, is_out_of_service, places_of

LEDGER_POLL_SECONDS, DRIVER_POLL_SECONDS = 0.25, 2
LINK_SECONDS = 1
BRIEF_SECONDS = 0.05


class Acquisition:
    """One request. `timeout` bounds the wait for a GPU's answer, and for the lock."""

    def __init__(self, request: Request, timeout: float) -> None:
        self._request = request
        self._timeout = timeout
        self._sampler = Sampler(timeout, Plan(rates=False, surroundings=False))
        self._claims = ClaimReader()
        self._arrival_ms = 0
        self._waiting = Hold(())
        self._links: dict[int, set[str]] = {}

    def pick(self, wait: float, report: Callable[[str], object]) -> list[Place]:
        """Chooses, and holds nothing. So it takes no place in the queue, and comes after all who do."""
        deadline, has_reported = time.monotonic() + wait, False
        while not (choice := choose(self._request, snapshot := self._sample(), self._links)).places:
            if time.monotonic() >= deadline:
                raise NotEnoughGpus(refusal(self._request, choice))
            self._suitable(snapshot, read_ledger(), choice)
            if not has_reported:
                report("waiting until enough GPUs are free")
            has_reported = True
            time.sleep(max(min(DRIVER_POLL_SECONDS / 2, deadline - time.monotonic()), 0))
        return choice.places

    def claim(self, wait: float, report: Callable[[str], object]) -> tuple[list[Place], Hold]:
        """All the GPUs or none. `report` hears of each new place in the queue."""
        deadline, reported_position = time.monotonic() + wait, None
        try:
            while True:
                snapshot = self._sample()  # before the lock, since the driver may be slow
                with ledger_lock(self._timeout):
                    ledger = read_ledger()
                    self._arrival_ms = self._arrival_ms or _arrival_after(ledger)
                    ahead = [entry for entry in ledger if entry.kind == CLAIM or entry.arrival_ms < self._arrival_ms]
                    snapshot = self._claims.add(snapshot, ahead, time.monotonic() + BRIEF_SECONDS)
                    choice = choose(self._request, snapshot, self._links)
                    if choice.places:
                        return choice.places, Hold(self._entries(CLAIM, choice.places))
                    if time.monotonic() >= deadline:
                        raise NotEnoughGpus(refusal(self._request, choice))
                    self._stay_in_queue(snapshot, ledger, choice)
                position = len(snapshot.waiters) + 1
                if position != reported_position:
                    report(f"{refusal(self._request, choice)}\nWaiting, as number {position} in the queue.")
                    reported_position = position
                _sleep_until_change(ledger, min(deadline, time.monotonic() + DRIVER_POLL_SECONDS))
        finally:
            self._waiting.release()

    def _sample(self) -> Snapshot:
        try:
            snapshot = self._sampler.sample(self._timeout)
        except DriverError as error:
            finding = explain_driver_error(error)
            raise NoDriver(f"{finding.summary}\n{finding.fix}") from None
        if self._request.gpu_count > 1:
            unasked = {gpu.index for gpu in snapshot.gpus if gpu.state == "ok"} - self._links.keys()
            self._links |= nvlink_neighbours(start_driver().result(), unasked, time.monotonic() + LINK_SECONDS)
        return snapshot

    def _suitable(self, snapshot: Snapshot, ledger: list[Entry], choice: Choice) -> list[Place]:
        """The places that may come free. Raises if they are too few."""
        lineage = set(procfs.lineage(os.getpid()))
        own = [entry for entry in ledger if entry.kind == CLAIM and entry.local_pid in lineage]
        suitable = [place for place in places_of(snapshot.gpus) if self._may_come_free(place, snapshot, own)]
        unnamed = sum(gpu.state == "unresponsive" and gpu.uuid is None for gpu in snapshot.gpus)
        if len(suitable) + unnamed < self._request.gpu_count:
            raise NotEnoughGpus(f"{refusal(self._request, choice)}\nNo wait would change that.")
        return suitable

    def _stay_in_queue(self, snapshot: Snapshot, ledger: list[Entry], choice: Choice) -> None:
        if (entries := list(self._entries(WAIT, self._suitable(snapshot, ledger, choice)))) != self._waiting.entries:
            self._waiting.release()
            self._waiting = Hold(entries)

    def _may_come_free(self, place: Place, snapshot: Snapshot, own: list[Entry]) -> bool:
        """`own` are the claims of this process and its ancestors, which last while it waits."""
        if never(self._request, place, snapshot) or is_out_of_service(place.gpu):
            return False
        held = [entry.mib * MIB for entry in own if entry.uuid == place.uuid]
        size = self._request.size
        return not held or bool(size and all(held) and sum(held) + size <= (place.capacity or 0))

    def _entries(self, kind: Literal["c", "w"], places: Iterable[Place]) -> Iterator[Entry]:
        owner = os.getpid(), own_pid_namespace(), os.getuid()
        count, mib = self._request.gpu_count, -(-(self._request.size or 0) // MIB)
        return (Entry(kind, place.uuid, *owner, count, mib, self._arrival_ms) for place in places)


def _arrival_after(ledger: list[Entry]) -> int:
    """Now, but after all who are there, whatever the clock has done since they came."""
    latest = max((entry.arrival_ms for entry in ledger), default=0)
    return min(max(time.time_ns() // 1_000_000, latest + 1), LAST_ARRIVAL_MS)


def _sleep_until_change(ledger: list[Entry], deadline: float) -> None:
    """A claim that ends is seen at once and at little cost. Other jobs are seen when the driver is next asked."""
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, LEDGER_POLL_SECONDS))
        if read_ledger() != ledger:
            return
