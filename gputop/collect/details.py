"""What is too costly or too private for every snapshot, and is read only while someone looks at it."""

import os
import time
from contextlib import suppress

from gputop.base import commands
from gputop.base.text import clip
from gputop.base.units import KIB
from gputop.collect.nvml.driver import Driver, Unavailable
from gputop.collect.nvml.readers import Device
from gputop.collect.proc import procfs
from gputop.model import Process, ProcessDetails, Traffic

NVLINK_SENT, NVLINK_RECEIVED, ALL_LINKS = 138, 139, 0xFFFFFFFF
NVLINK_WINDOW_SECONDS = 0.25


def process_details(process: Process) -> ProcessDetails | None:
    """None if its pid is no longer, or never was, this process's."""
    directory = None
    with suppress(OSError):
        directory = os.readlink(f"/proc/{process.pid}/cwd".encode()).decode(errors="replace")
    command = commands.masked(procfs.arguments(process.pid))
    if (stat := procfs.stat(process.pid)) is None or stat.start_time != process.start_time:
        return None
    ancestors = ((pid, clip(commands.masked(procfs.arguments(pid)), 300)) for pid in procfs.lineage(stat.parent_pid))
    return ProcessDetails(command, directory, tuple(ancestors))


def traffic(driver: Driver, index: int) -> Traffic:
    """Takes a while: the driver measures each PCIe figure for 20 ms, and NVLink has only running totals."""
    try:
        device = Device.at(driver, index)
    except Unavailable:
        return Traffic()
    pcie = device.read_all(["pcie_sent_bytes_per_second", "pcie_received_bytes_per_second"])[0]
    with suppress(Unavailable, AttributeError):
        return Traffic(**pcie, **_nvlink_rates(device))
    return Traffic(**pcie)


def _nvlink_rates(device: Device) -> dict[str, int]:
    (sent, received), start = _nvlink_totals(device), time.monotonic()
    time.sleep(NVLINK_WINDOW_SECONDS)
    (now_sent, now_received), seconds = _nvlink_totals(device), time.monotonic() - start
    return {
        "nvlink_sent_bytes_per_second": round(max(now_sent - sent, 0) / seconds),
        "nvlink_received_bytes_per_second": round(max(now_received - received, 0) / seconds),
    }


def _nvlink_totals(device: Device) -> list[int]:
    questions = [(NVLINK_SENT, ALL_LINKS), (NVLINK_RECEIVED, ALL_LINKS)]
    answers = device.driver.call("DeviceGetFieldValues", device.handle, questions)
    if code := max(answer.nvmlReturn for answer in answers):
        raise Unavailable.of_code(code)
    return [answer.value.ullVal * KIB for answer in answers]
