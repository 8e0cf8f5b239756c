"""Turns one screen into the next with as few bytes as it can, since each of them crosses the SSH link."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gputop.base import text
from gputop.view.draw.capabilities import RENDITIONS, Capabilities
from gputop.view.draw.lines import Line, TextStyle, gap

CLEAR = "\x1b[m\x1b[2J"
SHORT_GAP = 4  # rewriting so many cells costs no more than moving over them


class _Cells(Struct, frozen=True):
    """A part of a line as the terminal has it. `styles` has an entry for each letter."""

    letters: str
    styles: list[TextStyle]


class _Shown(Struct, frozen=True):
    """A line on the terminal. Its `length` is None if terminals may disagree on it, as they do on some letters."""

    line: Line
    length: int | None


class Painter:
    """Remembers what the terminal shows. A new painter starts by clearing it."""

    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities
        self._escapes = {style: capabilities.escape(style) for style in RENDITIONS}
        self._shown: dict[int, _Shown] = {}
        self._cursor: tuple[int, int] | None = None
        self._style: TextStyle = "plain"
        self._out = [CLEAR]

    def paint(self, lines: Sequence[Line]) -> str:
        for y, line in enumerate(lines):
            old = self._shown.get(y)
            if old is None or old.line != line:
                letters = "".join([words for words, _ in line])
                new = self._shown[y] = _Shown(line, len(letters) if text.is_narrow(letters) else None)
                old = old or _Shown([gap(len(letters))], len(letters))
                if new.length is not None and new.length == old.length:
                    self._send_changes(y, old.line, line)
                else:
                    self._send_whole(y, line)
        sent, self._out = "".join(self._out), []
        return sent

    def _cells(self, spans: Line) -> _Cells:
        letters = ""
        styles: list[TextStyle] = []
        for words, style in spans:
            letters += self._capabilities.letters(words)
            styles += [style] * (len(letters) - len(styles))
        return _Cells(letters, styles)

    def _send_whole(self, y: int, line: Line) -> None:
        self._move(0, y)
        self._out.append("\x1b[m\x1b[K")
        self._style, cells = "plain", self._cells(line)
        self._write(cells, 0, len(cells.letters))
        self._cursor = None

    def _send_changes(self, y: int, old: Line, new: Line) -> None:
        for left, was, now in _changed_parts(old, new):
            cells = self._cells(now)
            for start, end in _changed_runs(self._cells(was), cells):
                self._move(left + start, y)
                self._write(cells, start, end)
                self._cursor = (left + end, y) if left + end != self._shown[y].length else None

    def _move(self, x: int, y: int) -> None:
        if self._cursor == (x, y):
            return
        if self._cursor and self._cursor[1] == y and self._cursor[0] < x:
            self._out.append(f"\x1b[{x - self._cursor[0]}C")
        else:
            self._out.append(f"\x1b[{y + 1};{x + 1}H")

    def _write(self, cells: _Cells, start: int, end: int) -> None:
        for letter, style in zip(cells.letters[start:end], cells.styles[start:end], strict=True):
            if style != self._style:
                self._style = style
                self._out.append(self._escapes[style])
            self._out.append(letter)


def _changed_runs(old: _Cells, new: _Cells) -> list[tuple[int, int]]:
    """The start and the end of each stretch of cells that differ. It reaches across short gaps."""
    runs: list[tuple[int, int]] = []
    cells = zip(old.letters, new.letters, old.styles, new.styles, strict=True)
    for x, (was, now, was_style, style) in enumerate(cells):
        if was != now or was_style != style:
            start = runs.pop()[0] if runs and x - runs[-1][1] <= SHORT_GAP else x
            runs.append((start, x + 1))
    return runs


def _changed_parts(old: Line, new: Line) -> Iterator[tuple[int, Line, Line]]:
    """Yields where two lines of one length differ: each place, with the old and the new spans that fill it."""
    left = i = j = 0
    while i < len(old) and j < len(new):
        if old[i] == new[j]:
            left, i, j = left + len(old[i][0]), i + 1, j + 1
            continue
        first_old, first_new, old_end, new_end = i, j, left + len(old[i][0]), left + len(new[j][0])
        while old_end != new_end:  # until a span of each ends at the same place
            if old_end < new_end:
                i += 1
                old_end += len(old[i][0])
            else:
                j += 1
                new_end += len(new[j][0])
        i, j = i + 1, j + 1
        yield left, old[first_old:i], new[first_new:j]
        left = old_end
