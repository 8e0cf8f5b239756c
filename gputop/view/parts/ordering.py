"""Filtering, sorting and grouping the rows of the process table."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gputop.base.commands import short_command
from gputop.base.text import counted
from gputop.view.draw.ink import UNKNOWN, Line, amount
from gputop.view.parts.process_rows import Row, clients_under_servers, gpu_memory, host_memory, kind, workload

# The heading of a column, and what it is sorted by.
SMALLEST_FIRST: dict[str, Callable[[Row], Any]] = {
    "HOST": lambda row: row.snapshot.host,
    "PID": lambda row: row.process.pid,
    "USER": lambda row: row.process.user,
    "TYPE": lambda row: kind(row.process),
    "WITHIN": lambda row: workload(row.process),
    "FRAMEWORK": lambda row: row.process.framework,
    "COMMAND": lambda row: row.process.command and short_command(row.process.command[:200]).lower(),
}
LARGEST_FIRST: dict[str, Callable[[Row], Any]] = {
    "GPU MEM": lambda row: row.process.gpu_memory_bytes,
    "SM": lambda row: row.process.sm_percent,
    "CPU": lambda row: row.process.cpu_percent,
    "RAM": lambda row: row.process.host_memory_bytes,
    "TIME": lambda row: row.age,
}
GROUPINGS: dict[str, Callable[[Row], tuple[Hashable, str]]] = {
    "gpu": lambda row: (row.snapshot.host, f"GPU {row.gpu.index}"),
    "job": lambda row: (row.snapshot.host, f"job {row.process.launcher_pid or row.process.pid}"),
    "user": lambda row: (None, row.process.user or "unknown user"),
}


class Group(NamedTuple):
    title: str
    rows: list[Row]

    def totals(self) -> dict[str, Line]:
        """By column. A process on several GPUs has its CPU and host memory counted once."""
        on_gpus = [row.process for row in self.rows]
        distinct = {(row.snapshot.host, row.process.key): row.process for row in self.rows}.values()
        gpus = {row.key[:2] for row in self.rows}
        size = f"{counted(len(distinct), 'process', 'processes')} on {counted(len(gpus), 'GPU')}"
        return {
            "GPU MEM": _total((p.gpu_memory_bytes for p in on_gpus), gpu_memory),
            "SM": _total((p.sm_percent for p in on_gpus if p.mps_role != "client" or p.sm_percent), _percent),
            "CPU": _total((p.cpu_percent for p in distinct), _percent),
            "RAM": _total((p.host_memory_bytes for p in distinct), host_memory),
            "COMMAND": [(size, "dim")],
        }


class Order(NamedTuple):
    column: str = "GPU"
    reversed: bool = False
    grouping: str = "none"
    search: str = ""

    @property
    def descends(self) -> bool:
        return (self.column in LARGEST_FIRST) != self.reversed

    def next_grouping(self) -> "Order":
        cycle = ["none", *GROUPINGS, "none"]
        return self._replace(grouping=cycle[cycle.index(self.grouping) + 1])

    def arrange(self, rows: Sequence[Row]) -> list[Row | Group]:
        """A group stands before its rows, at the place of the first of them."""
        words = self.search.casefold().split()
        chosen = self._sorted([row for row in rows if _matches(row, words)] if words else rows)
        if self.grouping not in GROUPINGS:
            return list(self._nested(chosen))
        groups: dict[tuple[Hashable, str], Group] = {}
        for row in chosen:
            name = GROUPINGS[self.grouping](row)
            groups.setdefault(name, Group(name[1], [])).rows.append(row)
        return [entry for group in groups.values() for entry in _with_rows(group, self._nested(group.rows))]

    def _sorted(self, rows: Sequence[Row]) -> list[Row]:
        """The unknown come last, whichever the direction."""
        rows = list(rows[::-1] if self.reversed else rows)  # ties turn round too
        if self.column == "GPU":  # as they come, which keeps each host's GPUs together
            return rows
        value = (SMALLEST_FIRST | LARGEST_FIRST)[self.column]
        known = sorted((row for row in rows if value(row) is not None), key=value, reverse=self.descends)
        return known + [row for row in rows if value(row) is None]

    def _nested(self, rows: Sequence[Row]) -> Iterable[Row]:
        """Sorted by a figure, every row keeps its rank."""
        return clients_under_servers(rows) if self.column == "GPU" else rows


def _with_rows(group: Group, rows: Iterable[Row]) -> Iterator[Row | Group]:
    yield group
    yield from rows


def _matches(row: Row, words: list[str]) -> bool:
    process = row.process
    facts = (process.pid, process.user, process.command or process.name, process.framework, kind(process))
    known = " ".join(map(str, filter(None, (*facts, workload(process))))).casefold()
    return all(word in known for word in words)


def _total(values: Iterable[float | None], show: Callable[[Any], Line]) -> Line:
    """With a `>` if a part of it is unknown."""
    parts = list(values)
    known = [value for value in parts if value is not None]
    return [(">" if len(known) < len(parts) else "", "dim"), *show(sum(known))] if known else UNKNOWN


def _percent(value: float) -> Line:
    return amount(value, "%")
