"""The upper part of the overview: all GPUs, as rows or as panels."""

from collections.abc import Sequence

from gputop.view.draw.ink import Line, fit, inked, spread
from gputop.view.parts.gpu_panel import gpu_panel
from gputop.view.parts.gpu_rows import gpu_grid, gpu_lines
from gputop.view.parts.layout import Layout
from gputop.view.parts.readings import Card
from gputop.view.state import scrolled


class GpuArea:
    def __init__(self) -> None:
        self.selected: int | None = None
        self.heat = False
        self.can_scroll = False
        self._top = 0
        self._cards_by_line: list[Sequence[int]] = []
        self._card_width = 1

    def card_at(self, x: int, y: int) -> int | None:
        cards = self._cards_by_line[y] if y < len(self._cards_by_line) else ()
        return cards[x // self._card_width] if x // self._card_width < len(cards) else None

    def scroll(self, lines: int) -> None:
        self.selected, self._top = None, self._top + lines

    def draw(self, cards: Sequence[Card], layout: Layout, width: int, step_seconds: float) -> list[Line]:
        self._cards_by_line, self._card_width = [], max(width // layout.panels_across, 1)
        self.can_scroll = False
        if layout.panel_heights:
            return self._panels(cards, layout, step_seconds)
        return self._rows(cards, width, layout.gpus) if layout.gpus else []

    def _panels(self, cards: Sequence[Card], layout: Layout, step_seconds: float) -> list[Line]:
        lines: list[Line] = []
        for band, height in enumerate(layout.panel_heights):
            numbers = range(len(cards))[band * layout.panels_across :][: layout.panels_across]
            panels = [
                gpu_panel(
                    cards[n], self._card_width, height, step_seconds=step_seconds, heat=self.heat,
                    selected=n == self.selected, with_host=cards[0].host != cards[-1].host,
                )
                for n in numbers
            ]  # fmt: skip
            lines += [[span for part in parts for span in part] for parts in zip(*panels, strict=True)]
            self._cards_by_line += [numbers] * height
        return lines

    def _rows(self, cards: Sequence[Card], width: int, height: int) -> list[Line]:
        grid = gpu_grid(cards, width, heat=self.heat)
        owners = [n for n, card in enumerate(cards) for _ in (card, *card.gpu.mig_devices)]
        room = max(height - 1, 1)
        first = last = max(self._top, 0)
        if self.selected is not None:
            first = owners.index(self.selected)
            last = first + len(cards[self.selected].gpu.mig_devices)
        top = self._top = scrolled(self._top, first, last, room, len(owners))
        shown = owners[top : top + room]
        lines = [line for n in dict.fromkeys(shown) for line in gpu_lines(grid, cards[n])]
        lines = lines[top - owners.index(shown[0]) :][:room]
        if self.selected is not None:
            lines[first - top] = inked(fit(lines[first - top], width), "selected")
        header, self.can_scroll = grid.header(), len(owners) > room
        if hidden := len(cards) - len(set(shown)):
            header = spread(header, [(f" +{hidden} more (Tab)", "accent")], width)
        self._cards_by_line += [(), *((n,) for n in shown)][-height:]
        return [header, *lines][-height:]
