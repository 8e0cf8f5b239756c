"""The readings that take two samples: the activity of a GPU's units, and the traffic on its links."""

import time
from contextlib import suppress
from typing import Any

from msgspec import Struct

from gputop.base.units import KIB, MIB
from gputop.collect.nvml.counters import Counters
from gputop.collect.nvml.driver import NEEDS_TWO, NOT_SUPPORTED, Unavailable
from gputop.collect.nvml.readers import READERS, Device, field_value
from gputop.model import Activity, Traffic

ALL_LINKS = 0xFFFFFFFF
# NVML's number for the counter of each reading.
SHARES = {
    "engine_percent": 1,
    "sm_percent": 2,
    "occupancy_percent": 3,
    "tensor_percent": 5,
    "dram_percent": 10,
    "fp64_percent": 11,
    "fp32_percent": 12,
}
LINK_RATES = {
    "pcie_sent_bytes_per_second": 20,
    "pcie_received_bytes_per_second": 21,
    "nvlink_received_bytes_per_second": 60,
    "nvlink_sent_bytes_per_second": 61,
}
METRIC_IDS = (*SHARES.values(), *LINK_RATES.values())
NVLINK_TOTALS = {
    "nvlink_sent_bytes_per_second": field_value("NVLINK_THROUGHPUT_DATA_TX", ALL_LINKS),
    "nvlink_received_bytes_per_second": field_value("NVLINK_THROUGHPUT_DATA_RX", ALL_LINKS),
}


def read_activity(counters: Counters, device: Device) -> tuple[Activity, Traffic]:
    """Returns what the counters of `METRIC_IDS` show since the last call. Raises `Unavailable`."""
    means = counters.read(device)
    shares = {name: round(min(means[number], 100), 1) for name, number in SHARES.items() if number in means}
    rates = {name: round(means[number] * MIB) for name, number in LINK_RATES.items() if number in means}
    if not shares:
        raise Unavailable(NOT_SUPPORTED)
    return Activity(**shares), Traffic(**rates)


class _Totals(Struct, frozen=True):
    time: float
    kibibytes: dict[str, int]


class LinkRates:
    """Reads the links' rates on a card without counters. The driver sleeps for 20 ms for each PCIe figure."""

    def __init__(self) -> None:
        self._before: _Totals | None = None

    def read(self, device: Device) -> tuple[dict[str, Any], dict[str, str]]:
        """The rates that could be had, and a reason for each of the others. The first call waits for nothing."""
        before, now = self._before, _Totals(time.monotonic(), {})
        for name, reader in NVLINK_TOTALS.items():
            with suppress(Unavailable):
                now.kibibytes[name] = device.attempt(reader)
        self._before = now
        if before is None:
            return {}, dict.fromkeys(Traffic._fields, NEEDS_TWO)
        values, reasons = device.read_all(name for name in Traffic._fields if name in READERS)
        for name in NVLINK_TOTALS:
            if name in now.kibibytes and name in before.kibibytes:
                values[name] = round((now.kibibytes[name] - before.kibibytes[name]) * KIB / (now.time - before.time))
            else:
                reasons[name] = NOT_SUPPORTED
        return values, reasons
