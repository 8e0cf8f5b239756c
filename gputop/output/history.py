"""The tables of `gputop jobs` and `gputop usage`, as text and as CSV."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from gputop.base import text
from gputop.base.units import duration_text, energy_text, size_text
from gputop.output.text import Style
from gputop.store.tables import GROUP_KEYS, Row
from gputop.view.draw.charts import FILLED, UNOWNED, bar, gauge
from gputop.view.draw.columns import Column, Grid
from gputop.view.draw.ink import UNKNOWN, Ink, Line, amount

FORMULA_STARTS = ("=", "+", "-", "@")
LEGEND: Line = [
    (FILLED, "good"),
    (" at work  ", "dim"),
    (FILLED, "dim"),
    (" waiting or unknown  ", "dim"),
    (UNOWNED, "warning"),
    (" idle", "dim"),
]


def csv_text(rows: Iterable[Row], keys: Sequence[str]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([keys, *([_cell(row[key]) for key in keys] for row in rows)])
    return output.getvalue().removesuffix("\n")


def _cell(value: Any) -> Any:
    """A spreadsheet would run a name such as `=cmd()`, unless an apostrophe comes first."""
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if isinstance(value, str):
        words = text.printable(value)
        return f"'{words}" if words.lstrip().startswith(FORMULA_STARTS) else words
    return str(value).lower() if isinstance(value, bool) else value


def jobs_text(rows: Sequence[Row], style: Style) -> str:
    several_hosts = len({row["host"] for row in rows}) > 1
    columns = [
        _words("HOST", 1, rows, lambda row: row["host"] if several_hosts else "", 20),
        Column[Row]("PID", 7, 0, lambda row, _: [(str(row["pids"][0]), "plain")], right=True),
        _words("USER", 3, rows, lambda row: row["user"] or "-", 12),
        _words("NAME", 0, rows, lambda row: row["name"] or "-", 18 if style.width < 120 else 32, "strong"),
        _words("GPUS", 8, rows, lambda row: ",".join(map(str, row["gpus"])), 15),
        Column("BEGAN", 12, 2, lambda row, _: [(f"{_moment(row['first_seen']):%b %d %H:%M}", "plain")]),
        Column("RAN", 8, 2, _duration, right=True),
        Column("PEAK", 8, 4, _shown("peak_gpu_memory_bytes", size_text), right=True),
        Column("BUSY", 4, 5, lambda row, _: amount(row["mean_busy_percent"], "%"), right=True),
        Column("", 8, 6, lambda row, cells: gauge(row["mean_busy_percent"], cells), widest=12),
        Column("GPU-H", 6, 9, _shown("gpu_hours", _hours), right=True),
        Column("ENERGY", 9, 11, _shown("energy_joules", energy_text), right=True),
        _words("WHY", 7, rows, lambda row: row["verdict"] or "", 15),
        _words("FINDINGS", 10, rows, lambda row: " ".join(row["findings"]), 32, "warning"),
    ]
    notes: list[Line] = [[], [("+ still runs. `gputop jobs PID` gives a job's report.", "dim")]]
    return style.text(_table(columns, rows, style) + notes * style.is_terminal)


def usage_text(rows: Sequence[Row], by: str, style: Style) -> str:
    most = max(row["gpu_hours"] for row in rows) or 1

    def shares(row: Row, cells: int) -> Line:
        held, idle = row["gpu_hours"], row["idle_gpu_hours"] or 0
        busy = min(row["busy_gpu_hours"] or 0, held - idle)
        parts: list[tuple[float, str, Ink]] = [
            (busy, FILLED, "good"),
            (held - busy - idle, FILLED, "dim"),
            (idle, UNOWNED, "warning"),
        ]
        return bar(((100 * hours / most, letter, ink) for hours, letter, ink in parts), cells)[:-1]

    columns = [
        *(_words(key.upper(), 0, rows, _name_of(key), 32, "strong") for key in GROUP_KEYS[by]),
        Column[Row]("HELD", 8, 1, _shown("gpu_hours", _hours), right=True),
        Column("WORKED", 8, 2, _shown("busy_gpu_hours", _hours), right=True),
        Column("IDLE", 8, 2, _shown("idle_gpu_hours", _hours), right=True),
        Column("ENERGY", 11, 4, _shown("energy_joules", energy_text), right=True),
        Column("", 10, 3, shares, widest=40),
    ]
    total: Line = [(f"{_hours(sum(row['gpu_hours'] for row in rows))} GPU-hours were held in all.  ", "plain")]
    return style.text([*_table(columns, rows, style), [], total + LEGEND * style.is_terminal])


def _table(columns: Sequence[Column[Row]], rows: Sequence[Row], style: Style) -> list[Line]:
    grid = Grid(columns, style.width)
    return [grid.header(), *map(grid.row, rows)]


def _words(
    heading: str, priority: int, rows: Sequence[Row], words: Callable[[Row], str], most: int, ink: Ink = "plain"
) -> Column[Row]:
    """A column with nothing to say is left out."""
    needed = text.telling_width(set(map(words, rows)), most, max(most, 32) if heading == "USER" else most)
    width = needed and max(needed, len(heading))
    return Column(heading, width, priority, lambda row, cells: [(text.clip_middle(words(row), cells), ink)])


def _name_of(key: str) -> Callable[[Row], str]:
    return lambda row: "unknown" if row[key] is None else str(row[key])


def _shown(key: str, show: Callable[[Any], str]) -> Callable[[Row, int], Line]:
    return lambda row, _: UNKNOWN if row[key] is None else [(show(row[key]), "plain")]


def _hours(hours: float) -> str:
    return f"{hours:,.{2 if hours < 10 else 1 if hours < 1000 else 0}f}"


def _moment(iso: str) -> datetime:
    return datetime.fromisoformat(iso).astimezone()


def _duration(row: Row, _: int) -> Line:
    seconds = (datetime.fromisoformat(row["last_seen"]) - datetime.fromisoformat(row["first_seen"])).total_seconds()
    return [(duration_text(seconds), "plain"), ("+" if row["running"] else " ", "good")]
