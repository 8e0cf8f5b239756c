"""From the options to a report, and the reports that are too short for a file of their own."""

from collections.abc import Callable
from contextlib import suppress

from gputop.collect.nvml import Unavailable
from gputop.smi.arguments import Options
from gputop.smi.failure import GPU_LOST, NO_DEVICES, Failure, short_version
from gputop.smi.help import Help
from gputop.smi.monitors import DeviceMonitor, ProcessMonitor
from gputop.smi.queries import GpuQuery, ProcessQuery
from gputop.smi.report import Report
from gputop.smi.session import Card, Wish
from gputop.smi.table import Table
from gputop.smi.topology import Topology
from gputop.smi.tree import LongForm, Xml
from gputop.smi.values import NOT_AVAILABLE, TEXT


class GpuList(Report):
    wish = Wish.of(["name", "uuid"], migs=True)

    def round(self, number: int) -> str:
        try:
            return super().round(number)
        except Failure as failure:
            raise (Failure(0, "No devices found.") if failure.message == NO_DEVICES else failure) from None

    def lines(self, cards: list[Card], *, is_first: bool) -> list[str]:
        lines, show = [], TEXT.in_tree
        for gpu, migs, _, fault in cards:
            if fault:
                self.status = GPU_LOST
                lines.append(f"Unable to determine the device handle for GPU{gpu['index']}: {fault.text}")
            else:
                lines.append(f"GPU {gpu['index']}: {show(gpu['name'])} (UUID: {show(gpu['uuid'])})")
            lines += [f"  MIG {show(m['profile']):<11} Device {m['index']:>2}: (UUID: {show(m['uuid'])})" for m in migs]
        return lines


class Version(Report):
    def round(self, number: int) -> str:
        return "".join(f"{line}\n" for line in self.lines([], is_first=True))

    def lines(self, cards: list[Card], *, is_first: bool) -> list[str]:
        driver, library = self.session.driver, None
        with suppress(Unavailable):
            library = short_version(driver.call("SystemGetNVMLVersion").partition(".")[2])
        versions = {
            "NVIDIA-SMI version": driver.version,
            "NVML version": library,
            "DRIVER version": driver.version,
            "CUDA Version": driver.cuda_version,
        }
        return [f"{label:<20}: {version or NOT_AVAILABLE}" for label, version in versions.items()]


REPORTS: dict[str, Callable[[Options], Report]] = {
    "table": Table,
    "list-gpus": GpuList,
    "version": Version,
    "query": lambda options: (Xml if "--xml-format" in options.given else LongForm)(options),
    "query-gpu": GpuQuery,
    "query-compute-apps": ProcessQuery,
    "dmon": DeviceMonitor,
    "pmon": ProcessMonitor,
    "topo": Topology,
}


def open_report(options: Options) -> Report:
    return REPORTS.get(options.command, Help)(options)
