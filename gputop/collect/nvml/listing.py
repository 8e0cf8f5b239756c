"""Reads the driver's lists of processes, and its samples of utilization.

These go to the library directly. The binding knows only the newest layout of a list, and asks for the size first, which
doubles the cost of NVML's slowest calls.
"""

import ctypes
import struct
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from gputop.collect.nvml.driver import NOT_FOUND, NOT_SUPPORTED, OLD_DRIVER, TOO_SMALL, Driver, Unavailable
from gputop.collect.nvml.readers import Device

if TYPE_CHECKING:
    from gputop.model import Context

LISTS: dict["Context", str] = {"compute": "Compute", "graphics": "Graphics", "mps": "MPSCompute"}
UNKNOWN_SIZE = 2**64 - 1
PROCESS_SAMPLE, GPU_SAMPLE = struct.Struct("=I4xQIIII"), struct.Struct("=QI4x")
ROOM_FOR_ENTRY = 32  # the widest layout, so that a wrong guess cannot overrun the buffer
FIRST_ROOM, MOST_ROOM = 128, 1 << 16
CLOCK_SLACK_SECONDS = 5


class ListedProcess(Struct, frozen=True):
    """What the driver says of one process on one GPU."""

    contexts: tuple["Context", ...]
    memory_bytes: int | None
    mig_uuid: str | None = None


class ProcessList(Struct, frozen=True):
    """A GPU's processes by pid. `partial` means that a list could not be read, so some may be missing."""

    processes: dict[int, ListedProcess]
    partial: bool


class ProcessSample(Struct, frozen=True):
    pid: int
    microseconds: int
    sm_percent: int
    memory_bus_percent: int
    encoder_percent: int
    decoder_percent: int


def list_processes(device: Device, mig_uuid: str | None = None, *, expected: ProcessList | None = None) -> ProcessList:
    """Merges the driver's three lists by pid. Each gives a process's whole memory, so sizes are never added up.

    Once the lists so far have given all that is `expected`, and nothing else, the rest are not asked for.
    """
    processes: dict[int, ListedProcess] = {}
    partial = False
    for context, kind in LISTS.items():
        try:
            entries = _entries(device, kind)
        except Unavailable as failure:
            if context == "compute":
                raise
            partial |= failure.reason not in (NOT_SUPPORTED, OLD_DRIVER)
            continue
        for pid, size in entries:
            known = processes.get(pid) or ListedProcess((), None)
            processes[pid] = ListedProcess(
                known.contexts if context in known.contexts else (*known.contexts, context),
                known.memory_bytes if size == UNKNOWN_SIZE else max(size, known.memory_bytes or 0),
                mig_uuid,
            )
        if ProcessList(processes, partial) == expected and not partial:
            break
    return ProcessList(processes, partial)


def newest_samples(device: Device, since: float) -> dict[int, ProcessSample]:
    """The newest believable sample of each pid that worked after `since`, a Unix time."""
    start = int(since * 1e6)
    try:
        rows = _fill(
            device,
            "DeviceGetProcessUtilization",
            PROCESS_SAMPLE,
            lambda size, buffer: (buffer, size, ctypes.c_ulonglong(start)),
        )
    except Unavailable as failure:
        if failure.reason == NOT_FOUND:
            return {}  # all are idle
        raise
    end = (time.time() + CLOCK_SLACK_SECONDS) * 1e6
    samples = sorted(starmap(ProcessSample, rows), key=attrgetter("microseconds"))
    return {s.pid: s for s in samples if start < s.microseconds <= end and s.sm_percent <= 100}


def gpu_samples(device: Device, after: int) -> dict[int, int]:
    """The driver's readings of utilization after a stamp, by their stamps. It takes five a second, and keeps 14 s."""
    kind = device.driver.constant("GPU_UTILIZATION_SAMPLES")
    question = kind, ctypes.c_ulonglong(after), ctypes.byref(ctypes.c_int())
    return dict(_fill(device, "DeviceGetSamples", GPU_SAMPLE, lambda size, buffer: (*question, size, buffer)))


def _entries(device: Device, kind: str) -> Iterator[tuple[Any, ...]]:
    return _fill(device, *_newest_version(device.driver, kind), lambda size, buffer: (size, buffer))


@lru_cache(maxsize=len(LISTS))
def _newest_version(driver: Driver, kind: str) -> tuple[str, struct.Struct]:
    """The function that gives this list, and the layout of its entries."""
    function = f"DeviceGet{kind}RunningProcesses"
    version = next((suffix for suffix in ("_v3", "_v2") if driver.exports(function + suffix)), "")
    padding = 16 if version == "_v3" and _has_wide_entries(driver) else 8 if version else 0
    return function + version, struct.Struct(f"=I4xQ{padding}x")


def _has_wide_entries(driver: Driver) -> bool:
    """Whether it is an early 535 driver, which wrote 32-byte entries under the name of the 24-byte ones."""
    return driver.exports("DeviceGetConfComputeMemSizeInfo") and not driver.exports("DeviceGetRunningProcessDetailList")


def _fill(
    device: Device, function: str, layout: struct.Struct, arrange: Callable[[Any, Any], tuple[Any, ...]]
) -> Iterator[tuple[Any, ...]]:
    """Calls a function that fills an array, with more room each time until that is enough, and unpacks the entries.

    `arrange` gets the count and the buffer, and gives the function's arguments after the device.
    """
    room = FIRST_ROOM
    while True:
        buffer, count = ctypes.create_string_buffer(room * ROOM_FOR_ENTRY), ctypes.c_uint(room)
        try:
            device.driver.call_directly(function, device.handle, *arrange(ctypes.byref(count), buffer))
        except Unavailable as failure:
            room = 2 * max(room, count.value)
            if failure.reason != TOO_SMALL or room > MOST_ROOM:
                raise
        else:
            return layout.iter_unpack(buffer.raw[: min(count.value, room) * layout.size])
