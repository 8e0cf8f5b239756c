"""Takes snapshots of this machine."""

import os
import time
from dataclasses import replace

from gputop.base.errors import DriverError
from gputop.collect.assemble import assemble_gpu
from gputop.collect.claims import ClaimReader
from gputop.collect.ledger import read_ledger
from gputop.collect.mps import ClientLists
from gputop.collect.nvml.driver import Driver, start_driver
from gputop.collect.nvml.gpu import GpuReader, Reading
from gputop.collect.proc.bystanders import Bystanders
from gputop.collect.proc.processes import ProcessReader
from gputop.collect.proc.system import SystemReader
from gputop.model import Gpu, Snapshot, now


def blank_snapshot() -> Snapshot:
    return Snapshot(time=now(), host=os.fsencode(os.uname().nodename).decode(errors="replace"))


class Sampler:
    """Starts NVML once, and asks all GPUs at the same time.

    `timeout` is how long anything may stay silent, and `keep_seconds` how old a reading that seldom changes may be.
    Without `bystanders`, no process is looked at but those that the driver lists.
    """

    def __init__(self, timeout: float, *, keep_seconds: float = 0, bystanders: Bystanders | None = None) -> None:
        self._bystanders = bystanders
        self._timeout = timeout
        self._keep_seconds = keep_seconds
        self._has_failed = start_driver().has_failed
        self._readers: list[GpuReader] = []
        self._processes = ProcessReader()
        self._mps_clients = ProcessReader()
        self._client_lists = ClientLists()
        self._claims = ClaimReader()
        self._system = SystemReader()

    def sample(self, wait_seconds: float) -> Snapshot:
        """A snapshot without findings. No step is waited for longer than `wait_seconds`.

        Raises `DriverError` if NVML does not start. The next call tries again.
        """
        driver = self._driver()
        self._readers = self._readers or [
            GpuReader(driver, n, self._timeout, self._keep_seconds) for n in range(driver.gpu_count)
        ]
        for reader in self._readers:
            reader.begin()
        deadline = time.monotonic() + wait_seconds
        gpus = self._with_processes([reader.finish(deadline) for reader in self._readers], wait_seconds)
        bystanders = self._bystanders.find(gpus, time.monotonic() + wait_seconds) if self._bystanders else ()
        snapshot = replace(
            blank_snapshot(),
            driver_version=driver.version,
            cuda_version=driver.cuda_version,
            system=self._system.read(),
            gpus=gpus,
            bystanders=bystanders,
        )
        return self._claims.add(snapshot, read_ledger(), time.monotonic() + wait_seconds)

    def _driver(self) -> Driver:
        start, self._has_failed = start_driver(again=self._has_failed), False
        if not start.wait(start.started + self._timeout):
            raise DriverError("silent", f"NVML did not start within {self._timeout:g} s")
        try:
            return start.result()
        except DriverError:
            self._has_failed = True
            raise

    def _with_processes(self, readings: list[Reading], wait_seconds: float) -> tuple[Gpu, ...]:
        deadline = time.monotonic() + wait_seconds
        facts = self._processes.describe({pid for r in readings for pid in r.listed or ()}, deadline)
        gpus = [assemble_gpu(reading, facts, {}) for reading in readings]
        servers = {
            process.pid: process.settings
            for gpu in gpus
            if gpu.before_volta
            for process in gpu.processes or ()
            if process.mps_role == "server"
        }
        clients = self._client_lists.of(servers, deadline)
        pids = {pid for pids in clients.values() for pid in pids}
        facts |= self._mps_clients.describe(pids, time.monotonic() + wait_seconds)
        return tuple(
            assemble_gpu(reading, facts, clients) if gpu.before_volta and pids else gpu
            for gpu, reading in zip(gpus, readings, strict=True)
        )
