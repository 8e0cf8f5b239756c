"""Rows of the process table in groups, with their totals. A job is drawn as a tree."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from gputop.base.text import counted
from gputop.model import Job
from gputop.view.draw.columns import Grid
from gputop.view.draw.lines import UNKNOWN, Line, amount
from gputop.view.parts.process_cells import gpu_memory, host_memory
from gputop.view.parts.process_rows import Row

BRANCH, LAST_BRANCH = "├ ", "└ "


class SummaryRow(NamedTuple):
    """A row for a group's totals, a launcher or workers, with its cells by their heading. A group has a title."""

    title: str
    cells: Mapping[str, Line]


TableRow = Row | SummaryRow
Nesting = Callable[[Sequence[Row]], Iterable[Row]]


def line_of(entry: TableRow, grid: Grid[Row]) -> Line:
    if isinstance(entry, SummaryRow):
        return grid.summary([(entry.title, "accent")], entry.cells)
    line = grid.row(entry)
    return [(words, "dim" if style == "plain" else style) for words, style in line] if entry.has_left else line


def grouped(rows: Sequence[Row], grouping: str, nest: Nesting) -> Iterator[TableRow]:
    """Yields the rows in groups, each where its first row stood. `nest` arranges the rows within a group."""
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(_group_of(row, grouping), []).append(row)
    for members in groups.values():
        first = members[0]
        if grouping == "job":
            yield from _tree(first.job, members) if first.job else members
        else:
            title = f"GPU {first.gpu.index}" if grouping == "gpu" else first.process.user or "unknown user"
            yield SummaryRow(title, _totals(members))
            yield from nest(members)


def _group_of(row: Row, grouping: str) -> Hashable:
    if grouping == "user":
        return row.process.user
    if grouping == "gpu":
        return row.snapshot.host, row.gpu.index
    return row.snapshot.host, (row.job.lead if row.job else row.process).key


def _tree(job: Job, rows: Sequence[Row]) -> Iterator[TableRow]:
    """Yields a job's totals, launcher, ranks and workers. A job that is one row needs no heading."""
    processes = {row.process.pid: row.process for row in rows}.values()
    hosts = [process.host for process in processes if process.host and process.host.workers]
    workers_cpu = [host.workers_cpu_percent for host in hosts]
    has_launcher = job.launcher_pid is not None and job.launcher_pid not in job.pids
    if len(rows) == 1 and not has_launcher:
        yield rows[0]
    else:
        cpu = _total([*(process.cpu_percent for process in processes), *workers_cpu], _percent)
        yield SummaryRow(job.lead.label or f"pid {job.lead.pid}", _totals(rows) | {"CPU": cpu})
        if has_launcher:
            name: Line = [
                (job.launcher_name or "its launcher", "plain"),
                (" launcher" if job.launcher_name else "", "dim"),
            ]
            yield SummaryRow("", {"PID": [(str(job.launcher_pid), "plain")], "COMMAND": name})
        ranks = sorted(rows, key=lambda row: job.pids.index(row.process.pid))
        for row in ranks:
            rank = "" if row.process.rank is None else f"rank {row.process.rank} "
            yield replace(row, branch=(LAST_BRANCH if row is ranks[-1] and not hosts else BRANCH) + rank)
    if hosts:
        workers = counted(sum(host.workers or 0 for host in hosts), "worker")
        yield SummaryRow(
            "", {"CPU": _total(workers_cpu, _percent), "COMMAND": [(LAST_BRANCH, "dim"), (workers, "plain")]}
        )


def _totals(rows: Sequence[Row]) -> dict[str, Line]:
    """Adds up the rows. A process on several GPUs has its CPU and host memory counted once."""
    on_gpus = [row.process for row in rows]
    distinct = {(row.snapshot.host, row.process.key): row.process for row in rows}.values()
    gpus = {row.key[:2] for row in rows}
    size = f"{counted(len(distinct), 'process', 'processes')} on {counted(len(gpus), 'GPU')}"
    return {
        "GPU MEM": _total((p.gpu_memory_bytes for p in on_gpus), gpu_memory),
        "SM": _total((p.sm_percent for p in on_gpus if p.mps_role != "client" or p.sm_percent), _percent),
        "CPU": _total((p.cpu_percent for p in distinct), _percent),
        "RAM": _total((p.host_memory_bytes for p in distinct), host_memory),
        "COMMAND": [(size, "dim")],
    }


def _total(values: Iterable[float | None], show: Callable[[Any], Line]) -> Line:
    """Draws a sum, with `>` before it if a part of it is unknown."""
    parts = list(values)
    known = [value for value in parts if value is not None]
    return [(">" if len(known) < len(parts) else "", "dim"), *show(sum(known))] if known else UNKNOWN


def _percent(value: float) -> Line:
    return amount(value, "%")
