"""The process table: its order, its selection and the part of it that is in sight."""

from collections.abc import Sequence

from gputop.model import Snapshot
from gputop.view.board import moved, scrolled
from gputop.view.ink import Line, fit, inked, spread
from gputop.view.process_rows import Row, RowKey, clients_under_servers, process_grid, rows_of


class Table:
    def __init__(self) -> None:
        self.entries: list[Row] = []
        self._selected: RowKey | None = None
        self._position = 0
        self._top = 0
        self._height = 1

    def arrange(self, snapshots: Sequence[Snapshot]) -> None:
        self.entries = list(clients_under_servers(rows_of(snapshots)))
        keys = [row.key for row in self.entries]
        self._select(keys.index(self._selected) if self._selected in keys else self._position)

    def press(self, key: str) -> bool:
        if (position := moved(key, self._position, len(self.entries), self._height)) is not None:
            self._select(position)
        return position is not None

    def draw(self, width: int, height: int) -> list[Line]:
        grid, self._height = process_grid(self.entries, width), max(height - 1, 1)
        top = self._top = scrolled(self._top, self._position, self._position, self._height, len(self.entries))
        lines = [grid.row(row) for row in self.entries[top : top + self._height]]
        if not lines:
            return [[("No processes.", "dim")]]
        lines[self._position - top] = inked(fit(lines[self._position - top], width), "selected")
        header = spread(grid.header(), [(f" {top + 1}-{top + len(lines)} of {len(self.entries)}", "dim")], width)
        return [header, *lines][-height:]

    def _select(self, position: int) -> None:
        self._position = max(min(position, len(self.entries) - 1), 0)
        self._selected = self.entries[self._position].key if self.entries else None
