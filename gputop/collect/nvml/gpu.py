"""One GPU, read on a thread of its own."""

import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any

from gputop.collect.nvml.activity import NEEDS_TWO, Counters, Links
from gputop.collect.nvml.driver import GPU_LOST, NOT_SUPPORTED, RESET_REQUIRED, UNKNOWN_ERROR, Driver, Unavailable
from gputop.collect.nvml.listing import Listed, list_processes, mean_utilization, newest_samples
from gputop.collect.nvml.mig import read_mig
from gputop.collect.nvml.readers import READERS, Device
from gputop.collect.nvml.xids import XidWatch
from gputop.collect.plan import Plan
from gputop.collect.scheduling import bring_to_this_core
from gputop.collect.task import Task, Worker
from gputop.model import Gpu, GpuState, Traffic
from gputop.model.fields import Pace, declared

# PCIe's rates have a reader too, but it sleeps, and the counters give them for nothing.
ASKED = [field for field in declared(Gpu).values() if field.name in READERS and field.name not in Traffic._fields]
ASKED_EACH_ROUND = [field.name for field in ASKED if field.pace == "each"]
RATES = ("activity", *Traffic._fields)
EVERYTHING = (*(name for name in declared(Gpu) if name != "memory_unattributed_bytes"), "activity", "processes")
LINK_SECONDS = 0.15
SHORTEST_SAMPLE_WINDOW = 1.0  # a shorter one often holds no sample of a busy process


class Reading:
    """The driver's side of a `Gpu`. `sm_percent` leaves out idle pids, and is None if it cannot be had."""

    def __init__(self, values: dict[str, Any], reasons: dict[str, str]) -> None:
        self.values = values
        self.reasons = reasons
        self.listed: dict[int, Listed] | None = None
        self.sm_percent: dict[int, int] | None = None

    def add(self, name: str, read: Callable[[], Any]) -> None:
        try:
            self.values[name] = read()
        except Unavailable as failure:
            self.reasons[name] = failure.reason

    def update(self, other: "Reading") -> None:
        self.values |= other.values
        self.reasons |= other.reasons


