"""`dmon` and `pmon`: a line for each GPU or process, each round."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import asdict

from gputop.base.text import printable
from gputop.collect.nvml.counters import SHORTEST_SPAN_SECONDS, Counters
from gputop.collect.nvml.listing import newest_samples
from gputop.collect.nvml.readers import READERS, Reader, plain
from gputop.smi.arguments import Options
from gputop.smi.failure import INVALID_ARGUMENT, Failure, quoted
from gputop.smi.fields import BY_NAME
from gputop.smi.listings import BAR1, processes
from gputop.smi.releases import ALL, Drivers, before, since
from gputop.smi.report import Report
from gputop.smi.session import GpuValues, Needs, Values, needs_of
from gputop.smi.values import COUNT, KILOBYTES_PER_SECOND, MEBIBYTES, NUMBER, PERCENT, Missing, Notation, mebibytes

STAMPS = {"D": ("Date", "YYYYMMDD", "%Y%m%d"), "T": ("Time", "HH:MM:SS", "%H:%M:%S")}
NARROW_DRIVERS = before(525)  # their columns are 5 wide and not 6, and no blank ends a line


class MonitorColumn(NamedTuple):
    """One column of `dmon` or `pmon`. `notation` gives the bounds of a reading that is no field."""

    heading: str
    unit: str
    key: str | int
    number: Callable[[Any], int] = int
    notation: Notation = COUNT
    drivers: Drivers = ALL
    width: int = 6

    def cell(self, values: Values) -> str:
        value = values.get(self.key, Missing())
        value = value if self.key in BY_NAME else self.notation.checked(value)
        return "-" if isinstance(value, Missing) else str(self.number(value))


def _shares(drivers: Drivers, **keys: str) -> list[MonitorColumn]:
    return [MonitorColumn(heading, "%", key, int, PERCENT, drivers) for heading, key in keys.items()]


SLOWDOWN_TOTALS = {"pviol": plain("ViolationStatus", 0), "tviol": plain("ViolationStatus", 1)}
OTHER_READERS: Needs = {
    **SLOWDOWN_TOTALS,
    "bar1": BAR1["bar1.used"],
    "replays": plain("PcieReplayCounter"),
    "rxpci": READERS["pcie_received_bytes_per_second"],
    "txpci": READERS["pcie_sent_bytes_per_second"],
}
DEVICE_GROUPS = {
    "p": [
        MonitorColumn("pwr", "W", "power.draw"),
        MonitorColumn("gtemp", "C", "temperature.gpu"),
        MonitorColumn("mtemp", "C", "temperature.memory"),
    ],
    "u": [
        *_shares(ALL, sm="utilization.gpu", mem="utilization.memory"),
        *_shares(ALL, enc="utilization.encoder", dec="utilization.decoder"),
        *_shares(since(535), jpg="utilization.jpeg", ofa="utilization.ofa"),
    ],
    "c": [MonitorColumn("mclk", "MHz", "clocks.current.memory"), MonitorColumn("pclk", "MHz", "clocks.current.sm")],
    "v": [
        MonitorColumn("pviol", "%", "pviol"),
        MonitorColumn("tviol", "bool", "tviol", lambda percent: int(percent > 0)),
    ],
    "m": [
        MonitorColumn("fb", "MB", "memory.used", mebibytes),
        MonitorColumn("bar1", "MB", "bar1", mebibytes, MEBIBYTES),
        MonitorColumn("ccpm", "MB", "protected_memory.used", mebibytes, drivers=since(535)),
    ],
    "e": [
        MonitorColumn("sbecc", "errs", "ecc.errors.corrected.volatile.total"),
        MonitorColumn("dbecc", "errs", "ecc.errors.uncorrected.volatile.total"),
        MonitorColumn("pci", "errs", "replays", int, NUMBER),
    ],
    "t": [MonitorColumn(key, "MB/s", key, lambda rate: rate >> 20, KILOBYTES_PER_SECOND) for key in ("rxpci", "txpci")],
}
PROCESS_GROUPS = {
    "u": [
        *_shares(ALL, sm="sm_percent", mem="memory_bus_percent", enc="encoder_percent", dec="decoder_percent"),
        *_shares(since(550), jpg="", ofa=""),
    ],
    "m": [
        MonitorColumn("fb", "MB", "used_gpu_memory", mebibytes),
        MonitorColumn("ccpm", "MB", "protected", drivers=since(535)),
    ],
}

# The headings of the performance counters, by NVML's numbers.
GPM_SHARES = {
    1: "gract", 2: "smutil", 3: "smocc", 4: "intutil", 5: "mmaact", 6: "dfmat", 7: "hmmat", 8: "dmmat", 9: "immat",
    10: "dram", 11: "fp64", 12: "fp32", 13: "fp16",
    **{30 + n: f"nvdec{n}" for n in range(8)},
    **{40 + n: f"nvjpg{n}" for n in range(8)},
    **{50 + n: f"nvofa{n}" for n in range(2)},
    **{166 + n: f"nvenc{n}" for n in range(4)},
}  # fmt: skip
GPM_RATES = {
    20: "pcitx", 21: "pcirx", 60: "nvlrx", 61: "nvltx",
    **{62 + 2 * n: f"nvl{n}rx" for n in range(18)},
    **{63 + 2 * n: f"nvl{n}tx" for n in range(18)},
    100: "c2ctx", 101: "c2crx", 102: "c2cdtx", 103: "c2cdrx",
}  # fmt: skip
GPM_COLUMNS = {
    **{
        str(id): MonitorColumn(name, "GPM:%", id, lambda share: min(int(share), 100)) for id, name in GPM_SHARES.items()
    },
    **{str(id): MonitorColumn(name, "GPM:MiB/s", id) for id, name in GPM_RATES.items()},
}


class LineMonitor(Report):
    """What `dmon` and `pmon` share: the choice of columns, and their layout."""

    def __init__(self, options: Options, groups: Mapping[str, Sequence[MonitorColumn]], default: str) -> None:
        super().__init__(options)
        letters, stamps = options.given.get("--select", default), options.given.get("--options", "")
        if not letters or set(letters) - groups.keys() or set(stamps) - STAMPS.keys():
            raise Failure(INVALID_ARGUMENT, f"-s takes letters of {''.join(groups)}, and -o takes D, T or DT.")
        self.chosen = [column for letter in dict.fromkeys(letters) for column in groups[letter]]
        self._stamps = [stamp for letter, stamp in STAMPS.items() if letter in stamps]

    @cached_property
    def is_narrow(self) -> bool:
        return self.session.release in NARROW_DRIVERS

    @cached_property
    def columns(self) -> list[MonitorColumn]:
        """The chosen columns that this driver has."""
        return [column for column in self.chosen if self.session.release in column.drivers]

    def headings(self, leads: tuple[str, str] = ("", ""), ends: tuple[str, str] = ("", "")) -> list[str]:
        lines = []
        for row, first in enumerate(("gpu", "Idx")):
            stamps = "".join(f" {stamp[row]:<11}" for stamp in self._stamps)
            cells = self._aligned([str(column[row]) for column in self.columns])
            lines.append("#" + f"{stamps}{first:>5}{leads[row]}{cells}{ends[row]}"[1:])
        return lines

    def line(self, gpu: GpuValues, values: Values, lead: str = "", end: str = "") -> str:
        stamps = "".join(f" {time.strftime(form):<11}" for _, _, form in self._stamps)
        cells = self._aligned([column.cell(values) for column in self.columns])
        return f"{stamps}{gpu.index:>5}{lead}{cells}{end}"

    def _aligned(self, cells: Sequence[str]) -> str:
        less, end = (1, "") if self.is_narrow else (0, " ")
        widths = (column.width - less for column in self.columns)
        return "".join(f" {cell:>{width}}" for cell, width in zip(cells, widths, strict=True)) + end


class DeviceMonitor(LineMonitor):
    """The report of `dmon`."""

    def __init__(self, options: Options) -> None:
        super().__init__(options, DEVICE_GROUPS, "puc")
        self._format = set(options.items("--format"))
        if self._format - {"csv", "nounit", "noheader"}:
            raise Failure(INVALID_ARGUMENT, "--format takes csv, nounit and noheader here.")
        keys = [column.key for column in self.chosen]
        self._needs = needs_of(str(key) for key in keys if key in BY_NAME)
        self._needs |= {key: OTHER_READERS[key] for key in keys if key in OTHER_READERS}
        if metrics := _gpm_columns(options):
            self.chosen += metrics
            counters: dict[bytes, Counters] = defaultdict(lambda: Counters([int(column.key) for column in metrics]))
            self._needs["metrics"] = lambda device: counters[bytes(device.handle)].read(device)
        self._before: dict[int, Values] = {}

    def needs(self) -> Needs:
        return self._needs

    def round(self, number: int) -> str:
        if number == 0:
            self._take_baseline()
        return super().round(number)

    def _take_baseline(self) -> None:
        """Takes an early reading, so that the first line has the figures that are differences too."""
        if needs := {key: reader for key, reader in self._needs.items() if key in (*SLOWDOWN_TOTALS, "metrics")}:
            self._before = {gpu.index: gpu.values for gpu in self.session.read(needs, self.indices)}
            time.sleep(SHORTEST_SPAN_SECONDS)

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        lines = [self.line(gpu, gpu.values | self._differences(gpu)) for gpu in gpus]
        self._before = {gpu.index: gpu.values for gpu in gpus}
        if is_first and "noheader" not in self._format:
            lines = self.headings()[: 1 if "nounit" in self._format else 2] + lines
        return [_with_commas(line) for line in lines] if "csv" in self._format else lines

    def _differences(self, gpu: GpuValues) -> Values:
        earlier = self._before.get(gpu.index, {})
        shares = {
            key: _slowed_percent(earlier.get(key), gpu.values[key]) for key in SLOWDOWN_TOTALS if key in gpu.values
        }
        metrics = gpu.values.get("metrics")
        return shares | (metrics if isinstance(metrics, dict) else {})


def _gpm_columns(options: Options) -> list[MonitorColumn]:
    if (level := options.given.get("--gpm-options", "d")) != "d":
        raise Failure.not_built(f"dmon --gpm-options {quoted(level)}")
    ids = dict.fromkeys(options.items("--gpm-metrics"))
    if unknown := [id for id in ids if id not in GPM_COLUMNS]:
        raise Failure(INVALID_ARGUMENT, f"--gpm-metrics has no metric {quoted(unknown[0])!r}. -h lists the numbers.")
    return [GPM_COLUMNS[id]._replace(width=9 if place else 10) for place, id in enumerate(ids)]


def _slowed_percent(then: Any, now: Any) -> float | Missing:
    """The share of time that a GPU was slowed. The driver counts nanoseconds slowed in microseconds passed."""
    if then is None or isinstance(then, Missing) or isinstance(now, Missing) or now.referenceTime <= then.referenceTime:
        return Missing()
    return float(min((now.violationTime - then.violationTime) / (now.referenceTime - then.referenceTime) / 10, 100))


def _with_commas(line: str) -> str:
    return ", ".join(line.replace("# ", "#", 1).split())


class ProcessMonitor(LineMonitor):
    """The report of `pmon`."""

    def __init__(self, options: Options) -> None:
        super().__init__(options, PROCESS_GROUPS, "u")

    def needs(self) -> Needs:
        needs: dict[str, Reader] = {}
        if PROCESS_GROUPS["u"][0] in self.columns:
            start = time.time() - self.options.loop_seconds
            needs["samples"] = lambda device: newest_samples(device, start)
        if PROCESS_GROUPS["m"][1] in self.columns:
            needs |= needs_of(["protected_memory.used"])
        return needs | {"processes": processes}

    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]:
        rows = [line for gpu in gpus for line in self._rows(gpu)]
        if not is_first:
            return rows
        lead, end = (" {:>10} {:>5}", "   {}") if self.is_narrow else (" {:>11} {:>6}", "   {} ")
        leads = lead.format("pid", "type"), lead.format("#", "C/G")
        return self.headings(leads, (end.format("command"), end.format("name"))) + rows

    def _rows(self, gpu: GpuValues) -> Iterator[str]:
        samples, listed = gpu.values.get("samples"), gpu.values["processes"]
        if isinstance(listed, Missing) or not listed:
            yield self._row(gpu, {}, "-", "-", "-")
            return
        # A process's protected memory is not read, but it has none if the GPU has none in use.
        protected = {"protected": 0} if gpu.values.get("protected_memory.used") == 0 else {}
        for process in listed:
            sample = samples.get(process["pid"]) if isinstance(samples, dict) else None
            shares = {key: share for key, share in asdict(sample).items() if share} if sample else {}
            name = "-" if isinstance(process["process_name"], Missing) else process["process_name"].rpartition("/")[2]
            yield self._row(gpu, shares | protected | process, process["pid"], process["type"], name)

    def _row(self, gpu: GpuValues, values: Values, pid: object, kind: str, name: str) -> str:
        return self.line(gpu, values, f" {pid:>10} {kind:>5}", f"   {printable(name[:15]):<15}")
