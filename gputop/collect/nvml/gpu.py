"""Reads one GPU on a thread of its own, so that a GPU that hangs holds up no other."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from gputop.collect.nvml.activity import METRIC_IDS, LinkRates, read_activity
from gputop.collect.nvml.counters import Counters
from gputop.collect.nvml.driver import (
    BLOCKED,
    GPU_LOST,
    NEEDS_TWO,
    NO_POWER,
    NOT_SUPPORTED,
    RESET_REQUIRED,
    UNKNOWN_ERROR,
    Driver,
    Unavailable,
)
from gputop.collect.nvml.listing import ListedProcess, ProcessList, list_processes
from gputop.collect.nvml.mig import MigCounters, read_mig, shares_of
from gputop.collect.nvml.readers import READERS, Device
from gputop.collect.nvml.utilization import GpuUtilization, ProcessUtilization
from gputop.collect.nvml.xids import XidWatch
from gputop.collect.sampling_options import SELDOM_SECONDS, SamplingOptions
from gputop.collect.task import Task, Worker
from gputop.model import Gpu, GpuState, Traffic
from gputop.model.fields import Pace, declared

# PCIe's rates have a reader too, but it sleeps, and the counters give them for nothing.
ASKED = [field for field in declared(Gpu).values() if field.name in READERS and field.name not in Traffic._fields]
ASKED_EACH_ROUND = [field.name for field in ASKED if field.pace == "each"]
RATES = ("activity", *Traffic._fields)
EVERYTHING = (*(name for name in declared(Gpu) if name != "memory_unattributed_bytes"), "activity", "processes")
LACKING_ROUNDS = 12  # slow ones, for which "not supported" stands. A change of mode can undo it
LINK_SECONDS = 0.15
LINK_STATE = ("performance_state", "pcie_generation", "pcie_width")
FATAL = {GPU_LOST, RESET_REQUIRED}
"""One such answer makes a GPU lost."""
FATAL_IF_ALL = {UNKNOWN_ERROR, NO_POWER, BLOCKED}
"""These answers make it lost only if no question about it succeeds."""


class DriverReading(msgspec.Struct):
    """What the driver says of a GPU: values, reasons for the missing ones, and its processes by pid."""

    values: dict[str, Any]
    reasons: dict[str, str]
    listed: dict[int, ListedProcess] | None = None
    sm_percent: dict[int, float | None] = msgspec.field(default_factory=dict)

    def add(self, name: str, read: Callable[[], Any]) -> None:
        try:
            self.values[name] = read()
        except Unavailable as failure:
            self.reasons[name] = failure.reason

    def update(self, other: "DriverReading") -> None:
        self.values |= other.values
        self.reasons |= other.reasons


class GpuReader:
    """Reads one GPU once a round. No round starts before the last has ended, so a GPU that hangs costs one thread."""

    def __init__(self, driver: Driver, index: int, timeout: float, sampling: SamplingOptions) -> None:
        self._driver = driver
        self._index = index
        self._timeout = timeout
        self._sampling = sampling
        self._fixed: dict[str, Any] = {}
        self._afresh_at = 0.0
        """When the handle and all lists of processes are next asked for, whatever was known."""
        self._handle: Any = None
        self._listing: ProcessList | None = None
        self._listed_at_bytes: int | None = None
        self._kept: dict[Pace, DriverReading] = {}
        self._lacking: set[str] = set()
        """The readings that the card has said that it does not support."""
        self._lacking_until = 0.0
        self._due: dict[Pace, float] = {}
        self._xids, self._counters, self._links = XidWatch(), Counters(METRIC_IDS), LinkRates()
        self._mig_counters = MigCounters()
        self._link_rates = DriverReading({}, dict.fromkeys(Traffic._fields, NEEDS_TWO))
        self._links_task: Task[DriverReading] | None = None
        self._utilization, self._shares = GpuUtilization(), ProcessUtilization()
        self._worker = Worker() if sampling.keeps_threads else None
        self._round: Task[DriverReading] | None = None
        self._last: Task[DriverReading] | None = None

    def begin(self) -> None:
        if self._round is None or self._round.finished:
            self._last, self._round = self._round, Task(self._read, self._worker)

    def finish(self, deadline: float) -> DriverReading:
        """Returns this round's reading if it comes in time, else the last one, else a blank one."""
        assert self._round
        overdue = self._round.started + self._timeout
        if self._round.wait(min(deadline, overdue)):
            return self._round.result()
        if time.monotonic() >= overdue:
            return self._blank("unresponsive", "unresponsive")
        if self._last is None or self._last.finished is None:
            return self._blank("ok", "pending")
        last, age = self._last.result(), round(time.monotonic() - self._last.finished, 1)
        return replace(last, values={**last.values, "reading_age_seconds": max(age, 0.1)})

    @property
    def is_waiting(self) -> bool:
        """Whether a call to the driver has not returned yet."""
        return any(task and task.finished is None for task in (self._round, self._links_task))

    def close(self) -> None:
        """Frees what the driver has set aside for this GPU. It must not be called while `is_waiting`."""
        self._xids.close(self._driver)
        self._counters.close(self._driver)
        self._mig_counters.close(self._driver)

    def _blank(self, state: GpuState, reason: str, recovery_action: str | None = None) -> DriverReading:
        clues = {"xids": self._xids.heard, "recovery_action": recovery_action}
        known = self._fixed | {name: clue for name, clue in clues.items() if clue}
        missing = [name for name in EVERYTHING if name not in known]
        return DriverReading({"index": self._index, "state": state, **known}, dict.fromkeys(missing, reason))

    def _lost(self, reason: str, device: Device | None = None) -> DriverReading:
        """The reading of a lost GPU. The driver may still tell what it is, what happened, and what it needs."""
        self._due.clear()
        self._afresh_at = self._lacking_until = 0
        self._xids.listen(self._driver)
        action = "none"
        if device:
            self._fixed |= self._ask(device, "fixed").values
            with suppress(Unavailable):
                action = device.attempt(READERS["recovery_action"])
        if action == "none":
            return self._blank("lost", reason, "reset" if reason == RESET_REQUIRED else None)
        return self._blank("lost", reason, action)

    def _read(self) -> DriverReading:
        if time.monotonic() >= self._afresh_at:
            try:
                self._handle, self._listing = Device.at(self._driver, self._index).handle, None
            except Unavailable as failure:
                return self._lost(failure.reason)
            self._afresh_at = time.monotonic() + min(self._sampling.slow_seconds, SELDOM_SECONDS)
        device = Device(self._driver, self._handle)
        reading = DriverReading(*device.read_all(ASKED_EACH_ROUND))
        if fatal := (FATAL if reading.values else FATAL | FATAL_IF_ALL).intersection(reading.reasons.values()):
            return self._lost(min(fatal), device)
        self._add_seldom(device, reading)
        reading.add("busy_percent", lambda: self._utilization.read(device))
        self._renew_resting_link(device, reading)
        self._add_rates(device, reading)
        try:
            self._add_processes(device, reading)
        except Unavailable as failure:
            reading.reasons["processes"] = failure.reason
        return reading

    def _add_seldom(self, device: Device, reading: DriverReading) -> None:
        """Adds the readings that are not renewed each round. A fixed one is asked for only while it is unknown."""
        if time.monotonic() >= self._lacking_until:
            self._lacking, self._lacking_until = set(), time.monotonic() + LACKING_ROUNDS * self._sampling.slow_seconds
        periods: dict[Pace, float] = {
            "fixed": self._sampling.slow_seconds,
            "slow": self._sampling.slow_seconds,
            "costly": self._sampling.costly_seconds,
        }
        for pace, seconds in periods.items():
            if time.monotonic() >= self._due.get(pace, 0):
                self._due[pace] = time.monotonic() + seconds
                self._kept[pace] = self._ask(device, pace)
            reading.update(self._kept[pace])
        self._fixed |= self._kept["fixed"].values
        reading.values |= {"index": self._index, **self._fixed}

    def _renew_resting_link(self, device: Device, reading: DriverReading) -> None:
        """Asks again about a link that was last seen at rest, if the card may be at work. It should have woken."""
        values = reading.values
        is_idle = values.get("busy_percent", values.get("utilization_percent")) == 0
        if not is_idle and values.get("pcie_generation", 0) < values.get("pcie_generation_max", 0):
            fresh, _ = device.read_all(name for name in LINK_STATE if name in values)
            self._kept["slow"].values |= fresh
            values |= fresh

    def _ask(self, device: Device, pace: Pace) -> DriverReading:
        """Asks for the readings of one pace, but for those that are settled or that the card is known to lack."""
        names = [field.name for field in ASKED if field.pace == pace and field.name not in self._fixed]
        answers = DriverReading(*device.read_all(name for name in names if name not in self._lacking))
        answers.reasons |= dict.fromkeys(self._lacking.intersection(names), NOT_SUPPORTED)
        self._lacking.update(name for name, reason in answers.reasons.items() if reason == NOT_SUPPORTED)
        if pace == "slow":
            answers.add("xids", lambda: self._xids.recent(device))
        return answers

    def _add_rates(self, device: Device, reading: DriverReading) -> None:
        if not self._sampling.rates:
            reading.reasons |= dict.fromkeys(RATES, NEEDS_TWO)
            return
        try:
            reading.values["activity"], traffic = read_activity(self._counters, device)
        except Unavailable as failure:
            reading.reasons["activity"] = failure.reason
            reading.update(self._links_without_counters(device))
        else:
            rates = traffic._asdict()
            reading.values |= rates
            reading.reasons |= {name: NOT_SUPPORTED for name, rate in rates.items() if rate is None}

    def _links_without_counters(self, device: Device) -> DriverReading:
        """Reads the links' rates on another thread, since that call sleeps, and no other reading should wait."""
        task = self._links_task
        is_first = NEEDS_TWO in self._link_rates.reasons.values()
        if task is None or task.is_stale(0 if is_first else self._sampling.costly_seconds):
            task = self._links_task = Task(lambda: DriverReading(*self._links.read(device)))
        has_answered = task.wait(task.started + LINK_SECONDS)
        self._link_rates = task.result() if has_answered else self._link_rates
        is_hung = not has_answered and time.monotonic() - task.started > self._timeout
        return DriverReading({}, dict.fromkeys(Traffic._fields, "unresponsive")) if is_hung else self._link_rates

    def _add_processes(self, device: Device, reading: DriverReading) -> None:
        if reading.values.get("mig_enabled"):
            migs, listing = read_mig(device)
            migs = self._mig_counters.add(device, migs) if self._sampling.rates else migs
            reading.values["mig_devices"], reading.sm_percent = migs, shares_of(migs, listing)
        else:
            listing = self._list_processes(device, reading.values.get("memory_used_bytes"))
        if listing.partial and not listing.processes:
            raise Unavailable("incomplete")
        reading.listed, reading.values["processes_partial"] = listing.processes, listing.partial
        if not reading.values.get("mig_enabled"):
            with suppress(Unavailable):
                reading.sm_percent = self._shares.read(device, listing.processes)

    def _list_processes(self, device: Device, used_bytes: int | None) -> ProcessList:
        """No process comes without taking memory. So while that stays the same to the byte, so do the empty lists."""
        is_unchanged = used_bytes is not None and used_bytes == self._listed_at_bytes
        self._listing = list_processes(device, expected=self._listing if is_unchanged else None)
        self._listed_at_bytes = used_bytes
        return self._listing