class GpuReader:
    """Starts no second round while one is out, so a GPU that hangs costs one thread."""

    def __init__(self, driver: Driver, index: int, timeout: float, plan: Plan) -> None:
        self._driver = driver
        self._index = index
        self._timeout = timeout
        self._plan = plan
        self._fixed: dict[str, Any] = {}
        self._kept: dict[Pace, Reading] = {}
        self._due: dict[Pace, float] = {}
        self._xids, self._counters, self._links = XidWatch(), Counters(), Links()
        self._link_rates = Reading({}, dict.fromkeys(Traffic._fields, NEEDS_TWO))
        self._links_task: Task[Reading] | None = None
        self._sampled_until = time.time()
        self._last_listed: set[int] = set()
        self._worker = Worker() if plan.keeps_threads else None
        self._round: Task[Reading] | None = None
        self._last: Task[Reading] | None = None

    def begin(self) -> None:
        if self._round is None or self._round.finished:
            if self._worker and self._plan.one_core:
                bring_to_this_core(self._worker.thread_id)
            self._last, self._round = self._round, Task(self._read, self._worker)

    def finish(self, deadline: float) -> Reading:
        """This round's reading if it comes in time, else the last one, else none."""
        assert self._round
        overdue = self._round.started + self._timeout
        if self._round.wait(min(deadline, overdue)):
            return self._round.result()
        if time.monotonic() >= overdue:
            return self._blank("unresponsive", "unresponsive")
        if self._last is None or self._last.finished is None:
            return self._blank("ok", "pending")
        last, age = copy(self._last.result()), round(time.monotonic() - self._last.finished, 1)
        last.values = {**last.values, "reading_age_seconds": max(age, 0.1)}
        return last

    def _blank(self, state: GpuState, reason: str) -> Reading:
        known = self._fixed | ({"recovery_action": "reset"} if reason == RESET_REQUIRED else {})
        missing = [name for name in EVERYTHING if name not in known]
        return Reading({"index": self._index, "state": state, **known}, dict.fromkeys(missing, reason))

    def _read(self) -> Reading:
        try:
            device = Device.at(self._driver, self._index)
        except Unavailable as failure:
            return self._blank("lost", failure.reason)
        reading = Reading(*device.read_all(ASKED_EACH_ROUND))
        failures = set(reading.reasons.values())
        if fatal := failures & {GPU_LOST, RESET_REQUIRED} or (not reading.values and failures & {UNKNOWN_ERROR}):
            self._due.clear()
            self._fixed |= self._ask(device, "fixed").values  # it may still tell what it is
            return self._blank("lost", min(fatal))
        self._add_seldom(device, reading)
        # The window comes from our clock, so a sample with a junk time cannot move it.
        now = time.time()
        since, self._sampled_until = min(self._sampled_until, now - SHORTEST_SAMPLE_WINDOW), now
        reading.add("busy_percent", lambda: mean_utilization(device, since))
        self._add_rates(device, reading)
        try:
            self._add_processes(device, reading, since)
        except Unavailable as failure:
            reading.reasons["processes"] = failure.reason
        return reading

    def _add_seldom(self, device: Device, reading: Reading) -> None:
        """Each of these is kept until its pace is due. A fixed one is asked for again only while it is unknown."""
        periods: dict[Pace, float] = {
            "fixed": self._plan.slow_seconds,
            "slow": self._plan.slow_seconds,
            "costly": self._plan.costly_seconds,
        }
        for pace, seconds in periods.items():
            if time.monotonic() >= self._due.get(pace, 0):
                self._due[pace] = time.monotonic() + seconds
                self._kept[pace] = self._ask(device, pace)
            reading.update(self._kept[pace])
        self._fixed |= self._kept["fixed"].values
        reading.values |= {"index": self._index, **self._fixed}

    def _ask(self, device: Device, pace: Pace) -> Reading:
        names = (field.name for field in ASKED if field.pace == pace and field.name not in self._fixed)
        answers = Reading(*device.read_all(names))
        if pace == "slow":
            answers.add("xids", lambda: self._xids.recent(device))
        return answers

    def _add_rates(self, device: Device, reading: Reading) -> None:
        if not self._plan.rates:
            reading.reasons |= dict.fromkeys(RATES, NEEDS_TWO)
            return
        try:
            reading.values["activity"], traffic = self._counters.read(device)
        except Unavailable as failure:
            reading.reasons["activity"] = failure.reason
            reading.update(self._links_without_counters(device))
        else:
            rates = traffic._asdict()
            reading.values |= rates
            reading.reasons |= {name: NOT_SUPPORTED for name, rate in rates.items() if rate is None}

    def _links_without_counters(self, device: Device) -> Reading:
        """On a thread of their own: the call sleeps in the driver, and no other reading should hang with it."""
        task = self._links_task
        is_first = NEEDS_TWO in self._link_rates.reasons.values()
        if task is None or (
            task.finished and (is_first or time.monotonic() - task.started >= self._plan.costly_seconds)
        ):
            task = self._links_task = Task(lambda: Reading(*self._links.read(device)))
        has_answered = task.wait(task.started + LINK_SECONDS)
        self._link_rates = task.result() if has_answered else self._link_rates
        is_hung = not has_answered and time.monotonic() - task.started > self._timeout
        return Reading({}, dict.fromkeys(Traffic._fields, "unresponsive")) if is_hung else self._link_rates

    def _add_processes(self, device: Device, reading: Reading, since: float) -> None:
        if reading.values.get("mig_enabled"):
            reading.values["mig_devices"], listing = read_mig(device)
        else:
            listing = list_processes(device)
        if listing.partial and not listing.processes:
            raise Unavailable("incomplete")
        reading.listed, reading.values["processes_partial"] = listing
        known, self._last_listed = listing.processes.keys() | self._last_listed, set(listing.processes)
        if listing.processes and not reading.values.get("mig_enabled"):
            with suppress(Unavailable):
                working = {pid: sample.sm_percent for pid, sample in newest_samples(device, since).items()}
                # In a container, drivers 535 to 570 list its own pids and sample the host's.
                if not any(working.values()) or known & working.keys():
                    reading.sm_percent = working
