"""From the options to a report, and the reports that are too short for a file of their own."""

from collections.abc import Callable
from contextlib import suppress

from gputop.collect.nvml.driver import Unavailable
from gputop.smi.arguments import Options
from gputop.smi.failure import NO_DEVICES, Failure, short_version
from gputop.smi.help import help_text
from gputop.smi.monitors import DeviceMonitor, ProcessMonitor
from gputop.smi.queries import GpuQuery, ProcessQuery
from gputop.smi.report import Output, Report, Text
from gputop.smi.session import GpuValues, Needs, Session
from gputop.smi.table import SummaryTable
from gputop.smi.topology import Topology
from gputop.smi.tree import LongForm, Xml
from gputop.smi.values import NOT_AVAILABLE, TEXT


class GpuList(Report):
    needs = Needs.of(["name", "uuid"], migs=True)

    def round(self, number: int) -> str:
        try:
            return super().round(number)
        except Failure as failure:
            raise (Failure(0, "No devices found.") if failure.message == NO_DEVICES else failure) from None

    def lines(self, cards: list[GpuValues], *, is_first: bool) -> list[str]:
        self.note_faults(cards)
        lines, show = [], TEXT.in_tree
        for card in cards:
            gpu = card.values
            named = f"GPU {gpu['index']}: {show(gpu['name'])} (UUID: {show(gpu['uuid'])})"
            lines.append(card.lost_handle if card.fault else named)
            for mig in card.migs:
                lines.append(f"  MIG {show(mig['profile']):<11} Device {mig['index']:>2}: (UUID: {show(mig['uuid'])})")
        return lines


def version(options: Options) -> Text:
    driver, library = Session((), options.timeout).driver, None
    with suppress(Unavailable):
        library = short_version(driver.call("SystemGetNVMLVersion").partition(".")[2])
    versions = {
        "NVIDIA-SMI version": driver.version,
        "NVML version": library,
        "DRIVER version": driver.version,
        "CUDA Version": driver.cuda_version,
    }
    return Text([f"{label:<20}: {number or NOT_AVAILABLE}" for label, number in versions.items()])


REPORTS: dict[str, Callable[[Options], Output]] = {
    "table": SummaryTable,
    "list-gpus": GpuList,
    "version": version,
    "query": lambda options: (Xml if "--xml-format" in options.given else LongForm)(options),
    "query-gpu": GpuQuery,
    "query-compute-apps": ProcessQuery,
    "dmon": DeviceMonitor,
    "pmon": ProcessMonitor,
    "topo": Topology,
}


def open_report(options: Options) -> Output:
    return REPORTS.get(options.command, help_text)(options)
