"""Asks the chosen GPUs, all at once, for just what a report needs."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from gputop.base.commands import MPS_SERVER
from gputop.base.errors import DriverError
from gputop.collect.nvml.driver import Driver, Unavailable, start_driver
from gputop.collect.nvml.listing import Listed, list_processes
from gputop.collect.nvml.mig import mig_handles, read_mig
from gputop.collect.nvml.readers import READERS, Device, Reader
from gputop.collect.task import Task
from gputop.smi.failure import GPU_LOST, NO_DEVICES, NOT_FOUND, OTHER_ERROR, Failure
from gputop.smi.fields import BY_NAME, MIG_FIELDS
from gputop.smi.values import Missing

TIMEOUT, LOST = Missing("timeout"), Missing("gpu-lost")
IDENTITY = ("uuid", "pci.bus_id", "serial")
GLANCE_SECONDS = 0.01

Values = dict[str, Any]
"""By the keys of their fields. Any of them may be `Missing`."""


class Needs(NamedTuple):
    readers: Mapping[str, Reader]
    migs: bool = False
    processes: bool = False

    @classmethod
    def of(cls, keys: Iterable[str], *, migs: bool = False, processes: bool = False) -> "Needs":
        fields = (BY_NAME[key] for key in keys)
        return cls({field.key: field.reader for field in fields if field.reader}, migs, processes)


class GpuValues(NamedTuple):
    """One GPU in one round. `fault` says that it cannot be reached, and `is_partial` that a part of it is closed."""

    values: Values
    migs: Sequence[Values] = ()
    processes: Sequence[Values] | Missing = ()
    fault: Missing | None = None
    is_partial: bool = False

    @property
    def lost_handle(self) -> str:
        return f"Unable to determine the device handle for GPU{self.values['index']}: {self.fault and self.fault.text}"


class Session:
    def __init__(self, ids: Sequence[str], timeout: float) -> None:
        self.timeout = timeout
        self.driver = self._start()
        self.indices = self._chosen(ids) if ids else list(range(self.driver.gpu_count))
        if not self.indices:
            raise Failure(NOT_FOUND, NO_DEVICES)

    def read(self, needs: Needs, indices: Sequence[int] | None = None) -> list[GpuValues]:
        indices = self.indices if indices is None else indices
        tasks = [Task(partial(self._read, index, needs)) for index in indices]
        deadline = time.monotonic() + self.timeout
        return [
            task.result() if task.wait(deadline) else self._spoilt(index, needs, TIMEOUT)
            for index, task in zip(indices, tasks, strict=True)
        ]

    def _start(self) -> Driver:
        start = start_driver()
        if not start.wait(start.started + self.timeout):
            raise Failure(OTHER_ERROR, f"Failed to initialize NVML: no answer within {self.timeout:g} s")
        try:
            return start.result()
        except DriverError as error:
            raise Failure.of_driver(error) from None

    def _chosen(self, ids: Sequence[str]) -> list[int]:
        """An id that matches nothing is dropped. A GPU that hangs is waited for only if it may be the one meant."""
        every = range(self.driver.gpu_count)
        chosen = {int(id) for id in ids if _is_index(id)} & set(every)
        wanted = {_comparable(id) for id in ids if not _is_index(id)}
        unnamed: list[GpuValues] = []
        tasks = {index: Task(partial(self._read, index, Needs.of(IDENTITY))) for index in every if wanted}
        deadline = time.monotonic() + self.timeout
        while wanted and tasks and time.monotonic() < deadline:
            glance = time.monotonic() + GLANCE_SECONDS
            for index in [index for index, task in tasks.items() if task.wait(glance)]:
                values = (gpu := tasks.pop(index).result()).values
                unnamed += [gpu] if gpu.fault and isinstance(values["uuid"], Missing) else []
                if matches := wanted & {_comparable(values[key]) for key in IDENTITY if isinstance(values[key], str)}:
                    chosen.add(index)
                    wanted -= matches
        if wanted and tasks:
            raise Failure(OTHER_ERROR, f"GPU {min(tasks)} did not answer within {self.timeout:g} s.")
        if wanted and unnamed and not chosen:
            raise Failure(GPU_LOST, unnamed[0].lost_handle)
        return sorted(chosen)

    def _read(self, index: int, needs: Needs) -> GpuValues:
        try:
            device = Device.at(self.driver, index)
        except Unavailable as failure:
            return self._spoilt(index, needs, Missing(failure.reason))
        values = self._known(index) | _answers(device, needs.readers)
        in_mig_mode = (needs.migs or needs.processes) and _answer(device, READERS["mig_enabled"]) is True
        migs, has_closed_migs = _migs(device) if in_mig_mode and needs.migs else ([], False)
        listing: tuple[list[Values], bool] | Missing
        listing = _answer(device, partial(_processes, in_mig_mode)) if needs.processes else ([], False)
        processes, is_partial = (listing, False) if isinstance(listing, Missing) else listing
        fault = LOST if LOST in (*values.values(), processes) else None
        return GpuValues(values, migs, processes, fault, is_partial or has_closed_migs)

    def _spoilt(self, index: int, needs: Needs, fault: Missing) -> GpuValues:
        return GpuValues(self._known(index) | dict.fromkeys(needs.readers, fault), (), fault, fault)

    def _known(self, index: int) -> Values:
        return {
            "index": index,
            "count": self.driver.gpu_count,
            "driver_version": self.driver.version or Missing(),
            "timestamp": f"{datetime.now():%Y/%m/%d %H:%M:%S.%f}"[:-3],
        }


def _answer(device: Device, reader: Callable[[Device], Any]) -> Any:
    try:
        return device.attempt(reader)
    except Unavailable as failure:
        return Missing(failure.reason)


def _answers(device: Device, readers: Mapping[str, Reader]) -> Values:
    return {key: _answer(device, reader) for key, reader in readers.items()}


def _migs(parent: Device) -> tuple[list[Values], bool]:
    """Those that can be opened, and whether there are others."""
    readers = {field.key: field.reader for field in MIG_FIELDS if field.reader}
    slots = list(mig_handles(parent))
    migs = [{"index": index, **_answers(mig, readers)} for index, mig in slots if mig]
    return migs, len(migs) < len(slots)


def _processes(in_mig_mode: bool, device: Device) -> tuple[list[Values], bool]:
    """In the driver's order, and whether some may be missing."""
    from gputop.collect.proc.processes import program_of  # a query of GPU fields has no use for /proc

    migs, listing = read_mig(device) if in_mig_mode else ((), list_processes(device))
    if in_mig_mode and listing.partial and not listing.processes:
        raise Unavailable("no-permission")
    instances = {mig.uuid: (mig.gpu_instance_id, mig.compute_instance_id) for mig in migs if mig.uuid}
    rows = []
    for pid, listed in listing.processes.items():
        name, (gpu_instance, compute_instance) = program_of(pid), instances.get(listed.mig_uuid or "", (None, None))
        row = {
            "gpu_instance_id": gpu_instance,
            "compute_instance_id": compute_instance,
            "pid": pid,
            "type": _type(listed, name),
            "process_name": name,
            "used_gpu_memory": listed.memory_bytes,
        }
        rows.append({key: Missing() if value is None else value for key, value in row.items()})
    return rows, listing.partial


def _type(listed: Listed, name: str | None) -> str:
    is_client = "mps" in listed.contexts and not (name or "").endswith(MPS_SERVER)
    kinds = {"M": is_client, "C": listed.contexts != ("graphics",), "G": "graphics" in listed.contexts}
    return "+".join(letter for letter, applies in kinds.items() if applies)


def _is_index(id: str) -> bool:
    """A serial number is all digits too, but longer."""
    return id.isdecimal() and len(id) < 5


def _comparable(id: str) -> str:
    """A bus id may have a short domain, or none."""
    with suppress(ValueError):
        if match := re.fullmatch(r"(?:(\w{1,8}):)?(\w{1,2}):(\w{1,2})(?:\.(\w))?", id):
            return "{:x}:{:x}:{:x}.{:x}".format(*(int(part or "0", 16) for part in match.groups()))
    return id.lower()
