"""`dmon` and `pmon`: a line for each GPU or process, each round."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gputop.base.text import printable
from gputop.collect.nvml.listing import newest_samples
from gputop.collect.nvml.rare_readers import plain
from gputop.smi.arguments import Options
from gputop.smi.failure import INVALID_ARGUMENT, Failure
from gputop.smi.fields import BY_NAME
from gputop.smi.report import Report
from gputop.smi.session import GpuValues, Needs, Values
from gputop.smi.values import Missing, mebibytes

STAMPS = {"D": ("Date", "YYYYMMDD", "%Y%m%d"), "T": ("Time", "HH:MM:SS", "%H:%M:%S")}
SLOWDOWN_POLICIES = {"pviol": 0, "tviol": 1}


class MonitorColumn(NamedTuple):
    heading: str
    unit: str
    key: str
    number: Callable[[Any], int] = int


def _shares(**keys: str) -> list[MonitorColumn]:
    return [MonitorColumn(heading, "%", key) for heading, key in keys.items()]


DEVICE_GROUPS = {
    "p": [
        MonitorColumn("pwr", "W", "power.draw"),
        MonitorColumn("gtemp", "C", "temperature.gpu"),
        MonitorColumn("mtemp", "C", "temperature.memory"),
    ],
    "u": _shares(
        sm="utilization.gpu",
        mem="utilization.memory",
        enc="utilization.encoder",
        dec="utilization.decoder",
        jpg="utilization.jpeg",
        ofa="utilization.ofa",
    ),
    "c": [MonitorColumn("mclk", "MHz", "clocks.current.memory"), MonitorColumn("pclk", "MHz", "clocks.current.sm")],
    "v": [
        MonitorColumn("pviol", "%", "pviol"),
        MonitorColumn("tviol", "bool", "tviol", lambda percent: int(percent > 0)),
    ],
    "m": [
        MonitorColumn("fb", "MB", "memory.used", mebibytes),
        MonitorColumn("bar1", "MB", "bar1_memory_usage/used", mebibytes),
        MonitorColumn("ccpm", "MB", "protected_memory.used", mebibytes),
    ],
    "e": [
        MonitorColumn("sbecc", "errs", "ecc.errors.corrected.volatile.total"),
        MonitorColumn("dbecc", "errs", "ecc.errors.uncorrected.volatile.total"),
        MonitorColumn("pci", "errs", "pci/replay_counter"),
    ],
    "t": [MonitorColumn(name, "MB/s", f"pci/{name[:2]}_util", lambda rate: rate >> 20) for name in ("rxpci", "txpci")],
}
PROCESS_GROUPS = {
    "u": _shares(
        sm="sm_percent", mem="memory_bus_percent", enc="encoder_percent", dec="decoder_percent", jpg="", ofa=""
    ),
    "m": [MonitorColumn("fb", "MB", "used_gpu_memory", mebibytes), MonitorColumn("ccpm", "MB", "")],
}


class LineMonitor(Report):
    def __init__(self, options: Options, groups: Mapping[str, Sequence[MonitorColumn]], default: str) -> None:
        super().__init__(options)
        letters, stamps = options.given.get("--select", default), options.given.get("--options", "")
        if not letters or set(letters) - groups.keys() or set(stamps) - STAMPS.keys():
            raise Failure(INVALID_ARGUMENT, f"-s takes letters of {''.join(groups)}, and -o takes D, T or DT.")
        self.columns = [column for letter in dict.fromkeys(letters) for column in groups[letter]]
        self._stamps = [stamp for letter, stamp in STAMPS.items() if letter in stamps]

    def headings(self, before: tuple[str, str] = ("", ""), after: tuple[str, str] = ("", "")) -> list[str]:
        lines = []
        for row, first in enumerate(("gpu", "Idx")):
            stamps = "".join(f" {stamp[row]:<11}" for stamp in self._stamps)
            cells = "".join(f"{column[row]:>6} " for column in self.columns)
            lines.append("#" + f"{stamps}{first:>5} {before[row]}{cells}{after[row]}"[1:])
        return lines

    def line(self, gpu: GpuValues, values: Values, before: str = "", after: str = "") -> str:
        stamps = "".join(f" {time.strftime(form):<11}" for _, _, form in self._stamps)
        cells = "".join(f"{_cell(column, values.get(column.key, Missing())):>6} " for column in self.columns)
        return f"{stamps}{gpu.values['index']:>5} {before}{cells}{after}"


def _cell(column: MonitorColumn, value: Any) -> str:
    return "-" if isinstance(value, Missing) else str(column.number(value))


class DeviceMonitor(LineMonitor):
    def __init__(self, options: Options) -> None:
        super().__init__(options, DEVICE_GROUPS, "puc")
        keys = [column.key for column in self.columns]
        totals = {key: plain("ViolationStatus", SLOWDOWN_POLICIES[key]) for key in keys if key not in BY_NAME}
        self.needs = Needs({**Needs.of(key for key in keys if key in BY_NAME).readers, **totals})
        self._before: dict[int, Values] = {}

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        rows = [self.line(gpu, gpu.values | dict(self._slowed_shares(gpu.values))) for gpu in gpus]
        self._before = {gpu.values["index"]: gpu.values for gpu in gpus}
        return self.headings() + rows if is_first else rows

    def _slowed_shares(self, values: Values) -> Iterator[tuple[str, Any]]:
        """The driver gives running totals, of nanoseconds slowed in microseconds passed."""
        for key in SLOWDOWN_POLICIES.keys() & values.keys():
            now, then = values[key], self._before.get(values["index"], {}).get(key, Missing())
            if isinstance(now, Missing) or isinstance(then, Missing) or now.referenceTime <= then.referenceTime:
                yield key, Missing()
            else:
                yield (
                    key,
                    min((now.violationTime - then.violationTime) / (now.referenceTime - then.referenceTime) / 10, 100),
                )


class ProcessMonitor(LineMonitor):
    def __init__(self, options: Options) -> None:
        super().__init__(options, PROCESS_GROUPS, "u")
        samples = {"samples": lambda device: newest_samples(device, time.time() - options.loop_seconds)}
        self.needs = Needs(samples if PROCESS_GROUPS["u"][0] in self.columns else {}, processes=True)

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        before = f"{'pid':>11} {'type':>6} ", f"{'#':>11} {'C/G':>6} "
        rows = [line for gpu in gpus for line in self._rows(gpu)]
        return self.headings(before, ("   command ", "   name ")) + rows if is_first else rows

    def _rows(self, gpu: GpuValues) -> Iterator[str]:
        samples = gpu.values.get("samples")
        for process in [] if isinstance(gpu.processes, Missing) else gpu.processes:
            sample = samples.get(process["pid"]) if isinstance(samples, dict) else None
            shares = {key: share for key, share in sample._asdict().items() if share} if sample else {}
            name = "-" if isinstance(process["process_name"], Missing) else process["process_name"].rpartition("/")[2]
            yield self._row(gpu, shares | process, process["pid"], process["type"], name)
        if isinstance(gpu.processes, Missing) or not gpu.processes:
            yield self._row(gpu, {}, "-", "-", "-")

    def _row(self, gpu: GpuValues, values: Values, pid: object, kind: str, name: str) -> str:
        return self.line(gpu, values, f"{pid:>10} {kind:>5} ", f"   {printable(name[:15]):<15}")
