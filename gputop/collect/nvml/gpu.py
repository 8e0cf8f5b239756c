"""One GPU, read on a thread of its own."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gputop.collect.nvml.driver import GPU_LOST, RESET_REQUIRED, UNKNOWN_ERROR, Driver, Unavailable
from gputop.collect.nvml.listing import Listed, list_processes, newest_samples
from gputop.collect.nvml.mig import read_mig
from gputop.collect.nvml.readers import READERS, Device
from gputop.collect.nvml.xids import XidWatch
from gputop.collect.task import Task
from gputop.model import Gpu, GpuState

READINGS = [field.name for field in fields(Gpu) if field.name in READERS]
FIXED = (
    "uuid",
    "name",
    "bus_id",
    "compute_capability",
    "architecture",
    "sm_clock_max_mhz",
    "pcie_generation_max",
    "pcie_width_max",
)
BRISK = (
    "utilization_percent", "memory_bus_percent", "temperature_celsius", "power_watts", "sm_clock_mhz",
    "clock_event_reasons", "memory_total_bytes", "memory_used_bytes", "memory_free_bytes", "memory_reserved_bytes",
)  # fmt: skip
SHORTEST_SAMPLE_WINDOW = 1.0  # a shorter one often holds no sample of a busy process


@dataclass
class Reading:
    """The driver's side of a `Gpu`. `sm_percent` leaves out idle pids, and is None if it cannot be had."""

    values: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)
    listed: dict[int, Listed] | None = None
    sm_percent: dict[int, int] | None = None


class GpuReader:
    """Starts no second round while one is out, so a GPU that hangs costs one thread.

    Readings that are not `BRISK` are kept for `keep_seconds`.
    """

    def __init__(self, driver: Driver, index: int, timeout: float, keep_seconds: float) -> None:
        self._driver = driver
        self._index = index
        self._timeout = timeout
        self._keep_seconds = keep_seconds
        self._fixed: dict[str, Any] = {}
        self._kept, self._kept_until = Reading({}), 0.0
        self._xids = XidWatch()
        self._sampled_until = time.time()
        self._round: Task[Reading] | None = None
        self._last: Task[Reading] | None = None

    def begin(self) -> None:
        if self._round is None or self._round.finished:
            self._last, self._round = self._round, Task(self._read)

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
        last, age = self._last.result(), round(time.monotonic() - self._last.finished, 1)
        return replace(last, values={**last.values, "reading_age_seconds": max(age, 0.1)})

    def _blank(self, state: GpuState, reason: str) -> Reading:
        known = dict(self._fixed)
        missing = [name for name in (*READINGS, "xids", "processes") if name not in known]
        return Reading({"index": self._index, "state": state, **known}, dict.fromkeys(missing, reason))

    def _read(self) -> Reading:
        try:
            device = Device.at(self._driver, self._index)
        except Unavailable as failure:
            return self._blank("lost", failure.reason)
        if is_full := time.monotonic() >= self._kept_until:
            values, reasons = device.read_all(name for name in READINGS if name not in self._fixed)
        else:
            values, reasons = device.read_all(BRISK)
        failures = set(reasons.values())
        if fatal := failures & {GPU_LOST, RESET_REQUIRED} or (not values and failures & {UNKNOWN_ERROR}):
            return self._blank("lost", min(fatal))
        if is_full:
            try:
                values["xids"] = self._xids.recent(device)
            except Unavailable as failure:
                reasons["xids"] = failure.reason
            self._keep(values, reasons)
        reading = Reading({**self._kept.values, **values}, {**self._kept.reasons, **reasons})
        try:
            self._add_processes(device, reading)
        except Unavailable as failure:
            reading.reasons["processes"] = failure.reason
        return reading

    def _keep(self, values: dict[str, Any], reasons: dict[str, str]) -> None:
        self._fixed.update((name, values[name]) for name in FIXED if name in values)
        self._kept_until = time.monotonic() + self._keep_seconds
        self._kept = Reading(
            {"index": self._index, **self._fixed, **{name: values[name] for name in values.keys() - BRISK}},
            {name: reason for name, reason in reasons.items() if name not in BRISK},
        )

    def _add_processes(self, device: Device, reading: Reading) -> None:
        if reading.values.get("mig_enabled"):
            reading.values["mig_devices"], listing = read_mig(device)
        else:
            listing = list_processes(device)
        if listing.partial and not listing.processes:
            raise Unavailable("incomplete")
        reading.listed, reading.values["processes_partial"] = listing
        # The window comes from our clock, so a sample with a junk time cannot move it.
        now = time.time()
        since, self._sampled_until = min(self._sampled_until, now - SHORTEST_SAMPLE_WINDOW), now
        if listing.processes and not reading.values.get("mig_enabled"):
            with suppress(Unavailable):
                reading.sm_percent = {pid: s.sm_percent for pid, s in newest_samples(device, since).items()}
