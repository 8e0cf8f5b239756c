"""Tables that drop whole columns, the least important first, to fit a width."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import dropwhile
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gputop.view.draw.lines import Line, Span, TextStyle, fit, gap

Item = TypeVar("Item")


class Column(Struct, Generic[Item], frozen=True):
    """A column of a table. `cell` draws an item at the column's width, which may grow to `widest`.

    A column of priority 0 is the last to be dropped, and one of width 0 is never shown.
    """

    heading: str
    width: int
    priority: int
    cell: Callable[[Item, int], Line]
    right: bool = False
    widest: int = 0


class Grid(Generic[Item]):
    """The columns that fit into a width, from which it draws a header and rows."""

    def __init__(self, columns: Sequence[Column[Item]], cells: int) -> None:
        kept = [column for column in columns if column.width]
        while len(kept) > 1 and _span(kept, 1) > cells:
            kept.remove(max(reversed(kept), key=lambda column: column.priority))
        self.between = 2 if _span(kept, 3) <= cells else 1
        spare = cells - _span(kept, self.between)
        growing = sorted((column for column in kept if column.widest), key=lambda column: column.widest)
        for served, column in enumerate(growing):
            extra = max(min(spare // (len(growing) - served), column.widest - column.width), 0)
            kept[kept.index(column)] = replace(column, width=column.width + extra)
            spare -= extra
        self.columns = kept

    def header(self, marked: str = "", mark: str = "") -> Line:
        """Draws the headings. The one that is `marked` stands out, and carries `mark`."""

        def heading(column: Column[Item]) -> Line:
            style: TextStyle = "strong" if column.heading == marked else "dim"
            return [(column.heading + (mark if column.heading == marked else ""), style)]

        return self._line([heading(column) for column in self.columns])

    def row(self, item: Item) -> Line:
        return self._line([column.cell(item, column.width) for column in self.columns])

    def summary(self, title: Line, cells: Mapping[str, Line]) -> Line:
        """Draws a row from cells by their heading. The title covers the columns before the first of them."""
        rest = list(dropwhile(lambda column: column.heading not in cells, self.columns))
        line = fit(title, _span(self.columns[: len(self.columns) - len(rest)], self.between))
        for column in rest:
            line = [*line, gap(self.between), *fit(cells.get(column.heading, []), column.width, right=column.right)]
        return line

    def heading_at(self, x: int) -> str | None:
        for column in self.columns:
            x -= column.width + self.between
            if x < 0:
                return column.heading
        return None

    def _line(self, cells: list[Line]) -> Line:
        line: Line = []
        for column, cell in zip(self.columns, cells, strict=True):
            line += _fitted(column.width, column.right, self.between, *cell)
        return line[:-1]


@lru_cache(maxsize=1024)
def _fitted(cells: int, right: bool, between: int, *spans: Span) -> Line:
    """Returns a cell at its width, with the gap after it. Most cells are what they were a second ago."""
    return [*fit(list(spans), cells, right=right), gap(between)]


def _span(columns: Sequence[Column[Item]], between: int) -> int:
    return sum(column.width + between for column in columns) - between
