"""A GPU's readings as short pieces of text, for its row and its panel alike."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.units import GIB, MIB, duration_text, percent_of
from gputop.findings.diagnosis import RULES
from gputop.findings.over_time import idle_holder
from gputop.model import NOT_IN_SOURCE, Finding, Gpu, MigDevice, Process
from gputop.model.availability import CudaDevice, looks_free
from gputop.model.caller import caller_on, is_callers
from gputop.monitor import Observation
from gputop.trends.tracks import GpuTrack
from gputop.view.draw.charts import FILLED, UNOWNED, BarSegment, bar
from gputop.view.draw.lines import JOB_STYLES, SEVERITY_STYLES, UNKNOWN, Line, TextStyle, amount

WARM_CELSIUS = 85
FREE_WIDTH, STATE_WIDTH = 8, 9


class GpuEntry(Struct, frozen=True):
    """A GPU or one of its MIG devices, with the history and findings that are shown beside it."""

    host: str
    gpu: Gpu
    unfiltered: Gpu
    """The same GPU with the processes that a filter hides."""
    track: GpuTrack
    findings: tuple[Finding, ...]
    awaited: frozenset[str]
    """The UUIDs that the host's queue holds back."""
    caller: str
    mig: MigDevice | None = None

    @property
    def device(self) -> CudaDevice:
        return CudaDevice(self.gpu, self.mig)

    def mig_entries(self) -> list["GpuEntry"]:
        return [replace(self, mig=mig) for mig in self.gpu.mig_devices]


def gpu_entries(observations: Sequence[Observation]) -> list[GpuEntry]:
    entries = []
    for observation in observations:
        snapshot, history = observation.snapshot, observation.history
        caller = caller_on(snapshot)
        awaited = frozenset(uuid for waiter in snapshot.waiters if not waiter.suspended for uuid in waiter.uuids)
        for gpu, unfiltered in zip(snapshot.gpus, observation.whole_gpus, strict=True):
            findings = tuple(finding for finding in snapshot.findings if gpu.index in finding.gpus)
            entries.append(GpuEntry(snapshot.host, gpu, unfiltered, history.of_gpu(gpu), findings, awaited, caller))
    return entries


def with_mig_devices(entries: Iterable[GpuEntry]) -> list[GpuEntry]:
    return [each for entry in entries for each in (entry, *entry.mig_entries())]


def of_whole_gpu(cell: Callable[[Gpu], Line]) -> Callable[[GpuEntry, int], Line]:
    """Makes a column's cell that stays empty for a MIG device."""
    return lambda entry, _: [] if entry.mig else cell(entry.gpu)


def coloured_processes(gpu: Gpu, caller: str) -> list[tuple[Process, TextStyle]]:
    """Returns each process with the colour that ties its row of the table to its part of the memory bar.

    It follows from the pid, so that it lasts. Odd and even colours take turns: without colour, only they differ.
    Where there are more processes than colours, the caller's come first and share one, and the others are dim.
    """
    if gpu.processes and len(gpu.processes) > len(JOB_STYLES):
        by_owner: list[tuple[Process, TextStyle]] = [
            (process, "mine" if is_callers(process, caller) else "dim") for process in gpu.processes
        ]
        return sorted(by_owner, key=itemgetter(1), reverse=True)
    coloured: list[tuple[Process, TextStyle]] = []
    unused: list[list[TextStyle]] = [[], []]
    for position, process in enumerate(gpu.processes or ()):
        styles = unused[position % 2] = unused[position % 2] or list(JOB_STYLES[position % 2 :: 2])
        coloured.append((process, styles.pop(process.pid % len(styles))))
    return coloured


def short_name(gpu: Gpu) -> str:
    return (gpu.name or "").removeprefix("NVIDIA ").removeprefix("GeForce ")


def name(entry: GpuEntry) -> Line:
    if entry.mig:
        return [("└ ", "dim"), (f"MIG {entry.mig.profile or entry.mig.index}", "plain")]
    return [(short_name(entry.gpu), "plain")]


