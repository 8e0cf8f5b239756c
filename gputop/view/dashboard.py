"""The whole dashboard: observations and keys go in, and lines come out."""

from collections.abc import Sequence

from gputop.monitor import Observation
from gputop.view.board import Board
from gputop.view.frame import key_bar, status_line
from gputop.view.ink import Line, fit
from gputop.view.overview import Overview


class Dashboard:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.wants_to_quit = False
        board.open(Overview(board))

    def update(self, observations: Sequence[Observation]) -> None:
        self.board.observations = observations

    def press(self, key: str) -> None:
        if not self.board.pages[-1].press(key):
            self.wants_to_quit = key == "q"

    def draw(self, width: int, height: int) -> list[Line]:
        """Exactly so many lines, each exactly so wide."""
        page = self.board.pages[-1]
        room = max(height - 2, 0)
        body = page.draw(width, room)[:room]
        keys = self.board.notice or key_bar(page.hints(), [("q", "quit")], width)
        lines = [status_line(self.board.snapshots, [], width), *body, *[[]] * (room - len(body)), keys]
        return [fit(line, width) for line in lines[:height]]
