"""The one widget: lines of ink, drawn with the Line API and no layout pass."""

from collections.abc import Sequence
from typing import get_args

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputop.view.ink import Ink, Line

# A style carries only the name of its ink. Which colour that is depends on the terminal.
STYLES = {ink: Style(meta={"ink": ink}) for ink in get_args(Ink)}
INKS: dict[Style | None, Ink] = {style: ink for ink, style in STYLES.items()}


class Canvas(Widget):
    DEFAULT_CSS = "Canvas { width: 100%; height: 100%; }"
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self._lines: Sequence[Line] = ()

    def show(self, lines: Sequence[Line]) -> None:
        old, self._lines, width = self._lines, lines, self.size.width
        if changed := [y for y, line in enumerate(lines) if y >= len(old) or line != old[y]]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else []
        return Strip([Segment(words, STYLES[ink]) for words, ink in line], self.size.width)


def line_of(strip: Strip) -> Line:
    return [(words, INKS.get(style, "plain")) for words, style, _ in strip]