def status(entry: GpuEntry) -> Line:
    """Draws the word for the STATE column, which says what matters most."""
    gpu = entry.unfiltered
    if gpu.state != "ok":
        return [(gpu.state, "critical")]
    if gpu.reading_age_seconds >= 1:
        return [(f"{duration_text(gpu.reading_age_seconds)} old", "warning")]
    if entry.mig:
        return _availability(entry)
    for finding in entry.findings:
        if finding.id == idle_holder.id and any(process.sm_percent for process in gpu.processes or ()):
            continue  # another job keeps the GPU itself from being idle
        if finding.severity != "info" and finding.id in RULES and RULES[finding.id].word:
            return [(RULES[finding.id].word, SEVERITY_STYLES[finding.severity])]
    if gpu.mig_devices:
        return [("MIG", "accent")]
    if gpu.processes is None and not looks_free(entry.device):
        words = {"pending": "waiting", NOT_IN_SOURCE: "not free"}
        return [(words.get(gpu.unavailable.get("processes", ""), "unknown"), "dim")]
    if any(process.mps_role for process in gpu.processes or ()):
        return [("MPS", "accent")]
    return _availability(entry)


def _availability(entry: GpuEntry) -> Line:
    device = CudaDevice(entry.unfiltered, entry.mig)
    if device.claims:
        return [("claimed", "accent")]
    if device.readings.free is False or not looks_free(device):
        return [("in use" if device.processes else "not free", "dim")]
    return [("awaited", "accent")] if device.uuid in entry.awaited else [("free", "good")]


def utilization(entry: GpuEntry) -> Line:
    """Draws the UTIL column. Most MIG devices have no such reading, and their cell stays empty."""
    load = entry.device.load_percent
    return [] if entry.mig and load is None else amount(load, "%")


def memory_text(entry: GpuEntry) -> Line:
    used, total = entry.device.readings.memory_used_bytes, entry.device.readings.memory_total_bytes
    if used is None or total is None:
        return UNKNOWN
    return [(f"{used / MIB:.0f}", "plain"), (f"/{total / MIB:.0f} MiB", "dim")]


def memory_in_gibibytes(entry: GpuEntry) -> Line:
    used, total = entry.device.readings.memory_used_bytes, entry.device.readings.memory_total_bytes
    if used is None or total is None:
        return UNKNOWN
    return [(f"{used / GIB:.1f}", "plain"), (f"/{total / GIB:.0f} GiB", "dim")]


def full_width(memory: Line) -> int:
    """Returns how wide a text such as `0/81559 MiB` is when the card is full, so that no figure moves others."""
    total = memory[-1][0]
    return len(total) + len(total.strip("/ MGiB")) + 2 * ("GiB" in total)


def free_memory(entry: GpuEntry) -> Line:
    """Draws the free memory, rounded down. It has a `!` before it if the card is nearly full."""
    if (free := entry.device.readings.memory_free_bytes) is None or (entry.gpu.mig_devices and not entry.mig):
        return UNKNOWN
    gibibytes = f"{free // GIB}" if free >= 100 * GIB else f"{10 * free // GIB / 10:.1f}"
    number, unit = (gibibytes, " GiB") if free >= GIB else (f"{min(free // MIB, 999)}", " MiB")
    return [(f"!{number}", "warning") if entry.device.is_near_full else (number, "plain"), (unit, "dim")]


def memory_bar(entry: GpuEntry, cells: int) -> Line:
    """Draws a segment for each process, one for those that are hidden, and one for what nobody is known to hold."""
    used, total = entry.device.readings.memory_used_bytes, entry.device.readings.memory_total_bytes
    if used is None or not total:
        return []
    sizes: dict[TextStyle, int] = {}
    for process, style in coloured_processes(entry.gpu, entry.caller):
        if process.gpu_memory_bytes and (entry.mig is None or process.mig_uuid == entry.mig.uuid):
            sizes[style] = sizes.get(style, 0) + process.gpu_memory_bytes
    shares: list[BarSegment] = [(100 * size / total, FILLED, style) for style, size in sizes.items()]
    unowned = 0 if entry.mig else percent_of(entry.gpu.memory_unattributed_bytes, total) or 0
    hidden = max(100 * used / total - unowned - sum(share for share, _, _ in shares), 0)
    return bar([*shares, (hidden, FILLED, "dim"), (unowned, UNOWNED, "plain")], cells)


def temperature(gpu: Gpu) -> Line:
    is_warm = (gpu.temperature_celsius or 0) >= WARM_CELSIUS
    return amount(gpu.temperature_celsius, "°C", "warning" if is_warm else "plain")


def power(gpu: Gpu) -> Line:
    return amount(gpu.power_watts, " W" if gpu.power_limit_watts is None else f"/{gpu.power_limit_watts:.0f} W")


def power_width(gpu: Gpu) -> int:
    """Returns how wide the text of a GPU's power can get."""
    return (
        len("1000 W")
        if gpu.power_limit_watts is None
        else len("{0:.0f}/{0:.0f} W".format(max(gpu.power_limit_watts, 100)))
    )
