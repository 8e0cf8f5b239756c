"""One GPU in a frame, with gauges and history."""

from gputop.base.units import duration_text, percent_of
from gputop.model import Activity
from gputop.trends.traces import Trace
from gputop.view.draw.charts import SCALE_WIDTH, gauge, is_empty, scaled_chart
from gputop.view.draw.lines import UNKNOWN, Line, TextStyle, amount, fit, gap, joined, restyled, spread, width
from gputop.view.parts import readings
from gputop.view.parts.readings import GpuEntry

FRAME_LINES = 3  # the top, the gauges and the bottom
BETWEEN = 2
LEAST_MEMORY_WIDTH = 32


def gpu_panel(
    entry: GpuEntry,
    cells: int,
    height: int,
    *,
    step_seconds: float,
    heat: bool = False,
    selected: bool = False,
    with_host: bool = False,
) -> list[Line]:
    """Draws a GPU's panel. With `heat`, it shows power and temperature in place of utilization and memory."""
    gpu, inner = entry.gpu, cells - 4
    left = min((inner - BETWEEN) // 2, inner - BETWEEN - LEAST_MEMORY_WIDTH)
    right = inner - BETWEEN - left
    body = [_gauges(entry, left, right, heat)]
    if gpu.mig_devices:
        body += [_mig_line(part, left, right) for part in entry.mig_entries()]
    else:
        track = entry.track
        first, second = (track.power, track.temperature) if heat else (track.utilization, track.memory)
        charts = (
            _history(first, left, height - FRAME_LINES, "load"),
            _history(second[SCALE_WIDTH - left :], right, height - FRAME_LINES, "fill"),
        )
        body += [[*one, gap(BETWEEN), *other] for one, other in zip(*charts, strict=True)]
    body += [[gap(inner)]] * (height - 2 - len(body))
    if gpu.reading_age_seconds >= 1 or gpu.state != "ok":
        body = [restyled(line, "dim") for line in body]

    edge: TextStyle = "accent" if selected else "dim"
    name = f"{entry.host if with_host else ''} {gpu.index} {readings.short_name(gpu)}".strip()
    title: Line = [(name, "selected" if selected else "strong")]
    span: Line = [] if gpu.mig_devices else [(f"last {duration_text((left - SCALE_WIDTH) * step_seconds)}", "dim")]
    return [
        _edge("╭╮", joined([title, readings.status(entry)]), _vitals(entry), cells, edge),
        *([("│ ", edge), *line, (" │", edge)] for line in body),
        _edge("╰╯", span, [*_activity(entry), *_clocks(entry)], cells, edge),
    ]


def _history(trace: Trace, cells: int, height: int, style: TextStyle) -> list[Line]:
    return [[gap(cells)]] * height if is_empty(trace) else scaled_chart(trace, "100", cells, height, style)


def _edge(corners: str, left: Line, right: list[Line], cells: int, style: TextStyle) -> Line:
    start: Line = [(f"{corners[0]}─ ", style), *left, gap(1)] if left else [(corners[0], style)]
    shown = joined(right, cells - width(start) - 5)
    end: Line = [gap(1), *shown, (f" ─{corners[1]}", style)] if shown else [(corners[1], style)]
    return spread(start, end, cells, ("─", style))


def _free(entry: GpuEntry) -> Line:
    free = readings.free_memory(entry)
    return [] if free is UNKNOWN else [*fit(free, readings.FREE_WIDTH, right=True), (" free", "dim")]


def _vitals(entry: GpuEntry) -> list[Line]:
    gpu, power = entry.gpu, readings.power(entry.gpu)
    return [
        _free(entry),
        [] if gpu.temperature_celsius is None else readings.temperature(gpu),
        [] if gpu.power_watts is None else fit(power, max(width(power), 9), right=True),
        [] if gpu.fan_percent is None else [("fan ", "dim"), *amount(gpu.fan_percent, "%")],
    ]


def _activity(entry: GpuEntry) -> list[Line]:
    activity = entry.gpu.activity or Activity()
    shares = {"SMs": activity.sm_percent, "tensor": activity.tensor_percent, "DRAM": activity.dram_percent}
    return [[(f"{name} {share:3.0f}%", "dim")] for name, share in shares.items() if share is not None]


def _clocks(entry: GpuEntry) -> list[Line]:
    clocks = {"SM": entry.gpu.sm_clock_mhz, "memory": entry.gpu.memory_clock_mhz}
    known: list[Line] = [[(f"{name} {mhz} MHz", "dim")] for name, mhz in clocks.items() if mhz is not None]
    return [*known, [(entry.gpu.performance_state, "dim")] if entry.gpu.performance_state else []]


def _gauges(entry: GpuEntry, left: int, right: int, heat: bool) -> Line:
    gpu = entry.gpu
    if heat:
        share = percent_of(gpu.power_watts, gpu.power_limit_watts)
        first = _gauge("PWR", gauge(share, left - 9), amount(share, "%"), left)
        second = _gauge("TMP", gauge(gpu.temperature_celsius, right - 10, "accent"), readings.temperature(gpu), right)
    else:
        first = _gauge("GPU", gauge(gpu.load_percent, left - 9), amount(gpu.load_percent, "%"), left)
        second = _memory_gauge(entry, right)
    return [*first, gap(BETWEEN), *second]


def _gauge(label: str, bar: Line, value: Line, cells: int) -> Line:
    return spread([(f"{label} ", "dim"), *bar], value, cells)


def _memory_gauge(entry: GpuEntry, cells: int) -> Line:
    room = max(readings.full_width(readings.memory_text(entry)), 15)
    return _gauge("MEM", readings.memory_bar(entry, max(cells - room - 5, 1)), readings.memory_text(entry), cells)


def _mig_line(entry: GpuEntry, left: int, right: int) -> Line:
    state = joined([readings.utilization(entry), readings.status(entry), _free(entry)])
    return [
        *spread(readings.name(entry), state if width(state) < left - 10 else _free(entry), left),
        gap(BETWEEN),
        *_memory_gauge(entry, right),
    ]
