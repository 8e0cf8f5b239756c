"""The first page: GPUs, the worst findings and the process table."""

from collections.abc import Sequence

from gputop.view import alerts
from gputop.view.board import Board, Hint, Page
from gputop.view.gpu_area import GpuArea
from gputop.view.ink import Line
from gputop.view.layout import Content, plan
from gputop.view.readings import cards_of
from gputop.view.table import Table

MOST_ALERTS = 20


class Overview(Page):
    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._gpus = GpuArea()
        self._table = Table()

    def hints(self) -> Sequence[Hint]:
        return []

    def press(self, key: str) -> bool:
        return self._table.press(key)

    def draw(self, width: int, height: int) -> list[Line]:
        cards, found = cards_of(self.board.observations), alerts.alerts_of(self.board.snapshots)
        if not cards:
            reasons = [line for alert in found[:MOST_ALERTS] for line in ([], *alerts.in_full(alert, width))]
            return [*reasons, [], [("Trying again…" if found else "Starting…", "dim")]]
        self._table.arrange(self.board.snapshots)
        content = Content(
            mig_counts=[len(card.gpu.mig_devices) for card in cards],
            alerts=len(found),
            alert_lines=sum(len(alerts.with_fix(alert, width)) for alert in found[:MOST_ALERTS]),
            rows=len(self._table.entries),
        )
        layout = plan(width, height, content)
        return [
            *self._gpus.draw(cards, layout, width, self.board.observations[0].history.step_seconds),
            *alerts.in_brief(found, width, layout.alerts),
            *self._table.draw(width, layout.table),
        ]
